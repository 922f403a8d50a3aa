//! The executor that runs commands in the container.

use std::io::Write;
use std::pin::Pin;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use bollard::container::LogOutput;
use bollard::errors::Error as DockerError;
use bollard::exec::{ResizeExecOptions, StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bollard::query_parameters::RestartContainerOptions;
use futures_util::{Stream, StreamExt};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::engine::{PING_PATIENCE, describe};
use super::lifecycle::Container;
use super::terminal::{self, RawMode};
use crate::executor::{Environment, Executor, Mark, STOP_PATIENCE, Sink};
use crate::interrupt::POLL;
use crate::project::text;

/// After this long without output, we make sure that the engine is still there.
const SILENCE: Duration = Duration::from_secs(10);
/// A loaded engine can be slow, so only several missed pings in a row mean that it is gone.
const MISSED_PINGS: u32 = 3;

type Output = Pin<Box<dyn Stream<Item = Result<LogOutput, DockerError>> + Send>>;
type Input = Pin<Box<dyn AsyncWrite + Send>>;

impl Executor for Container {
    fn capture(&self, argv: &[String], environment: &Environment, sink: Sink) -> Result<i32> {
        self.engine.runtime.block_on(async {
            let mut started = std::pin::pin!(self.start(argv, environment, false));
            let (id, mut output, mut input) = loop {
                match timeout(POLL, &mut started).await {
                    Ok(started) => break started?,
                    Err(_) if sink(&[]).is_break() => bail!("stopped before the command started"),
                    Err(_) => {}
                }
            };
            let mut stopped_at: Option<Instant> = None;
            let mut heartbeat = std::pin::pin!(self.until_engine_is_gone());
            loop {
                let message = tokio::select! {
                    message = timeout(POLL, output.next()) => message,
                    error = &mut heartbeat => return Err(error),
                };
                let flow = match message {
                    Ok(Some(message)) => sink(message.map_err(|e| self.lost(&e))?.as_ref()),
                    Ok(None) => return self.exit_status(&id).await,
                    Err(_) => sink(&[]),
                };
                if flow.is_break() && stopped_at.is_none() {
                    stopped_at = Some(Instant::now());
                    let _ = input.shutdown().await;
                }
                if stopped_at.is_some_and(|at| at.elapsed() > STOP_PATIENCE) {
                    // The engine cannot kill an exec, but a restart ends everything.
                    let options = RestartContainerOptions { t: Some(0), signal: None };
                    let restart = self.engine.docker.restart_container(&self.id, Some(options));
                    let _ = timeout(Duration::from_secs(2), restart).await;
                    bail!("the command did not stop, so the container was restarted");
                }
            }
        })
    }

    fn attach(&self, argv: &[String], environment: &Environment) -> Result<i32> {
        let mark = Mark::new();
        let raw_mode = RawMode::enter();
        let (argv, marked) = mark.apply(argv, environment);
        let relay = self.relay(argv, &marked, raw_mode.is_some());
        let status = self.engine.wait(relay).and_then(|status| status);
        drop(raw_mode);
        if status.is_err() {
            mark.stop(self, environment);
        }
        status
    }
}

impl Container {
    async fn start(
        &self,
        argv: &[String],
        environment: &Environment,
        tty: bool,
    ) -> Result<(String, Output, Input)> {
        let config = ExecConfig {
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            tty: Some(tty),
            // The default, Ctrl-P Ctrl-Q, would swallow a shell's "previous command".
            detach_keys: tty.then(|| "ctrl-^,ctrl-_,ctrl-^".to_owned()),
            cmd: Some(argv.to_vec()),
            env: Some(environment.vars.iter().map(|(k, v)| format!("{k}={v}")).collect()),
            working_dir: Some(text(&environment.folder)),
            ..Default::default()
        };
        let docker = &self.engine.docker;
        let id = docker.create_exec(&self.id, config).await.map_err(|e| self.lost(&e))?.id;
        let options = StartExecOptions { detach: false, tty, output_capacity: Some(64 * 1024) };
        match docker.start_exec(&id, Some(options)).await.map_err(|e| self.lost(&e))? {
            StartExecResults::Attached { output, input } => Ok((id, output, input)),
            StartExecResults::Detached => bail!("the engine did not attach to the command"),
        }
    }

    /// Joins the command to our stdin, stdout and stderr.
    async fn relay(&self, argv: Vec<String>, environment: &Environment, tty: bool) -> Result<i32> {
        let (id, mut output, mut input) = self.start(&argv, environment, tty).await?;
        let (sender, mut typed) = mpsc::channel(4);
        std::thread::spawn(move || terminal::forward_stdin(&sender));
        let send_input = async {
            while let Some(bytes) = typed.recv().await {
                if input.write_all(&bytes).await.is_err() {
                    break;
                }
            }
            let _ = input.shutdown().await;
            std::future::pending().await
        };
        let follow_window = async {
            let mut known = None;
            loop {
                let size = terminal::size().filter(|_| tty);
                if let Some((height, width)) = size.filter(|_| size != known) {
                    let resize =
                        self.engine.docker.resize_exec(&id, ResizeExecOptions { height, width });
                    known = resize.await.ok().and(size);
                }
                sleep(POLL).await;
            }
        };
        let show_output = async {
            while let Some(message) = output.next().await {
                match message.map_err(|error| self.lost(&error))? {
                    LogOutput::StdErr { message } => std::io::stderr().write_all(&message)?,
                    message => {
                        let mut stdout = std::io::stdout();
                        stdout.write_all(message.as_ref()).and_then(|()| stdout.flush())?;
                    }
                }
            }
            self.exit_status(&id).await
        };
        tokio::select! {
            status = show_output => status,
            never = send_input => never,
            never = follow_window => never,
            error = self.until_engine_is_gone() => Err(error),
        }
    }

    /// The status can lag behind the end of the output. A missing one never means zero.
    async fn exit_status(&self, id: &str) -> Result<i32> {
        let docker = self.engine.docker.clone().with_timeout(PING_PATIENCE);
        let deadline = Instant::now() + PING_PATIENCE;
        while Instant::now() < deadline {
            let exec = docker.inspect_exec(id).await.map_err(|error| self.lost(&error))?;
            if let (Some(status), Some(false)) = (exec.exit_code, exec.running) {
                return Ok(i32::try_from(status).unwrap_or(1));
            }
            sleep(Duration::from_millis(5)).await;
        }
        bail!("the engine closed the command's output but reports no exit status")
    }

    /// A frozen engine keeps its connections open, so that silence alone tells nothing.
    async fn until_engine_is_gone(&self) -> anyhow::Error {
        let docker = self.engine.docker.clone().with_timeout(PING_PATIENCE);
        let mut missed = 0;
        loop {
            if missed == 0 {
                sleep(SILENCE).await;
            }
            match docker.ping().await {
                Ok(_) => missed = 0,
                Err(error) if missed + 1 == MISSED_PINGS => return self.lost(&error),
                Err(_) => missed += 1,
            }
        }
    }

    fn lost(&self, error: &DockerError) -> anyhow::Error {
        anyhow!("lost the container or the engine at {}: {}", self.engine.endpoint, describe(error))
    }
}
