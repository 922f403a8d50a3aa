//! The batches that have been seen, and the CUDA graphs of those that came again.

use std::collections::HashMap;

use runnel_core::Result;

use super::issue::{Command, Issuer};
use crate::api::driver::{Entered, Graph};

/// Launching a graph costs about as much as launching two kernels.
const MIN_COMMANDS: usize = 3;
const MAX_BATCHES: usize = 2048;

enum Replay {
    /// It has run once, which has also made the libraries load all that it needs.
    Seen,
    Recorded(Graph),
    /// Recording failed, so it is issued command by command.
    Refused,
}

#[derive(Default)]
pub(super) struct Replays(HashMap<Vec<Command>, Replay>);

impl Replays {
    /// # Safety
    /// As for [`Issuer::issue`].
    pub unsafe fn submit(
        &mut self,
        context: &Entered,
        issuer: &mut Issuer,
        batch: &[Command],
    ) -> Result<()> {
        match self.0.get_mut(batch) {
            Some(replay) => {
                if let Replay::Seen = replay {
                    *replay =
                        issuer.record(context, batch).map_or(Replay::Refused, Replay::Recorded);
                }
                if let Replay::Recorded(graph) = replay {
                    // SAFETY: the graph holds this very batch, for which the caller vouches.
                    return unsafe { issuer.replay(context, graph) };
                }
            }
            None if batch.len() >= MIN_COMMANDS => {
                self.make_room(context);
                self.0.insert(batch.to_vec(), Replay::Seen);
            }
            None => {}
        }
        // SAFETY: the caller vouches for the batch.
        unsafe { issuer.issue(context, batch) }
    }

    /// Batches that never came again go first.
    fn make_room(&mut self, context: &Entered) {
        if self.0.len() >= MAX_BATCHES {
            self.0.retain(|_, replay| !matches!(replay, Replay::Seen));
            if self.0.len() >= MAX_BATCHES / 2 {
                self.clear(context);
            }
        }
    }

    pub fn clear(&mut self, context: &Entered) {
        for (_, replay) in self.0.drain() {
            if let Replay::Recorded(graph) = replay {
                context.destroy_graph(graph);
            }
        }
    }
}
