//! Commands, and the driver's objects that carry them out.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use runnel_core::{Code, Result, error};

use crate::api::Address;
use crate::api::blas::{Operands, Plan, Product, Workspace};
use crate::api::driver::{Entered, Function, Graph, Pinned, Stream};
use crate::card::Card;

/// Copies go through pinned memory of our own: a tensor on the host may be gone before a queued
/// copy starts, and a graph needs the same address each time.
pub(super) const STAGING_BYTES: usize = 32 << 20;
/// Beyond this many plans for products, all are forgotten.
const MAX_PLANS: usize = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Command {
    Launch {
        function: Function,
        grid: [u32; 3],
        threads: u32,
        arguments: Vec<u8>,
    },
    Multiply(Product, Operands),
    /// `from` is an offset in the staging memory.
    Upload {
        to: Address,
        from: usize,
        len: usize,
    },
    /// And here `to` is.
    Download {
        to: usize,
        from: Address,
        len: usize,
    },
}

pub(super) struct Issuer {
    card: &'static Card,
    stream: Stream,
    // These two are allocated on first use, as most of a machine's GPUs may never get work.
    staging: Option<Pinned>,
    workspace: Option<Workspace>,
    /// By the operands' alignments. `None` if cuBLASLt has no algorithm.
    plans: HashMap<(Product, Operands), Option<Plan>>,
}

impl Issuer {
    pub fn new(card: &'static Card) -> Result<Self> {
        let stream = card.context.enter()?.new_stream()?;
        Ok(Self { card, stream, staging: None, workspace: None, plans: HashMap::new() })
    }

    /// The address of an offset below [`STAGING_BYTES`].
    pub fn staging(&mut self, offset: usize) -> Result<*mut u8> {
        Ok(match &mut self.staging {
            Some(staging) => staging.at(offset),
            none => none.insert(self.card.context.enter()?.pin(STAGING_BYTES)?).at(offset),
        })
    }

    pub fn plan(&mut self, product: &Product, operands: Operands) -> Result<&mut Plan> {
        if self.plans.len() >= MAX_PLANS {
            self.plans.clear();
        }
        let plan = match self.plans.entry((*product, operands.alignments())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let context = self.card.context.enter()?;
                let workspace = match &mut self.workspace {
                    Some(workspace) => *workspace,
                    none => *none.insert(new_workspace(self.card, &context)?),
                };
                unknown.insert(
                    match Plan::new(self.card.blas, &context, product, operands, workspace) {
                        Err(error) if error.code() == Code::Unimplemented => None,
                        plan => Some(plan?),
                    },
                )
            }
        };
        plan.as_mut().ok_or_else(|| error!(Unimplemented, "cuBLASLt cannot do this product"))
    }

    /// # Safety
    /// The commands stay within memory that is not freed before the next wait.
    pub unsafe fn issue(&mut self, _: &Entered, commands: &[Command]) -> Result<()> {
        let stream = self.stream;
        // SAFETY: the stream is ours, its context is current, and the caller vouches for the rest.
        commands.iter().try_for_each(|command| unsafe {
            match *command {
                Command::Launch { function, grid, threads, ref arguments } => {
                    stream.launch(function, grid, threads, arguments)
                }
                Command::Multiply(ref product, operands) => {
                    self.plan(product, operands)?.queue(stream, operands)
                }
                Command::Upload { to, from, len } => stream.upload(to, self.staging(from)?, len),
                Command::Download { to, from, len } => {
                    stream.download(self.staging(to)?, from, len)
                }
            }
        })
    }

    pub fn record(&mut self, context: &Entered, commands: &[Command]) -> Result<Graph> {
        let stream = self.stream;
        // SAFETY: the stream is ours, its context is current, and recording runs nothing.
        unsafe { stream.record(|| self.issue(context, commands)) }
    }

    /// # Safety
    /// As for issuing the commands that the graph was recorded from.
    pub unsafe fn replay(&mut self, _: &Entered, graph: &Graph) -> Result<()> {
        // SAFETY: the stream is ours, its context is current, and the caller vouches for the rest.
        unsafe { self.stream.replay(graph) }
    }

    pub fn wait(&mut self, _: &Entered) -> Result<()> {
        // SAFETY: the stream is ours, and its context is current.
        unsafe { self.stream.wait() }
    }

    /// # Safety
    /// The stream is idle, and nothing but dropping this follows.
    pub unsafe fn close(&mut self, context: &Entered) {
        // SAFETY: the caller vouches that none of these is in use.
        unsafe {
            self.staging.take().into_iter().for_each(|staging| context.unpin(staging));
            self.workspace.take().into_iter().for_each(|workspace| context.free(workspace.address));
            self.stream.destroy();
        }
    }
}

/// Of the size that NVIDIA recommends for the architecture.
fn new_workspace(card: &Card, context: &Entered) -> Result<Workspace> {
    let bytes = if card.properties.capability >= 90 { 32 << 20 } else { 4 << 20 };
    Ok(Workspace { address: context.allocate(bytes)?, bytes })
}
