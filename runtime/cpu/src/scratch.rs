//! Working memory that each thread keeps from one kernel to the next.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use crate::memory::{self, OutOfMemory};

/// A thread keeps no buffer of more values than this: 16 MB.
const MAX_KEPT_LEN: usize = 4 << 20;

/// The values in a cache line.
const LINE_LEN: usize = 16;

thread_local! {
    /// A stack, so that nested kernels each get back the buffer that they had before.
    static SPARES: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// A buffer that starts on a cache line and holds whatever its last user left there.
pub(crate) struct Scratch {
    values: Vec<f32>,
    start: usize,
    len: usize,
}

impl Scratch {
    pub(crate) fn new(len: usize) -> Result<Self, OutOfMemory> {
        let spare = SPARES.try_with(|spares| spares.borrow_mut().pop());
        let (mut values, needed) =
            (spare.ok().flatten().unwrap_or_default(), len.saturating_add(LINE_LEN));
        if values.len() < needed {
            drop(values);
            values = memory::zeros(needed)?;
        }
        let start = (values.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE_LEN;
        Ok(Self { values, start, len })
    }
}

impl Deref for Scratch {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.values[self.start..][..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..][..self.len]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.values.len() <= MAX_KEPT_LEN {
            // This fails only while the thread ends, when there is nothing to keep it for.
            let _ = SPARES
                .try_with(|spares| spares.borrow_mut().push(std::mem::take(&mut self.values)));
        }
    }
}
