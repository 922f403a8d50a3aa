//! The executor that runs commands on this machine.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::{Environment, Executor, Mark, STOP_PATIENCE, Sink};
use crate::interrupt::{self, POLL};

#[derive(Debug, Default)]
pub(crate) struct Host;

impl Executor for Host {
    fn capture(&self, argv: &[String], environment: &Environment, sink: Sink) -> Result<i32> {
        let (mut reader, writer) = io::pipe()?;
        let mut command = command(argv, environment)?;
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        // With no terminal, a step that prompts fails at once, and Ctrl-C reaches tfci alone.
        // SAFETY: `setsid` is async-signal-safe and touches no memory.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                Ok(())
            });
        }
        let mut child = command.spawn().with_context(|| format!("cannot run {}", argv[0]))?;
        // The command holds our copies of the pipe's writing end.
        drop(command);

        let mut buffer = vec![0; 64 * 1024];
        let mut stopped_at: Option<Instant> = None;
        loop {
            // A daemon may keep the pipe open, so its end cannot be the sign that the child is done.
            let exited = child.try_wait()?.is_some();
            let patience = if exited { Duration::ZERO } else { POLL };
            let length = read_within(&mut reader, &mut buffer, patience)?;
            if sink(&buffer[..length.unwrap_or(0)]).is_break() && child.stdin.take().is_some() {
                stopped_at = Some(Instant::now());
            }
            // The buffer is as large as a pipe, so one read after the exit gets all that is left.
            if exited {
                break;
            }
            if length == Some(0) {
                std::thread::sleep(Duration::from_millis(1));
            }
            if stopped_at.is_some_and(|at| at.elapsed() > STOP_PATIENCE) {
                child.kill()?;
            }
        }
        Ok(exit_code(child.wait()?))
    }

    fn attach(&self, argv: &[String], environment: &Environment) -> Result<i32> {
        let mark = Mark::new();
        let (argv, marked) = mark.apply(argv, environment);
        let mut child = command(&argv, &marked)?.spawn().context("cannot run bash")?;
        loop {
            let status = child.try_wait()?;
            // An interactive shell takes the terminal, so that its Ctrl-C never arrives here.
            if interrupt::requested() {
                std::thread::scope(|scope| {
                    scope.spawn(|| mark.stop(self, environment));
                    // Systems without /proc have no marks.
                    if status.is_none() && !Path::new("/proc/self/limits").exists() {
                        let _ = child.kill();
                    }
                    child.wait()
                })?;
                bail!("interrupted");
            }
            match status {
                Some(status) => return Ok(exit_code(status)),
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        }
    }
}

/// The status as a shell would report it.
fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

fn command(argv: &[String], environment: &Environment) -> Result<Command> {
    let (program, arguments) = argv.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    for name in &environment.unset {
        command.env_remove(name);
    }
    command.args(arguments).envs(&environment.vars).current_dir(&environment.folder);
    Ok(command)
}

/// `None` if nothing arrived in time; `Some(0)` at the end of the pipe.
fn read_within(pipe: &mut PipeReader, buffer: &mut [u8], time: Duration) -> Result<Option<usize>> {
    let mut request = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `request` is one valid `pollfd`, and the descriptor is open.
    let ready = unsafe { libc::poll(&mut request, 1, time.as_millis() as i32) };
    Ok(if ready > 0 { Some(pipe.read(buffer)?) } else { None })
}
