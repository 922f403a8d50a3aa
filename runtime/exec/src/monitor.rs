//! What watches over one run: its deadline, its cancellation and its step statistics.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use runnel_core::{Node, Result, error};
use runnel_proto::{DeviceStepStats, NodeExecStats, RunMetadata, RunOptions, StepStats};

use crate::Runtime;

/// A long loop would otherwise fill the memory with records. TensorFlow stops at this many too.
pub(crate) const MAX_RECORDS: usize = 1 << 20;

pub(crate) struct Monitor<'a> {
    is_closed: &'a AtomicBool,
    /// When the run began, and how long it may take.
    limit: Option<(Instant, Duration)>,
    trace: Option<Trace>,
}

struct Trace {
    origin: Instant,
    origin_since_epoch: Duration,
    /// Each with the index of its device.
    records: Vec<(usize, NodeExecStats)>,
}

impl<'a> Monitor<'a> {
    pub(crate) fn new(runtime: &Runtime, is_closed: &'a AtomicBool, options: &RunOptions) -> Self {
        let timeout = timeout(options.timeout_in_ms).or(runtime.timeout);
        let trace = (options.trace_level > 0).then(|| Trace {
            origin: Instant::now(),
            origin_since_epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            records: vec![],
        });
        Self { is_closed, limit: timeout.map(|timeout| (Instant::now(), timeout)), trace }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.limit.and_then(|(start, timeout)| start.checked_add(timeout))
    }

    /// Fails once the run must stop.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(error!(Cancelled, "the session has been closed"));
        }
        match self.limit {
            Some((start, timeout)) if start.elapsed() >= timeout => {
                Err(error!(DeadlineExceeded, "the run timed out after {} ms", timeout.as_millis()))
            }
            _ => Ok(()),
        }
    }

    /// The time now, if the run is traced.
    #[inline]
    pub(crate) fn start(&self) -> Option<Instant> {
        self.trace.as_ref().map(|_| Instant::now())
    }

    /// Notes that `node` ran from `start` until now.
    #[cold]
    pub(crate) fn record(&mut self, start: Instant, node: &Node, inputs: &str, device: usize) {
        let length = start.elapsed();
        let Some(trace) = self.trace.as_mut().filter(|it| it.records.len() < MAX_RECORDS) else {
            return;
        };
        let start = trace.origin_since_epoch + (start - trace.origin);
        let record = node_stats(&node.name, node.op.name(), inputs, start, length);
        trace.records.push((device, record));
    }

    pub(crate) fn into_metadata(self, runtime: &Runtime) -> RunMetadata {
        let Some(trace) = self.trace else { return RunMetadata::default() };
        let devices = runtime.devices.iter();
        let mut dev_stats: Vec<_> = devices
            .map(|device| DeviceStepStats { device: device.name(), ..Default::default() })
            .collect();
        for (device, record) in trace.records {
            dev_stats[device].node_stats.push(record);
        }
        dev_stats.retain(|device| !device.node_stats.is_empty());
        let step_stats = StepStats { dev_stats, ..Default::default() };
        RunMetadata { step_stats: step_stats.into(), ..Default::default() }
    }
}

/// The record of one run of one node, whose `start` counts from the Unix epoch.
pub(crate) fn node_stats(
    name: &str,
    op: &str,
    inputs: &str,
    start: Duration,
    length: Duration,
) -> NodeExecStats {
    let [start, length] = [start, length].map(|it| it.as_nanos().try_into().unwrap_or(i64::MAX));
    NodeExecStats {
        node_name: name.into(),
        timeline_label: format!("{name} = {op}({inputs})"),
        all_start_micros: start / 1000,
        op_end_rel_micros: length / 1000,
        all_end_rel_micros: length / 1000,
        all_start_nanos: start,
        op_end_rel_nanos: length,
        all_end_rel_nanos: length,
        ..NodeExecStats::default()
    }
}

/// Reads a timeout field of `ConfigProto` or `RunOptions`, where only a positive number is one.
pub fn timeout(milliseconds: i64) -> Option<Duration> {
    u64::try_from(milliseconds).ok().filter(|&it| it > 0).map(Duration::from_millis)
}
