//! The suite for filesystems, whose functions are called with no library in between.

mod behaviour;
mod mount;
mod registration;
mod statuses;

use anyhow::{Context, Result, ensure};
use mount::Mount;
use runnel_proto::ConfigProto;

use super::Subject;
use super::report::Finding;
use super::runner::{Runner, Skip};
use super::samples::{Sample, node, placeholder};
use crate::array::{Array, DType};

/// These reach other machines, and are not touched unless the user says where.
const REMOTE_SCHEMES: [&str; 10] =
    ["az", "gs", "har", "hdfs", "http", "https", "oss", "s3", "dfs", "viewfs"];

pub fn check(runner: &mut Runner, subject: Subject) -> bool {
    let Some::<Vec<String>>(schemes) =
        runner.learn("registration", || registration::check(subject))
    else {
        return false;
    };
    for scheme in &schemes {
        runner.begin(&if schemes.len() > 1 {
            format!("filesystem {scheme}")
        } else {
            "filesystem".into()
        });
        let given =
            subject.args.root.as_ref().filter(|root| root.starts_with(&format!("{scheme}://")));
        if given.is_none()
            && (subject.args.root.is_some() || REMOTE_SCHEMES.contains(&scheme.as_str()))
        {
            let advice =
                format!("name a folder that they may write to, with --root {scheme}://...");
            runner.record("operations", Finding::skipped(advice), Default::default());
            continue;
        }
        // A plugin that serves the local disk then stays inside a folder that is ours.
        match tempfile::Builder::new().prefix("runnel-check-").tempdir() {
            Ok(local) => {
                let name = local.path().file_name().unwrap_or_default().display();
                let root = match given {
                    Some(root) => format!("{}/{name}", root.strip_suffix('/').unwrap_or(root)),
                    None => format!("{scheme}://{}", local.path().display()),
                };
                check_scheme(runner, subject, scheme, &root);
            }
            Err(error) => {
                let message = format!("cannot create a temporary folder: {error}");
                runner.record("operations", Finding::failed(message), Default::default());
            }
        }
    }
    true
}

fn check_scheme(runner: &mut Runner, subject: Subject, scheme: &str, root: &str) {
    let mount = || Mount::new(subject, scheme, root);
    if !runner.require("init", || mount()?.unmount().map(|()| Finding::passed(""))) {
        return;
    }
    let can_write =
        runner.learn("writing", || Ok((behaviour::check_writing(&mount()?)?, ()))).is_some();
    for (operation, cases) in statuses::OPERATIONS {
        runner.check(operation, || statuses::check(&mount()?, operation, cases, can_write));
    }
    for (name, check) in behaviour::OTHERS {
        runner.check(name, || {
            ensure!(can_write, Skip("it needs files, and none could be written".into()));
            check(&mount()?.with_fixture()?).map(|()| Finding::passed(""))
        });
    }
    runner.check("loading", || check_loading(subject, root, can_write));
    // Whatever outlives a process is removed here, where a fault cannot spoil another check.
    runner.require("tidying up", || {
        mount()?.remove_all("");
        Ok(Finding::passed(""))
    });
}

fn check_loading(
    Subject { library, plugin, .. }: Subject,
    root: &str,
    can_write: bool,
) -> Result<Finding> {
    plugin.register(library)?;
    if !can_write {
        return Ok(Finding::passed(""));
    }
    let string = |text: &[u8]| Array {
        strings: vec![text.into()],
        ..Array::unfilled(DType::STRING, Vec::new())
    };
    let contents = b"written by\0a graph";
    let feeds = [("path", format!("{root}/graph/file").as_bytes()), ("contents", contents)]
        .map(|(name, text)| (name.to_owned(), string(text)));
    let mut nodes = Vec::from_iter(feeds.iter().map(|(name, fed)| placeholder(name, fed)));
    nodes.push(node("write", "WriteFile", &["path", "contents"], &[]));
    nodes.push(node("read", "ReadFile", &["path", "^write"], &[]));
    let sample = Sample::new(nodes, feeds.into(), vec!["read".into()]);
    let read =
        sample.run(library, &ConfigProto::default()).context("WriteFile or ReadFile fails")?;
    ensure!(read[0].strings == [contents], "ReadFile does not give what WriteFile wrote");
    Ok(Finding::passed("a graph writes a file and reads it"))
}
