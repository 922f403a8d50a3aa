//! Working memory that each thread keeps from one kernel to the next.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use crate::memory::{Floats, OutOfMemory};

/// A thread keeps no buffer of more values than this: 16 MB.
const MAX_KEPT_LEN: usize = 4 << 20;

thread_local! {
    /// A stack, so that nested kernels each get back the buffer that they had before.
    static SPARES: RefCell<Vec<Floats>> = const { RefCell::new(Vec::new()) };
}

/// A buffer that starts on a cache line and holds whatever its last user left there.
pub(crate) struct Scratch {
    values: Floats,
    len: usize,
}

impl Scratch {
    pub(crate) fn new(len: usize) -> Result<Self, OutOfMemory> {
        let spare = SPARES.try_with(|spares| spares.borrow_mut().pop()).ok().flatten();
        let values = match spare.filter(|spare| spare.len() >= len) {
            Some(values) => values,
            None => Floats::zeros(len)?,
        };
        Ok(Self { values, len })
    }
}

impl Deref for Scratch {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.values[..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[..self.len]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.values.len() <= MAX_KEPT_LEN {
            let values = std::mem::take(&mut self.values);
            // This fails only while the thread ends, when there is nothing to keep it for.
            let _ = SPARES.try_with(|spares| spares.borrow_mut().push(values));
        }
    }
}
