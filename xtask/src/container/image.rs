//! Finding, pulling and pushing the build image.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use bollard::models::ProgressDetail;
use bollard::query_parameters::{CreateImageOptions, PushImageOptions};
use futures_util::TryStreamExt;
use indicatif::{HumanBytes, ProgressBar};

use super::credentials;
use super::engine::{Engine, describe};
use crate::console;

/// Seven seconds in all: enough for a registry that is just starting.
const RETRY_DELAYS: [u64; 3] = [1, 2, 4];
/// No new attempt starts later than this after the first.
const RETRY_WINDOW: Duration = Duration::from_secs(12);

#[derive(Debug, Clone)]
pub(crate) struct Image {
    pub(crate) name: String,
    pub(crate) id: String,
}

impl Engine {
    pub(crate) fn local_image(&self, name: &str) -> Result<Option<Image>> {
        // The name becomes part of a URL.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
        if !name.chars().all(is_allowed) || name.contains("..") {
            bail!("`{name}` is not the name of an image");
        }
        let action = format!("look for the image {name}");
        let found = self.find(&action, self.docker.inspect_image(name))?;
        Ok(found.and_then(|image| image.id).map(|id| Image { name: name.to_owned(), id }))
    }

    /// With `persist`, a registry that cannot be reached gets a few more tries.
    pub(crate) fn pull(&self, name: &str, platform: Option<&str>, persist: bool) -> Result<()> {
        // With no tag the engine would pull every one.
        let (repository, tag) = split_reference(name);
        let options = CreateImageOptions {
            from_image: Some(repository.to_owned()),
            tag: Some(tag.to_owned()),
            platform: platform.unwrap_or_default().to_owned(),
            ..Default::default()
        };
        let credentials = credentials::for_image(name);
        let (started, mut delays) =
            (Instant::now(), RETRY_DELAYS.map(Duration::from_secs).into_iter());
        let mut transfer = Transfer::new(format!("pulling {name}"));
        loop {
            let stream = self.docker.create_image(Some(options.clone()), None, credentials.clone());
            let Err(error) = self.wait(stream.try_for_each(|info| {
                transfer.update(info.id, info.status, info.progress_detail);
                std::future::ready(Ok(()))
            }))?
            else {
                return Ok(());
            };
            let why = describe(&error);
            let in_time = |delay: &Duration| started.elapsed() + *delay < RETRY_WINDOW;
            let Some(delay) = delays.next().filter(in_time).filter(|_| persist && may_pass(&why))
            else {
                bail!("cannot pull {name}: {why}");
            };
            console::note(format_args!("cannot pull {name}; trying again in {}s", delay.as_secs()));
            self.wait(async { tokio::time::sleep(delay).await })?;
        }
    }

    pub(crate) fn push(&self, name: &str) -> Result<()> {
        let (repository, tag) = split_reference(name);
        let options = PushImageOptions { tag: Some(tag.to_owned()), ..Default::default() };
        // The engine insists on the header, even an empty one.
        let credentials = credentials::for_image(name).unwrap_or_default();
        let mut transfer = Transfer::new(format!("pushing {name}"));
        let stream = self.docker.push_image(repository, Some(options), Some(credentials));
        let mut confirmed = false;
        self.call(
            &format!("push {name}"),
            stream.try_for_each(|info| {
                confirmed |= info.status.as_ref().is_some_and(|status| status.contains("digest:"));
                transfer.update(None, info.status, info.progress_detail);
                std::future::ready(Ok(()))
            }),
        )?;
        // A failure that the engine reports with no `errorDetail` ends the stream quietly.
        confirmed.then_some(()).ok_or_else(|| anyhow!("the registry did not confirm {name}"))
    }
}

/// The repository, and the tag or digest.
pub(super) fn split_reference(name: &str) -> (&str, &str) {
    let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    name.split_once('@').or(tagged).unwrap_or((name, "latest"))
}

/// Whether the cause is the network or a busy registry, rather than a name or a password.
fn may_pass(why: &str) -> bool {
    let signs = ["connection re", "timeout", "eof", "temporar", "unavailable", "bad gateway"];
    signs.iter().any(|sign| why.to_lowercase().contains(sign))
}

/// Progress of a pull or push: a bar on a terminal, and elsewhere a line for each finished layer.
struct Transfer {
    title: Option<String>,
    bar: ProgressBar,
    layers: BTreeMap<String, (u64, u64)>,
}

impl Transfer {
    fn new(title: String) -> Self {
        Self { bar: console::spinner(&title), title: Some(title), layers: BTreeMap::new() }
    }

    fn update(
        &mut self,
        id: Option<String>,
        status: Option<String>,
        bytes: Option<ProgressDetail>,
    ) {
        // Said only once the registry answers, so that a failure stays one line.
        if let Some(title) = self.title.take() {
            console::note(title);
        }
        let (id, status) = (id.unwrap_or_default(), status.unwrap_or_default());
        if let Some(ProgressDetail { current: Some(current), total: Some(total) }) = bytes {
            self.layers.insert(id, (current.unsigned_abs(), total.unsigned_abs()));
            let (done, all) =
                self.layers.values().fold((0, 0), |sum, l| (sum.0 + l.0, sum.1 + l.1));
            let status = console::plain(&status);
            self.bar.set_message(format!("{status} {} of {}", HumanBytes(done), HumanBytes(all)));
        } else if ["Pull complete", "Pushed", "igest:", "Status:"]
            .iter()
            .any(|s| status.contains(s))
        {
            console::note(format_args!("  {}", format!("{id} {status}").trim()));
        }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_no_tag() {
        assert_eq!(split_reference("localhost:5000/a"), ("localhost:5000/a", "latest"));
        assert_eq!(split_reference("localhost:5000/a:b"), ("localhost:5000/a", "b"));
        assert_eq!(split_reference("a@sha256:00"), ("a", "sha256:00"));
    }
}
