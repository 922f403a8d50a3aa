//! Plans: a subgraph as a straight list of kernels that pass tensors through numbered slots.

use std::ops::Range;
use std::sync::Arc;

use runnel_core::{
    DType, Environment, Kernel, KernelContext, KernelSetup, Node, Port, Result, Subgraph, Tensor,
    Variable, error,
};

use crate::monitor::Monitor;
use crate::placement::{Memory, Placement, place};
use crate::{Runtime, Session};

pub(crate) type Slots = Vec<Option<Tensor>>;

/// A plan never changes, so any number of threads can run it.
pub(crate) struct Plan {
    slot_count: usize,
    /// Feeds go in the first slots. This tells, for each, whether anything reads it.
    feed_is_used: Vec<bool>,
    steps: Vec<Step>,
    fetches: Vec<Operand>,
}

struct Step {
    node: Arc<Node>,
    input_names: String,
    kernel: Arc<dyn Kernel>,
    device: usize,
    inputs: Vec<Operand>,
    outputs: Range<usize>,
    output_is_used: Vec<bool>,
}

/// Where a tensor is kept during a run.
#[derive(Clone, Copy)]
struct Slot {
    index: usize,
    memory: Memory,
    /// The slot holds a reference to a variable of this type.
    variable: Option<DType>,
}

/// One use of a slot.
struct Operand {
    slot: Slot,
    /// The user wants the variable's value, not the reference.
    read_as: Option<DType>,
    memory: Memory,
    /// The tensor is moved out, so that the kernel may overwrite it and it is freed right after.
    is_last_use: bool,
}

impl Operand {
    fn new(slot: Slot, wants_ref: bool, memory: Memory) -> Self {
        Self { slot, read_as: slot.variable.filter(|_| !wants_ref), memory, is_last_use: false }
    }

    fn load(&self, slots: &mut [Option<Tensor>], runtime: &Runtime) -> Result<Tensor> {
        let slot = &mut slots[self.slot.index];
        let tensor = if self.is_last_use { slot.take() } else { slot.clone() };
        let mut tensor = tensor.ok_or_else(|| error!(Internal, "a tensor was freed too early"))?;
        if let Some(dtype) = self.read_as {
            tensor = tensor.to_resource::<Variable>()?.read(dtype)?;
        }
        if self.memory != self.slot.memory && tensor.dtype() != DType::Resource {
            let stream = |memory| match memory {
                Memory::Host => None,
                Memory::Device(device) => runtime.devices[device].stream(),
            };
            if let Some(source) = stream(self.slot.memory) {
                tensor = source.download(&tensor)?;
            }
            if let Some(target) = stream(self.memory) {
                tensor = target.upload(&tensor)?;
            }
        }
        Ok(tensor)
    }
}

impl Plan {
    pub(crate) fn new(session: &Session, subgraph: &Subgraph) -> Result<Self> {
        let graph = &subgraph.graph;
        let placements = place(session.runtime(), graph)?;
        let mut builder = Builder {
            session,
            graph,
            slots: vec![vec![]; graph.nodes().len()],
            slot_count: 0,
            steps: vec![],
        };
        for feed in &subgraph.feeds {
            builder.slots[feed.node.0] = vec![builder.new_slot(Memory::Host, None)];
        }
        for (node, placement) in graph.nodes().iter().zip(&placements) {
            if builder.slots[node.id().0].is_empty() {
                builder.add(node, placement).map_err(|error| error.context(&***node))?;
            }
        }
        let fetch = |&port| Ok(Operand::new(builder.slot(port)?, false, Memory::Host));
        let mut fetches: Vec<_> = subgraph.fetches.iter().map(fetch).collect::<Result<_>>()?;

        let Builder { slot_count, mut steps, .. } = builder;
        let mut is_used = vec![false; slot_count];
        let operands = steps.iter_mut().flat_map(|step| &mut step.inputs).chain(&mut fetches);
        for operand in operands.rev() {
            operand.is_last_use = !std::mem::replace(&mut is_used[operand.slot.index], true);
        }
        for step in &mut steps {
            step.output_is_used = is_used[step.outputs.clone()].to_vec();
        }
        is_used.truncate(subgraph.feeds.len());
        Ok(Self { slot_count, feed_is_used: is_used, steps, fetches })
    }

    /// Makes every tensor outlast its users, so that steps may run in another order.
    pub(crate) fn keeping_tensors(mut self) -> Self {
        let operands = self.steps.iter_mut().flat_map(|step| &mut step.inputs);
        operands.chain(&mut self.fetches).for_each(|operand| operand.is_last_use = false);
        self
    }

    pub(crate) fn empty_slots(&self) -> Slots {
        vec![None; self.slot_count]
    }

    pub(crate) fn run(
        &self,
        session: &Session,
        monitor: &mut Monitor,
        feeds: impl Iterator<Item = Tensor>,
    ) -> Result<Vec<Tensor>> {
        let mut slots = Vec::with_capacity(self.slot_count);
        slots.extend(feeds.zip(&self.feed_is_used).map(|(feed, is_used)| is_used.then_some(feed)));
        slots.resize_with(self.slot_count, || None);
        run_steps(self.steps.iter(), session, monitor, &mut slots)?;
        self.fetches.iter().map(|fetch| fetch.load(&mut slots, session.runtime())).collect()
    }

    /// Runs the nodes that are `needed`, and returns the fetches at the given positions.
    pub(crate) fn run_part(
        &self,
        session: &Session,
        monitor: &mut Monitor,
        slots: &mut Slots,
        needed: &[bool],
        fetches: &[usize],
    ) -> Result<Vec<Tensor>> {
        let steps = self.steps.iter().filter(|step| needed[step.node.id().0]);
        run_steps(steps, session, monitor, slots)?;
        fetches.iter().map(|&index| self.fetches[index].load(slots, session.runtime())).collect()
    }
}

fn run_steps<'a>(
    steps: impl Iterator<Item = &'a Step>,
    session: &Session,
    monitor: &mut Monitor,
    slots: &mut Slots,
) -> Result<()> {
    let mut inputs = Vec::new();
    for step in steps {
        monitor.check()?;
        let start = monitor.start();
        step.run(session.runtime(), session.environment(), slots, &mut inputs)
            .map_err(|error| error.context(&**step.node))?;
        if let Some(start) = start {
            monitor.record(start, &step.node, &step.input_names, step.device);
        }
    }
    for stream in session.runtime().devices.iter().filter_map(|device| device.stream()) {
        stream.synchronize()?;
    }
    monitor.check()
}

impl Step {
    /// `inputs` is scratch space, passed in so that a step allocates nothing.
    fn run(
        &self,
        runtime: &Runtime,
        environment: &Environment,
        slots: &mut [Option<Tensor>],
        inputs: &mut Vec<Tensor>,
    ) -> Result<()> {
        for operand in &self.inputs {
            inputs.push(operand.load(slots, runtime)?);
        }
        let (op, device) = (&*self.node.op, &*runtime.devices[self.device]);
        let setup = KernelSetup { node_name: &self.node.name, op, device, environment };
        let outputs = &mut slots[self.outputs.clone()];
        self.kernel.run(&mut KernelContext::new(setup, inputs, outputs))?;
        inputs.clear();

        for (index, (output, declared)) in outputs.iter_mut().zip(op.output_types()).enumerate() {
            let expected = if declared.is_ref { DType::Resource } else { declared.dtype };
            if !self.output_is_used[index] {
                *output = None;
            } else if output.as_ref().map(Tensor::dtype) != Some(expected) {
                return Err(error!(Internal, "output {index} must be {declared}, not {output:?}"));
            }
        }
        Ok(())
    }
}

struct Builder<'a> {
    session: &'a Session,
    graph: &'a runnel_core::Graph,
    /// For each node, the slot of each output.
    slots: Vec<Vec<Slot>>,
    slot_count: usize,
    steps: Vec<Step>,
}

impl Builder<'_> {
    fn new_slot(&mut self, memory: Memory, variable: Option<DType>) -> Slot {
        self.slot_count += 1;
        Slot { index: self.slot_count - 1, memory, variable }
    }

    fn slot(&self, port: Port) -> Result<Slot> {
        let slot = self.slots[port.node.0].get(port.index).copied();
        slot.ok_or_else(|| error!(Unimplemented, "loops are not supported"))
    }

    fn add(&mut self, node: &Arc<Node>, placement: &Placement) -> Result<()> {
        let sources: Vec<_> =
            node.inputs.iter().map(|&port| self.slot(port)).collect::<Result<_>>()?;
        // Steps run in the graph's order, which is all that these ops ask for. In TensorFlow an
        // Identity shares a reference variable's memory, and so its users see later assignments.
        let is_alias = |source: &Slot| source.variable.is_none() || node.controls.is_empty();
        if matches!(node.op.name(), "NoOp" | "Identity") && sources.iter().all(is_alias) {
            self.slots[node.id().0] = sources;
            return Ok(());
        }

        let (runtime, op) = (self.session.runtime(), &node.op);
        let input_memories = placement.memories(runtime, &op.schema().inputs, op.attrs())?;
        let inputs = (sources.into_iter().zip(op.input_types()).zip(input_memories))
            .map(|((slot, input), memory)| Operand::new(slot, input.is_ref, memory))
            .collect();
        let first_output = self.slot_count;
        let output_memories = placement.memories(runtime, &op.schema().outputs, op.attrs())?;
        self.slots[node.id().0] = (op.output_types().iter().zip(output_memories))
            .map(|(output, memory)| self.new_slot(memory, output.is_ref.then_some(output.dtype)))
            .collect();
        self.steps.push(Step {
            node: node.clone(),
            input_names: Vec::from_iter(node.inputs.iter().map(|it| &*self.graph[it.node].name))
                .join(", "),
            kernel: self.session.kernel(node, placement)?,
            device: placement.device,
            inputs,
            outputs: first_output..self.slot_count,
            output_is_used: vec![],
        });
        Ok(())
    }
}
