//! Numbered tensors, each of which is let go at its last use.

use runnel_core::{Result, error};

use crate::eager::TensorHandle;

pub(super) struct Slots {
    pub handles: Vec<Option<TensorHandle>>,
    /// How many reads of each are still to come.
    pub uses: Vec<usize>,
}

impl Slots {
    pub(super) fn fill(&mut self, first: usize, handles: impl IntoIterator<Item = TensorHandle>) {
        for (slot, handle) in (first..).zip(handles) {
            self.handles[slot] = (self.uses[slot] > 0).then_some(handle);
        }
    }

    pub(super) fn read(&mut self, slot: usize) -> Result<TensorHandle> {
        self.uses[slot] -= 1;
        let handle = if self.uses[slot] == 0 {
            self.handles[slot].take()
        } else {
            self.handles[slot].clone()
        };
        handle.ok_or_else(|| error!(Internal, "a tensor that is needed was not kept"))
    }
}
