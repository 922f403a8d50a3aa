//! Progress for people: bars on a terminal, and plain lines anywhere else.

use std::collections::HashMap;

use indicatif::ProgressBar;

use super::{CellReport, Status};
use crate::console;
use crate::pipeline::{Cell, Event, Reporter};

/// Beyond this much output of one cell, the rest is only in its log.
pub(super) const MOST_ECHOED: usize = 4 << 20;

pub(crate) struct Terminal {
    echoes_output: bool,
    /// Lines of cells that run side by side must say whose they are.
    labels_lines: bool,
    running: HashMap<String, Running>,
}

struct Running {
    bar: ProgressBar,
    echoed: usize,
}

impl Terminal {
    pub(crate) fn new(echoes_output: bool, labels_lines: bool) -> Self {
        Self { echoes_output, labels_lines, running: HashMap::new() }
    }
}

impl Reporter for Terminal {
    fn event(&mut self, cell: &Cell, event: &Event) {
        let (key, title) = (cell.slug(), cell.title());
        match (event, self.running.get_mut(&key)) {
            (Event::Started, _) => {
                self.running.insert(key, Running { bar: console::spinner(&title), echoed: 0 });
            }
            (Event::Step(command), Some(running)) => {
                let first_line = command.lines().next().unwrap_or_default();
                running.bar.set_message(console::plain(first_line));
                if self.echoes_output || !console::is_animated() {
                    console::note(format_args!("{title}: $ {first_line}"));
                }
            }
            (Event::Output(bytes), Some(running)) if self.echoes_output => {
                if running.echoed > MOST_ECHOED {
                    return;
                }
                running.echoed += bytes.len();
                let text = String::from_utf8_lossy(bytes);
                let label = if self.labels_lines { format!("[{title}] ") } else { String::new() };
                let text =
                    text.strip_suffix('\n').unwrap_or(&text).replace('\n', &format!("\n{label}"));
                console::note(label + &text);
                if running.echoed > MOST_ECHOED {
                    console::note(format_args!("{title}: the rest of this output is in the log"));
                }
            }
            (Event::Output(bytes), Some(running)) if console::is_animated() => {
                let end = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(400)..]);
                if let Some(line) =
                    console::plain(&end).lines().rfind(|line| !line.trim().is_empty())
                {
                    running.bar.set_message(line.trim().to_owned());
                }
            }
            (Event::Finished(report), _) => {
                if let Some(running) = self.running.remove(&key) {
                    running.bar.finish_and_clear();
                }
                announce(report);
            }
            _ => {}
        }
    }
}

pub(super) fn announce(cell: &CellReport) {
    let (title, status) = (cell.title(), cell.status);
    match status {
        Status::Skipped => {
            console::warning(format_args!(
                "{title}: skipped: {}",
                cell.reason.as_deref().unwrap_or_default()
            ));
        }
        Status::Cached => console::note(format_args!("{title}: cached")),
        _ => {
            console::note(format_args!("{title}: {status} in {}", console::duration(cell.seconds)))
        }
    }
}
