//! Running work in a forked child, so that a crash or a hang costs only that child.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use anyhow::{Context, Result, ensure};

use super::step;

const MAX_HANGS: usize = 3;
const OUTPUT_LINES: usize = 8;
const OUTPUT_BYTES: u64 = 4096;

/// How one piece of work ended.
pub struct Outcome {
    pub answer: Result<String, Death>,
    /// The last lines that the child printed; only its last piece of work has them.
    pub output: Vec<String>,
}

pub struct Death {
    pub is_hang: bool,
    pub message: String,
}

/// Does `work(0..count)`, each within `limit` and answering with one line. After a death a new
/// child takes the rest; after a few hangs the rest is left out.
pub fn each(count: usize, limit: Duration, work: &dyn Fn(usize) -> String) -> Result<Vec<Outcome>> {
    let (mut outcomes, mut hangs) = (Vec::new(), 0);
    while outcomes.len() < count && hangs < MAX_HANGS {
        let files = Files::new().context("cannot create a temporary file")?;
        step::note("");
        // SAFETY: this process has one thread, so the child finds no lock held.
        let child = unsafe { libc::fork() };
        ensure!(child >= 0, "cannot start a process: {}", io::Error::last_os_error());
        if child == 0 {
            files.serve(outcomes.len()..count, work);
        }
        let status = files.wait(child, limit)?;
        let answers = last_text(&files.answers, u64::MAX)?;
        let whole = answers.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        outcomes.extend(whole.map(|line| Outcome { answer: Ok(line.into()), output: Vec::new() }));
        // Answers stand, whatever happens to the child after the last.
        if outcomes.len() < count {
            let answer = Err(death(status, &step::last(), limit));
            outcomes.push(Outcome { answer, output: Vec::new() });
        }
        let (printed, last) = (last_text(&files.output, OUTPUT_BYTES)?, outcomes.len() - 1);
        let lines = Vec::from_iter(printed.lines().filter(|line| !line.trim().is_empty()));
        let kept = &lines[lines.len().saturating_sub(OUTPUT_LINES)..];
        outcomes[last].output = kept.iter().map(|line| format!("printed: {line:.500}")).collect();
        hangs += usize::from(status.is_none());
    }
    Ok(outcomes)
}

/// Files rather than pipes, which would fill up, or be held open by the plugin's own children.
struct Files {
    answers: File,
    output: File,
}

impl Files {
    fn new() -> io::Result<Self> {
        let file = tempfile::tempfile;
        Ok(Self { answers: file()?, output: file()? })
    }

    fn serve(mut self, indices: std::ops::Range<usize>, work: &dyn Fn(usize) -> String) -> ! {
        // SAFETY: these calls change only this process, and are given valid arguments.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::dup2(self.output.as_raw_fd(), libc::STDOUT_FILENO);
            libc::dup2(self.output.as_raw_fd(), libc::STDERR_FILENO);
        }
        let answers = &mut self.answers;
        let served = panic::catch_unwind(AssertUnwindSafe(|| {
            indices
                .into_iter()
                .try_for_each(|index| answers.write_all((work(index) + "\n").as_bytes()))
        }));
        // SAFETY: leaving at once keeps the parent's destructors from running twice.
        unsafe {
            libc::fflush(ptr::null_mut());
            libc::_exit(i32::from(!matches!(served, Ok(Ok(())))))
        }
    }

    /// Kills the child, and returns `None`, if it goes for `limit` without an answer.
    fn wait(&self, child: libc::pid_t, limit: Duration) -> io::Result<Option<ExitStatus>> {
        let (mut answered, mut since, mut status) = (0, Instant::now(), 0);
        loop {
            // SAFETY: the child is ours, and has not been waited for.
            match unsafe { libc::waitpid(child, &mut status, libc::WNOHANG) } {
                0 => {}
                ..0 => return Err(io::Error::last_os_error()),
                _ => return Ok(Some(ExitStatus::from_raw(status))),
            }
            let size = self.answers.metadata()?.len();
            if size > answered {
                (answered, since) = (size, Instant::now());
            } else if since.elapsed() > limit {
                // SAFETY: as above.
                unsafe {
                    libc::kill(child, libc::SIGKILL);
                    libc::waitpid(child, &mut status, 0);
                }
                return Ok(None);
            }
            let pause = since.elapsed() / 16;
            thread::sleep(pause.clamp(Duration::from_micros(200), Duration::from_millis(20)));
        }
    }
}

fn death(status: Option<ExitStatus>, step: &str, limit: Duration) -> Death {
    let place = if step.is_empty() { String::new() } else { format!(" in {step}") };
    let message = match status {
        None => format!("it hung{place}: there was no result after {limit:?} (see --timeout)"),
        Some(status) if status.signal().is_some() => format!("it crashed{place} ({status})"),
        Some(status) => format!("it ended the process{place} ({status})"),
    };
    Death { is_hang: status.is_none(), message }
}

/// Up to `size` bytes from the end of a file.
fn last_text(file: &File, size: u64) -> io::Result<String> {
    let length = file.metadata()?.len();
    let mut bytes = vec![0; length.min(size) as usize];
    file.read_exact_at(&mut bytes, length.saturating_sub(size))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
