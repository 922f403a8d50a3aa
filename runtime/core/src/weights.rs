//! Floats that need be kept only in the form that a kernel packed them into.
//!
//! Mapping the model's file would save the second copy too, but then a file that is overwritten
//! while it is served changes the answers, or ends the process with SIGBUS.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::block::Block;
use crate::buffer::out_of_memory;
use crate::{Result, error};

type Unpack = Box<dyn Fn(&mut [f32]) + Send + Sync>;

pub(crate) struct Weights {
    /// Once somebody has borrowed the plain bytes, they stay.
    pinned: OnceLock<Block>,
    /// `None` exactly when they are pinned.
    form: Mutex<Option<Form>>,
    len: usize,
}

enum Form {
    Plain(Block),
    Packed(Unpack),
}

impl Weights {
    pub(crate) fn new(block: Block) -> Self {
        let len = block.bytes().len();
        Self { pinned: OnceLock::new(), form: Mutex::new(Some(Form::Plain(block))), len }
    }

    pub(crate) fn pin(&self) -> Result<&Block> {
        if let Some(block) = self.pinned.get() {
            return Ok(block);
        }
        let mut form = self.lock();
        if let Some(Form::Packed(unpack)) = &*form {
            *form = Some(Form::Plain(self.unpacked(unpack)?));
        }
        if let Some(Form::Plain(block)) = form.take() {
            return Ok(self.pinned.get_or_init(|| block));
        }
        self.pinned.get().ok_or_else(|| error!(Internal, "the weights are gone"))
    }

    pub(crate) fn take(&mut self) -> Result<Block> {
        self.pin()?;
        self.pinned.take().ok_or_else(|| error!(Internal, "the weights are gone"))
    }

    /// Shows the plain bytes to `look` without pinning them. Other readers wait meanwhile.
    pub(crate) fn peek<R>(&self, look: impl FnOnce(&Block) -> R) -> Result<R> {
        match &*self.lock() {
            Some(Form::Plain(block)) => return Ok(look(block)),
            Some(Form::Packed(unpack)) => return Ok(look(&self.unpacked(unpack)?)),
            None => {}
        }
        self.pin().map(look)
    }

    /// Frees the plain bytes, unless they are pinned.
    pub(crate) fn replace_with(&self, unpack: Unpack) {
        if let Some(form @ Form::Plain(_)) = &mut *self.lock() {
            *form = Form::Packed(unpack);
        }
    }

    fn unpacked(&self, unpack: &Unpack) -> Result<Block> {
        let count = self.len / size_of::<f32>();
        let mut block = Block::zeroed(self.len).ok_or_else(|| out_of_memory(count))?;
        unpack(block.items_mut().unwrap_or_default());
        Ok(block)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Form>> {
        self.form.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
