//! Registry credentials, found as the `docker` command finds them.

use std::collections::{BTreeSet, HashMap};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bollard::auth::DockerCredentials;
use serde_json::Value;

use super::endpoint::DockerConfig;
use crate::console;

/// The key under which `docker login` files the default registry.
const DEFAULT_REGISTRY: &str = "https://index.docker.io/v1/";

/// Credentials for the registry of `image`. A broken helper is a warning: the image may be public.
pub(super) fn for_image(image: &str) -> Option<DockerCredentials> {
    let registry = registry_of(image);
    let found = DockerConfig::load().and_then(|config| look_up(&config, registry));
    found.unwrap_or_else(|error| {
        console::warning(format_args!("going on without credentials for {registry}: {error:#}"));
        None
    })
}

/// Credentials for every registry that the user has logged in to, since a build may pull from any.
pub(super) fn for_build() -> Result<HashMap<String, DockerCredentials>> {
    let config = DockerConfig::load()?;
    let registries: BTreeSet<_> = config.auths.keys().chain(config.cred_helpers.keys()).collect();
    let usable = |registry: &String| Some((registry.clone(), look_up(&config, registry).ok()??));
    Ok(registries.into_iter().filter_map(usable).collect())
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some(("docker.io" | "index.docker.io", _)) => DEFAULT_REGISTRY,
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => DEFAULT_REGISTRY,
    }
}

fn host_of(key: &str) -> &str {
    let address = key.split_once("://").map_or(key, |(_, rest)| rest);
    address.split('/').next().unwrap_or(address)
}

fn look_up(config: &DockerConfig, registry: &str) -> Result<Option<DockerCredentials>> {
    let helper = config.cred_helpers.get(registry).or(config.creds_store.as_ref());
    if let Some(helper) = helper.filter(|helper| !helper.is_empty()) {
        return ask_helper(helper, registry);
    }
    let same_host = || config.auths.iter().find(|(key, _)| host_of(key) == host_of(registry));
    let Some((_, entry)) = config.auths.get_key_value(registry).or_else(same_host) else {
        return Ok(None);
    };
    let field = |name: &str| Some(entry.get(name)?.as_str()?.to_owned()).filter(|s| !s.is_empty());
    let (mut username, mut password) = (field("username"), field("password"));
    if let Some(encoded) = field("auth") {
        let pair = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let pair = pair.as_deref().and_then(|pair| pair.split_once(':'));
        let (user, secret) = pair.context("its `auth` is damaged; run `docker login` again")?;
        (username, password) = (Some(user.to_owned()), Some(secret.to_owned()));
    }
    Ok(Some(DockerCredentials {
        username,
        password,
        identitytoken: field("identitytoken"),
        registrytoken: field("registrytoken"),
        serveraddress: Some(registry.to_owned()),
        ..Default::default()
    }))
}

fn ask_helper(helper: &str, registry: &str) -> Result<Option<DockerCredentials>> {
    let program = format!("docker-credential-{helper}");
    let (question, mut writer) = std::io::pipe()?;
    std::io::Write::write_all(&mut writer, registry.as_bytes())?;
    drop(writer);
    let output = Command::new(&program).arg("get").stdin(question).stderr(Stdio::piped()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if said.contains("credentials not found") {
            return Ok(None);
        }
        bail!("{program} failed: {}", said.trim());
    }
    let reply: Value = serde_json::from_slice(&output.stdout)
        .with_context(|| format!("{program} did not print JSON"))?;
    let field = |name: &str| reply[name].as_str().map(str::to_owned);
    let mut credentials =
        DockerCredentials { serveraddress: Some(registry.to_owned()), ..Default::default() };
    match field("Username") {
        Some(user) if user == "<token>" => credentials.identitytoken = field("Secret"),
        user => (credentials.username, credentials.password) = (user, field("Secret")),
    }
    Ok(Some(credentials))
}
