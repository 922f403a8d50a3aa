//! What the runner tells reporters, and the queue between them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use super::{Cell, Plan};
use crate::report::CellReport;

/// Output that a stalled reader has not taken beyond this is left to the log.
const LONGEST_BACKLOG: usize = 16 << 20;

/// Something that happened to one cell. Only a cell that runs steps has more than `Finished`.
#[derive(Debug)]
pub(crate) enum Event {
    Started,
    Step(String),
    /// Masked, and in whole lines except at the end of a step or within a very long line.
    Output(Vec<u8>),
    Finished(Box<CellReport>),
}

pub(crate) trait Reporter: Send {
    fn event(&mut self, cell: &Cell, event: &Event);
}

/// Takes the index of a cell, and never blocks.
pub(super) type Emit<'a> = &'a (dyn Fn(usize, Event) + Sync);

/// Runs `work` while `reporter` consumes its events on another thread. A reader that stalls, such
/// as a pager, must not keep a timeout or a signal from stopping the steps.
pub(super) fn reported<T>(
    plan: &Plan,
    reporter: &mut dyn Reporter,
    work: impl FnOnce(Emit) -> T,
) -> T {
    let (sender, receiver) = mpsc::channel::<(usize, Event)>();
    let backlog = &AtomicUsize::new(0);
    let size = |event: &Event| if let Event::Output(bytes) = event { bytes.len() } else { 0 };
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for (index, event) in receiver {
                reporter.event(&plan.cells[index], &event);
                backlog.fetch_sub(size(&event), Ordering::Relaxed);
            }
        });
        let emit = move |index: usize, event: Event| {
            if size(&event) == 0 || backlog.load(Ordering::Relaxed) < LONGEST_BACKLOG {
                backlog.fetch_add(size(&event), Ordering::Relaxed);
                let _ = sender.send((index, event));
            }
        };
        work(&emit)
    })
}
