//! Turning a subgraph into a plan.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use runnel_core::{
    Attrs, BoundOp, DType, FunctionRef, Graph, Node, NodeId, Port, PortType, Result, Subgraph,
    TensorAttr, ensure, error, invalid,
};

use super::frames::{Frames, Item, ROOT};
use super::{Action, Call, Callee, Liveness, Loop, Operand, Plan, Slot, Step};
use crate::Session;
use crate::control_flow::{Control, has_dead_tensors};
use crate::function::callee;
use crate::placement::{Memory, Placement, place};

impl Plan {
    pub(crate) fn new(session: &Session, subgraph: &Subgraph) -> Result<Self> {
        let graph = &subgraph.graph;
        let placements = place(session.runtime(), graph)?;
        let frames = has_dead_tensors(graph).then(|| Frames::of(graph)).transpose()?;
        let mut builder = Builder::new(session, subgraph, frames.as_ref());
        let items = match &frames {
            Some(frames) => frames.schedule(graph)?,
            None => graph.nodes().iter().map(|node| Item::Node(node.id())).collect(),
        };
        for item in items {
            match item {
                Item::Node(id) if builder.is_fed[id.0] => {}
                Item::Node(id) => {
                    let node = &graph.nodes()[id.0];
                    let added = builder.add(node, placements[id.0].as_ref());
                    added.map_err(|error| error.context(&***node))?;
                }
                Item::Begin(frame) => builder.begin_loop(frame),
                Item::End(frame) => builder.end_loop(frame),
            }
        }
        builder.finish(subgraph)
    }
}

struct Builder<'a> {
    session: &'a Session,
    graph: &'a Graph,
    /// Only for a graph with TensorFlow 1 control flow.
    frames: Option<&'a Frames>,
    is_fed: Vec<bool>,
    /// For each node, the slot from which each output is read.
    slots: Vec<Vec<Slot>>,
    /// For each node whose deadness a control edge passes on, the slot that shows it.
    tokens: Vec<Option<usize>>,
    slot_count: usize,
    steps: Vec<Step>,
    /// By frame.
    loops: Vec<OpenLoop>,
    depth: usize,
    /// The nodes since the outermost open loop began.
    members: Vec<NodeId>,
    outer_loops: Vec<(Range<usize>, Vec<NodeId>)>,
}

#[derive(Default)]
struct OpenLoop {
    end: Loop,
    results: Vec<usize>,
}

impl<'a> Builder<'a> {
    fn new(session: &'a Session, subgraph: &'a Subgraph, frames: Option<&'a Frames>) -> Self {
        let (graph, count) = (&subgraph.graph, subgraph.graph.nodes().len());
        let mut builder = Self {
            session,
            graph,
            frames,
            is_fed: vec![false; count],
            slots: vec![vec![]; count],
            tokens: vec![None; count],
            slot_count: 0,
            steps: vec![],
            loops: (0..frames.map_or(0, Frames::count)).map(|_| OpenLoop::default()).collect(),
            depth: 0,
            members: vec![],
            outer_loops: vec![],
        };
        for feed in &subgraph.feeds {
            builder.is_fed[feed.node.0] = true;
            builder.slots[feed.node.0] = vec![builder.new_slot(None)];
        }
        for node in graph.nodes().iter().filter(|_| frames.is_some()) {
            // Its users come before it.
            if Control::of(&node.op) == Some(Control::NextIteration) {
                builder.slots[node.id().0] = builder.output_slots(node);
            }
            for source in &node.controls {
                if !builder.is_fed[source.0] && builder.tokens[source.0].is_none() {
                    builder.tokens[source.0] = Some(builder.new_slot(None).index);
                }
            }
        }
        builder
    }

    fn new_slot(&mut self, variable: Option<DType>) -> Slot {
        self.slot_count += 1;
        Slot { index: self.slot_count - 1, variable }
    }

    fn output_slots(&mut self, node: &Node) -> Vec<Slot> {
        node.op
            .output_types()
            .iter()
            .map(|output| self.new_slot(output.is_ref.then_some(output.dtype)))
            .collect()
    }

    fn slot(&self, port: Port) -> Result<Slot> {
        let slot = self.slots[port.node.0].get(port.index).copied();
        slot.ok_or_else(|| invalid!("only a NextIteration may close a cycle"))
    }

    fn add(&mut self, node: &Arc<Node>, placement: Option<&Placement>) -> Result<()> {
        self.members.extend((self.depth > 0).then_some(node.id()));
        let sources: Vec<_> =
            node.inputs.iter().map(|&port| self.slot(port)).collect::<Result<_>>()?;
        if self.is_alias(node, &sources) {
            self.slots[node.id().0] = sources;
            return Ok(());
        }

        let (runtime, op) = (self.session.runtime(), &node.op);
        let input_memories = match placement {
            Some(placement) => {
                placement.input_memories(&runtime.devices, op)?.into_iter().map(Some).collect()
            }
            None => steering_memories(op),
        };
        let inputs = (sources.into_iter().zip(op.input_types()).zip(input_memories))
            .map(|((slot, input), memory)| Operand::new(slot, input.is_ref, memory))
            .collect();
        let first_output = self.slot_count;
        let outputs = self.output_slots(node);
        self.connect(node, outputs)?;

        let action = match placement {
            Some(placement) => {
                let kernel = self.session.kernel(node, placement)?;
                kernel.introduce(self.graph, node, runtime.devices.config())?;
                Action::Kernel(kernel)
            }
            None => self.action(node)?,
        };
        let names = node.inputs.iter().map(|port| self.graph[port.node].name.as_str());
        self.steps.push(Step {
            input_names: Vec::from_iter(names).join(", "),
            device: placement.map_or(0, |placement| placement.device),
            inputs,
            outputs: first_output..self.slot_count,
            liveness: self.frames.map(|_| Box::new(self.liveness(node))),
            ..Step::bare(node.clone(), action)
        });
        Ok(())
    }

    /// Steps run in the graph's order, which is all that `NoOp` and `Identity` ask for, unless
    /// they pass on deadness. In TensorFlow an `Identity` shares a reference variable's memory,
    /// and so its users see later assignments.
    fn is_alias(&self, node: &Node, sources: &[Slot]) -> bool {
        let reads_variable = sources.iter().any(|source| source.variable.is_some());
        let heeds_controls = reads_variable || self.frames.is_some();
        matches!(node.op.name(), "NoOp" | "Identity")
            && (node.controls.is_empty() || !heeds_controls)
            && self.tokens[node.id().0].is_none()
    }

    fn liveness(&self, node: &Node) -> Liveness {
        let controls = match Control::of(&node.op) {
            Some(Control::Merge | Control::Trigger) => vec![],
            _ => node.controls.iter().filter_map(|source| self.tokens[source.0]).collect(),
        };
        Liveness { controls, token: self.tokens[node.id().0] }
    }

    /// Makes a node's outputs known to its users, and to the loop whose edge it is on.
    fn connect(&mut self, node: &Node, outputs: Vec<Slot>) -> Result<()> {
        let id = node.id();
        let filled = outputs.iter().map(|slot| slot.index).chain(self.tokens[id.0]);
        match self.frames.zip(Control::of(&node.op)) {
            Some((frames, Control::Enter)) => {
                let Loop { initial, invariant, .. } = &mut self.loops[frames.destination(id)].end;
                if node.op.attrs().get("is_constant")? { invariant } else { initial }
                    .extend(filled);
            }
            Some((frames, Control::Exit)) => self.loops[frames.home(id)].results.extend(filled),
            Some((frames, Control::NextIteration)) => {
                let carried = (outputs[0].index, self.slots[id.0][0].index);
                self.loops[frames.home(id)].end.carried.push(carried);
                return Ok(());
            }
            _ => {}
        }
        self.slots[id.0] = outputs;
        Ok(())
    }

    fn action(&self, node: &Node) -> Result<Action> {
        let (op, outputs) = (&*node.op, Some(node.op.output_types()));
        let function = |name: &str, attrs: &Attrs, skipped, outputs: Option<&[PortType]>| Callee {
            library: self.graph.library.clone(),
            name: name.into(),
            attrs: attrs.clone(),
            inputs: op.input_types()[skipped..].to_vec(),
            outputs: outputs.map(<[_]>::to_vec),
            plan: OnceLock::new(),
        };
        let named = |attr, skipped, outputs| {
            let found = op.attrs().get::<&FunctionRef>(attr);
            found.map(|found| function(&found.name, &found.attrs, skipped, outputs))
        };
        let call = match (Control::of(op), callee(op)) {
            (_, Some((name, attrs))) => Call::Plain(function(name, attrs, 0, outputs)),
            (Some(Control::If), _) => {
                Call::If([named("else_branch", 1, outputs)?, named("then_branch", 1, outputs)?])
            }
            (Some(Control::Case), _) => {
                let branches = op.attrs().get::<&[FunctionRef]>("branches")?.iter();
                Call::Case(branches.map(|it| function(&it.name, &it.attrs, 1, outputs)).collect())
            }
            (Some(Control::While), _) => {
                Call::While { condition: named("cond", 0, None)?, body: named("body", 0, outputs)? }
            }
            (Some(Control::Switch), _) => return Ok(Action::Switch),
            (Some(Control::Merge), _) => return Ok(Action::Merge),
            (Some(Control::Exit), _) => return Ok(Action::Exit),
            (Some(_), _) => return Ok(Action::Forward),
            (None, _) => return Err(error!(Internal, "the node was not placed")),
        };
        Ok(Action::Call(Box::new(call)))
    }

    /// Leaves room for the step that [`Self::end_loop`] completes.
    fn begin_loop(&mut self, frame: usize) {
        self.steps.push(Step::bare(self.graph.nodes()[0].clone(), Action::Begin(vec![])));
        self.loops[frame].end.first_step = self.steps.len();
        self.depth += 1;
    }

    fn end_loop(&mut self, frame: usize) {
        let OpenLoop { end, results } = std::mem::take(&mut self.loops[frame]);
        let begin = end.first_step - 1;
        self.depth -= 1;
        // The two steps belong to a node inside, so that a partial run takes or leaves them all.
        let Some(last) = self.members.last() else { return self.steps.truncate(begin) };
        let node = &self.graph.nodes()[last.0];
        self.steps[begin] = Step::bare(node.clone(), Action::Begin(results));
        self.steps.push(Step::bare(node.clone(), Action::Repeat(Box::new(end))));
        if self.depth == 0 {
            self.outer_loops.push((begin..self.steps.len(), std::mem::take(&mut self.members)));
        }
    }

    fn finish(self, subgraph: &Subgraph) -> Result<Plan> {
        let fetch = |&port: &Port| {
            let name = self.graph.port_name(port);
            let frame = self.frames.map_or(ROOT, |frames| frames.destination(port.node));
            ensure!(frame == ROOT, "'{name}' is inside a loop, and cannot be fetched");
            Ok((Operand::new(self.slot(port)?, false, None), name))
        };
        let mut fetches: Vec<_> = subgraph.fetches.iter().map(fetch).collect::<Result<_>>()?;

        let Self { slot_count, mut steps, outer_loops, .. } = self;
        if self.frames.is_none() {
            embed_constants(&mut steps, &fetches);
        }
        let mut is_used = vec![false; slot_count];
        for step in &steps {
            if let Action::Repeat(end) = &step.action {
                let staged = end.carried.iter().map(|(staged, _)| staged);
                staged.chain(&end.invariant).for_each(|&slot| is_used[slot] = true);
            }
        }
        let operands = steps.iter_mut().flat_map(|step| &mut step.inputs);
        let operands = operands.filter(|operand| operand.constant.is_none());
        for operand in operands.chain(fetches.iter_mut().map(|(fetch, _)| fetch)).rev() {
            operand.is_last_use = !std::mem::replace(&mut is_used[operand.slot.index], true);
        }
        for step in &mut steps {
            step.output_is_used = is_used[step.outputs.clone()].to_vec();
        }
        is_used.truncate(subgraph.feeds.len());
        Ok(Plan { slot_count, feed_is_used: is_used, steps, fetches, outer_loops })
    }
}

/// Hands constants straight to the kernels that read them on the host, wherever they were placed,
/// and drops the steps that this leaves idle.
fn embed_constants(steps: &mut Vec<Step>, fetches: &[(Operand, String)]) {
    let mut constants = HashMap::new();
    let mut still_read = HashSet::<_>::from_iter(fetches.iter().map(|(fetch, _)| fetch.slot.index));
    for step in steps.iter_mut() {
        let is_kernel = matches!(step.action, Action::Kernel(_));
        for operand in &mut step.inputs {
            if is_kernel && operand.memory == Some(Memory::Host) {
                operand.constant = constants.get(&operand.slot.index).cloned();
            }
            still_read.extend(operand.constant.is_none().then_some(operand.slot.index));
        }
        if step.node.op.name() == "Const"
            && let Ok(value) = step.node.op.attrs().get("value").and_then(TensorAttr::tensor)
        {
            constants.insert(step.outputs.start, value.clone());
        }
    }
    constants.retain(|slot, _| !still_read.contains(slot));
    steps.retain(|step| step.outputs.is_empty() || !constants.contains_key(&step.outputs.start));
}

/// A step that steers the run reads its predicate on the host, and only passes the rest on.
fn steering_memories(op: &BoundOp) -> Vec<Option<Memory>> {
    let predicate = match Control::of(op) {
        Some(Control::If | Control::Case) => Some(0),
        Some(Control::Switch) => Some(1),
        _ => None,
    };
    (0..op.input_types().len())
        .map(|input| (Some(input) == predicate).then_some(Memory::Host))
        .collect()
}

impl Step {
    fn bare(node: Arc<Node>, action: Action) -> Self {
        let (input_names, device, inputs, outputs, output_is_used, liveness) = Default::default();
        Self { node, input_names, action, device, inputs, outputs, output_is_used, liveness }
    }
}
