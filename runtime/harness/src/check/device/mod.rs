//! The suite for StreamExecutor devices, whose functions are called with no library in between.

mod copies;
mod ordering;
mod platform;

use anyhow::{Result, ensure};
use platform::{Device, Platform};

use super::Subject;
use super::report::Finding;
use super::runner::Runner;
use super::samples::Sample;
use crate::client::Session;

type DeviceCheck = fn(&Device) -> Result<()>;

const CHECKS: [(&str, DeviceCheck); 9] = [
    ("memory", copies::check_memory),
    ("blocking copies", copies::check_blocking),
    ("copies on a stream", copies::check_queued),
    ("copies on the device", copies::check_on_device),
    ("fills", copies::check_fills),
    ("host callbacks", ordering::check_callbacks),
    ("events", ordering::check_events),
    ("dependencies between streams", ordering::check_dependencies),
    ("timers", ordering::check_timers),
];

pub fn check(runner: &mut Runner, subject: Subject) -> bool {
    let registration = || {
        let platform = Platform::open(subject)?;
        let Platform { name, device_type, device_count, .. } = &platform;
        let summary = format!("{name}, with {device_count} devices of type {device_type}");
        Ok((
            Finding::from_warnings(platform.warnings.clone(), summary),
            (device_type.clone(), *device_count),
        ))
    };
    let Some((device_type, count)) = runner.learn("registration", registration) else {
        return false;
    };
    for (name, check) in CHECKS {
        runner.check(name, || {
            if count == 0 {
                return Ok(Finding::skipped("the platform finds no device on this machine"));
            }
            let platform = Platform::open(subject)?;
            (0..count).try_for_each(|ordinal| platform.with_device(ordinal, check))?;
            Ok(Finding::passed(""))
        });
    }
    runner.require("loading", || check_loading(subject, &device_type, count))
}

fn check_loading(
    Subject { library, plugin, .. }: Subject,
    device_type: &str,
    count: usize,
) -> Result<Finding> {
    plugin.register(library)?;
    let empty = Sample::new(Vec::new(), Vec::new(), Vec::new());
    let types = Session::open(library, &empty.origin(), None)?.device_types()?;
    let listed = types.iter().filter(|it| *it == device_type).count();
    ensure!(listed >= count, "a session lists {listed} of the {count} {device_type} devices");
    Ok(Finding::passed(format!("a session has {}", types.join(", "))))
}
