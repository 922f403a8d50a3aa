//! A connection to the Docker engine, with a blocking face.

use std::future::Future;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bollard::errors::Error as DockerError;
use bollard::{API_DEFAULT_VERSION, Docker};
use tokio::runtime::Runtime;

use super::endpoint::Endpoint;
use crate::interrupt;

/// An engine that takes longer over a ping counts as not answering.
pub(super) const PING_PATIENCE: Duration = Duration::from_secs(10);
/// For the head of any other reply; a quiet stream may last for ever.
const REPLY_SECONDS: u64 = 120;

#[derive(Debug)]
pub(crate) struct Engine {
    pub(super) docker: Docker,
    pub(super) runtime: Runtime,
    pub(crate) endpoint: Endpoint,
}

/// What the engine says of itself.
#[derive(Debug, Default)]
pub(crate) struct Traits {
    pub(crate) version: String,
    /// There the container's root is the user, and the user's own id is a stranger.
    pub(crate) rootless: bool,
    pub(super) remaps_users: bool,
    pub(super) selinux: bool,
}

impl Engine {
    /// The error is one line, which names the address tried and where it came from.
    pub(crate) fn connect() -> Result<Self> {
        let endpoint = Endpoint::find()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let silent = |why: String| anyhow!("no Docker engine answers at {endpoint}: {why}");
        let docker = client(&endpoint.address).map_err(|error| silent(format!("{error:#}")))?;
        let this = Self { docker, runtime, endpoint: endpoint.clone() };
        let ping = this.docker.clone().with_timeout(PING_PATIENCE);
        this.wait(ping.ping())?.map_err(|error| silent(describe(&error)))?;
        Ok(this)
    }

    /// Blocks on `future`, unless a signal asks for a stop first.
    pub(super) fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        self.runtime.block_on(async {
            let mut future = std::pin::pin!(future);
            loop {
                match tokio::time::timeout(interrupt::POLL, &mut future).await {
                    Ok(value) => return Ok(value),
                    Err(_) => interrupt::check()?,
                }
            }
        })
    }

    /// Makes a request; `action` completes "cannot ...".
    pub(super) fn call<T>(
        &self,
        action: &str,
        request: impl Future<Output = Result<T, DockerError>>,
    ) -> Result<T> {
        self.wait(request)?.map_err(|error| anyhow!("cannot {action}: {}", describe(&error)))
    }

    /// Like [`Self::call`], but a thing that does not exist is `None`.
    pub(super) fn find<T>(
        &self,
        action: &str,
        request: impl Future<Output = Result<T, DockerError>>,
    ) -> Result<Option<T>> {
        self.call(action, async {
            match request.await {
                Err(DockerError::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
                other => other.map(Some),
            }
        })
    }

    pub(crate) fn traits(&self) -> Result<Traits> {
        let info = self.call("ask the engine what kind it is", self.docker.info())?;
        let options = info.security_options.unwrap_or_default();
        let has = |name: &str| {
            options
                .iter()
                .any(|option| option.split(',').any(|part| part == format!("name={name}")))
        };
        Ok(Traits {
            version: info.server_version.unwrap_or_default(),
            rootless: has("rootless"),
            remaps_users: has("userns"),
            selinux: has("selinux"),
        })
    }
}

// bollard 0.21 puts no version in its URLs, so every engine serves its own newest API.
fn client(address: &str) -> Result<Docker> {
    let wants_tls = std::env::var_os("DOCKER_TLS_VERIFY").is_some_and(|value| !value.is_empty());
    let docker = match address.split_once("://").map_or("", |(scheme, _)| scheme) {
        "unix" => Docker::connect_with_unix(address, REPLY_SECONDS, API_DEFAULT_VERSION),
        "tcp" | "http" if !wants_tls => {
            Docker::connect_with_http(address, REPLY_SECONDS, API_DEFAULT_VERSION)
        }
        _ => bail!("tfci mounts the checkout, so it needs a local engine: unix:// or plain tcp://"),
    };
    let docker = docker.map_err(|error| anyhow!(describe(&error)))?;
    Ok(docker.with_request_modifier(|mut request| {
        // bollard encodes credentials as standard base64, but the engine decodes the URL-safe
        // kind and silently drops a header that it cannot read.
        for name in ["X-Registry-Auth", "X-Registry-Config"] {
            if let Some(value) = request.headers_mut().get_mut(name)
                && let Ok(text) = value.to_str()
                && let Ok(url_safe) = text.replace('+', "-").replace('/', "_").parse()
            {
                *value = url_safe;
            }
        }
        request
    }))
}

/// The engine's own words, or the innermost cause, on one line.
pub(super) fn describe(error: &DockerError) -> String {
    let words = match error {
        DockerError::DockerResponseServerError { message, .. } => message.clone(),
        DockerError::DockerStreamError { error } => error.clone(),
        DockerError::SocketNotFoundError(_) => "there is no such socket".to_owned(),
        DockerError::RequestTimeoutError => "no reply in time".to_owned(),
        _ => {
            let mut cause: &dyn std::error::Error = error;
            while let Some(inner) = cause.source() {
                cause = inner;
            }
            cause.to_string()
        }
    };
    words.split_whitespace().collect::<Vec<_>>().join(" ")
}
