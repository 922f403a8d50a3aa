//! A GPU's stream, to which work goes in batches.
//!
//! A batch is plain data: kernels, arguments and addresses. A static plan makes the same batches on
//! every run, loops included, so one that has been seen before is launched as a CUDA graph. Since the
//! graph is chosen by comparing all of that data, it does exactly what the batch would have done.

mod issue;
mod replay;

use std::ptr;

use issue::{Command, Issuer, STAGING_BYTES};
use replay::Replays;
use runnel_core::{Code, Error, Result};

use crate::api::Address;
use crate::api::blas::{Operands, Product};
use crate::api::driver::{Context, Entered, Function};
use crate::card::Card;

/// The GPU starts on one batch while the host prepares the next.
const BATCH_LEN: usize = 32;
/// And it reads one piece of a large tensor while the host stages the next.
const PIECE_BYTES: usize = 1 << 20;

pub(crate) struct Queue {
    context: Context,
    issuer: Issuer,
    replays: Replays,
    batch: Vec<Command>,
    /// How much of the staging memory the queued copies use.
    staged: usize,
    is_busy: bool,
    /// Work fails long after it was queued, perhaps by another thread. Nothing that came after it
    /// can be trusted, so every later call fails too.
    failure: Option<Error>,
}

impl Queue {
    pub fn new(card: &'static Card) -> Result<Self> {
        let (replays, batch, staged, is_busy, failure) = Default::default();
        let (context, issuer) = (card.context, Issuer::new(card)?);
        Ok(Self { context, issuer, replays, batch, staged, is_busy, failure })
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// # Safety
    /// The arguments are the kernel's, and keep it within tensors of this GPU that are alive now.
    pub unsafe fn launch(
        &mut self,
        function: Function,
        grid: [u32; 3],
        threads: u32,
        arguments: Vec<u8>,
    ) -> Result<()> {
        self.push(Command::Launch { function, grid, threads, arguments })
    }

    /// Fails at once, with `UNIMPLEMENTED`, if cuBLASLt has no algorithm.
    ///
    /// # Safety
    /// The operands are tensors of this GPU that are alive now, and have the product's sizes.
    pub unsafe fn multiply(&mut self, product: Product, operands: Operands) -> Result<()> {
        self.issuer.plan(&product, operands)?;
        self.push(Command::Multiply(product, operands))
    }

    /// The bytes are copied before this returns.
    ///
    /// # Safety
    /// `to` is in a tensor of this GPU that is alive now, and has room for the bytes.
    pub unsafe fn upload(&mut self, to: Address, bytes: &[u8]) -> Result<()> {
        for (to, piece) in (to..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES)) {
            let (from, len) = (self.stage(piece.len())?, piece.len());
            // SAFETY: this part of the staging memory is in no queued copy.
            unsafe { ptr::copy_nonoverlapping(piece.as_ptr(), self.issuer.staging(from)?, len) };
            self.push(Command::Upload { to, from, len })?;
            if len == PIECE_BYTES {
                self.submit()?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// `from` is in a tensor of this GPU that is alive now, and has as many bytes.
    pub unsafe fn download(&mut self, bytes: &mut [u8], from: Address) -> Result<()> {
        for (from, piece) in (from..).step_by(STAGING_BYTES).zip(bytes.chunks_mut(STAGING_BYTES)) {
            let (to, len) = (self.stage(piece.len())?, piece.len());
            let staged = self.issuer.staging(to)?;
            self.push(Command::Download { to, from, len })?;
            self.wait()?;
            // SAFETY: the copy into the staging memory has ended.
            unsafe { ptr::copy_nonoverlapping(staged, piece.as_mut_ptr(), len) };
        }
        Ok(())
    }

    /// Waits for all the work that has been queued.
    pub fn wait(&mut self) -> Result<()> {
        let submitted = self.submit();
        // Even after a failure, what did start must end before its memory is freed.
        if std::mem::take(&mut self.is_busy) {
            let waited = self.context.enter().and_then(|context| self.issuer.wait(&context));
            self.remember(waited)?;
        }
        self.staged = 0;
        submitted
    }

    /// A graph may be tied to the allocations that it was recorded with, and not only to addresses.
    pub fn forget_graphs(&mut self, context: &Entered) {
        self.replays.clear(context);
    }

    /// An offset at which `len` bytes of the staging memory are free.
    fn stage(&mut self, len: usize) -> Result<usize> {
        if self.staged + len > STAGING_BYTES {
            self.wait()?;
        }
        let offset = self.staged;
        self.staged = (offset + len).next_multiple_of(64);
        Ok(offset)
    }

    fn push(&mut self, command: Command) -> Result<()> {
        self.remember(Ok(()))?;
        self.batch.push(command);
        if self.batch.len() < BATCH_LEN { Ok(()) } else { self.submit() }
    }

    fn submit(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return self.remember(Ok(()));
        }
        self.is_busy = true;
        let submitted = self.context.enter().and_then(|context| {
            // SAFETY: those who queued the commands vouched for them. Their tensors' blocks may have
            // new owners, whose work comes later, but a region is freed only after a wait.
            unsafe { self.replays.submit(&context, &mut self.issuer, &self.batch) }
        });
        self.batch.clear();
        self.remember(submitted)
    }

    /// Keeps the first failure, and returns it from then on.
    fn remember(&mut self, result: Result<()>) -> Result<()> {
        if let Err(error) = result {
            // No code but these may leave, or a kernel would take it as a reason to use the CPU.
            let is_memory = error.code() == Code::ResourceExhausted;
            let code = if is_memory { error.code() } else { Code::Internal };
            let message = format!("the GPU has stopped after a failure: {}", error.message());
            self.failure.get_or_insert(Error::new(code, message));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        _ = self.wait();
        if let Ok(context) = self.context.enter() {
            self.forget_graphs(&context);
            // SAFETY: the stream is idle, and the issuer is not used again.
            unsafe { self.issuer.close(&context) };
        }
    }
}
