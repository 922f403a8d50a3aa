//! One iteration of a `While`, copied into the graph around it to be looked at.
//!
//! Nothing reads the copy, so it is not live. What is the same in every iteration reads the loop's
//! own inputs, which means that using it is all it takes to move it out of the loop.

use std::collections::{HashMap, HashSet};

use runnel_core::{
    DType, FunctionRef, NodeId, NodeSpec, PartialShape, Pass, Port, Subgraph, TensorAttr,
};

use super::super::tensors::{dims, either_way, ints, is_float};
use crate::function::{check_call, find, instantiate, signature};
use crate::passes::{Inline, Rewriter};
use crate::specialize::frozen_attr;

pub(super) struct Iteration {
    pub(super) node: NodeId,
    /// The loop's variables before the iteration: stand-ins, or inputs that never change.
    pub(super) arguments: Vec<Port>,
    pub(super) results: Vec<Port>,
    pub(super) condition: Port,
    /// The nodes whose outputs differ from one iteration to the next, in order.
    pub(super) varying: Vec<NodeId>,
    is_varying: HashSet<NodeId>,
    /// By the stand-in for the item.
    pub(super) items: HashMap<Port, Item>,
    /// Whether any node computes the same thing in every iteration.
    pub(super) has_invariant_work: bool,
}

/// One row of a tensor, read by way of a list.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub(super) rows: Port,
    pub(super) index: Port,
}

impl Iteration {
    /// `None` if the loop has effects or is faulty, which its run will report.
    pub(super) fn of(graph: &mut Rewriter, node: NodeId) -> Option<Self> {
        let (body, condition) = (function(graph, node, "body")?, function(graph, node, "cond")?);
        let (arguments, results, varying, is_varying, items) = Default::default();
        let mut this = Self {
            node,
            arguments,
            results,
            condition: node.output(0),
            varying,
            is_varying,
            items,
            has_invariant_work: false,
        };
        for (slot, (&feed, &fetch)) in body.feeds.iter().zip(&body.fetches).enumerate() {
            let input = graph.input(node, slot);
            let is_invariant = behind_identities(&body, fetch) == feed;
            let argument = if is_invariant { input } else { this.stand_in(graph, input, None)? };
            this.arguments.push(argument);
        }
        this.results = this.copy(graph, &body)?;
        this.condition = *this.copy(graph, &condition)?.first()?;
        Some(this)
    }

    pub(super) fn is_varying(&self, node: NodeId) -> bool {
        self.is_varying.contains(&node)
    }

    /// The first value of an integer variable that grows by one in each iteration.
    pub(super) fn counter_start(&self, graph: &Rewriter, argument: Port) -> Option<i64> {
        let slot = self.arguments.iter().position(|&it| it == argument)?;
        let sum = graph.producer(self.results[slot], &["Add", "AddV2"])?;
        let is_step = |[x, one]: [Port; 2]| x == argument && int(graph, one) == Some(1);
        let counts =
            self.is_varying(argument.node) && either_way(graph, sum).into_iter().any(is_step);
        int(graph, graph.input(self.node, slot)).filter(|_| counts)
    }

    /// How often the loop runs, if its condition only compares counters with constants.
    pub(super) fn count(&self, graph: &Rewriter) -> Option<usize> {
        let (mut count, mut pending) = (i64::MAX, vec![self.condition]);
        // Each node of a condition is visited once, unless it is shared in a way that none is.
        for _ in 0..=self.varying.len() {
            let Some(test) = pending.pop() else { return count.max(0).try_into().ok() };
            let test = graph.node(graph.producer(test, &["LogicalAnd", "Less"])?);
            if test.op.name() == "LogicalAnd" {
                pending.extend(&test.inputs);
            } else {
                let (start, limit) =
                    (self.counter_start(graph, test.inputs[0])?, int(graph, test.inputs[1])?);
                count = count.min(limit.checked_sub(start)?);
            }
        }
        None
    }

    /// The operands of a `MatMul` of something that varies by weights that do not.
    pub(super) fn factors(&self, graph: &Rewriter, id: NodeId) -> Option<(Port, Port)> {
        let node = Some(graph.node(id)).filter(|node| node.op.name() == "MatMul")?;
        let fits = node.op.attrs().get("transpose_a") == Ok(false)
            && is_float(graph, node.inputs[0])
            && !self.is_varying(node.inputs[1].node);
        fits.then(|| (node.inputs[0], node.inputs[1]))
    }

    /// A tensor of which only the shape is known: `shape`, or else that of `like`.
    fn stand_in(
        &mut self,
        graph: &mut Rewriter,
        like: Port,
        shape: Option<PartialShape>,
    ) -> Option<Port> {
        let shape = shape.unwrap_or_else(|| graph.shape(like).clone());
        let port = graph.add_stand_in(self.node, graph.dtype(like)?, shape).ok()?;
        self.mark_varying(port.node);
        Some(port)
    }

    fn mark_varying(&mut self, node: NodeId) {
        self.varying.push(node);
        self.is_varying.insert(node);
    }

    /// Copies a function that takes the loop's variables, and returns its results.
    fn copy(&mut self, graph: &mut Rewriter, function: &Subgraph) -> Option<Vec<Port>> {
        let mut copies: HashMap<_, _> =
            function.feeds.iter().copied().zip(self.arguments.clone()).collect();
        for node in function.graph.nodes() {
            if copies.contains_key(&node.id().output(0)) || node.op.name() == "NoOp" {
                continue;
            }
            let inputs =
                node.inputs.iter().map(|port| copies.get(port).copied()).collect::<Option<_>>()?;
            let outer = graph.node(self.node);
            let device = if node.device.is_empty() { &outer.device } else { &node.device }.clone();
            let name = format!("{}/{}", outer.name, node.name);
            // With no effects in the loop, control edges order nothing.
            let outputs = self.copy_node(
                graph,
                NodeSpec { device, ..NodeSpec::new(name, node.op.clone(), inputs) },
            )?;
            copies.extend((0..).map(|index| node.id().output(index)).zip(outputs));
        }
        function.fetches.iter().map(|port| copies.get(port).copied()).collect()
    }

    fn copy_node(&mut self, graph: &mut Rewriter, spec: NodeSpec) -> Option<Vec<Port>> {
        let is_varying = spec.inputs.iter().any(|port| self.is_varying(port.node));
        match spec.op.name() {
            "Identity" | "IdentityN" | "StopGradient" => return Some(spec.inputs),
            "ReadVariableOp" => return Some(vec![self.frozen(graph, &spec)?]),
            "TensorListGetItem" => {
                if let Some(item) = self.item(graph, &spec) {
                    return Some(vec![item]);
                }
            }
            _ => {}
        }
        let (outputs, node) = (spec.op.output_types().len(), graph.push(spec));
        if !graph.is_pure(node) || outputs == 0 {
            return None;
        }
        // Stand-ins have no values, so one that is known follows from constants and shapes.
        if let Some(value) = graph.facts(node.output(0)).value.clone().filter(|_| outputs == 1) {
            return Some(vec![graph.add_constant(node, "value", value).ok()?]);
        }
        if is_varying {
            self.mark_varying(node);
        } else {
            self.has_invariant_work |= graph.op_name(node) != "Const";
        }
        Some((0..outputs).map(|index| node.output(index)).collect())
    }

    /// What a read gives, if nothing writes the variable while this plan is in use.
    fn frozen(&self, graph: &mut Rewriter, read: &NodeSpec) -> Option<Port> {
        let handle = Some(read.inputs[0]).filter(|handle| !self.is_varying(handle.node))?;
        let slot = self.arguments.iter().position(|&argument| argument == handle)?;
        let value = graph.node(self.node).op.attrs().get::<&TensorAttr>(&frozen_attr(slot)).ok()?;
        let value = value
            .tensor()
            .ok()
            .filter(|value| read.op.attrs().get("dtype") == Ok(value.dtype()))?;
        graph.add_constant(self.node, "weights", value.clone()).ok()
    }

    fn item(&mut self, graph: &mut Rewriter, read: &NodeSpec) -> Option<Port> {
        let list = graph.producer(read.inputs[0], &["TensorListFromTensor"]);
        let list = list.filter(|&list| !self.is_varying(list))?;
        let (rows, hint) = (graph.input(list, 0), graph.input(list, 1));
        let row = dims(graph, rows)?.get(1..)?.to_vec();
        if !admits(graph, hint, &row)
            || graph.shape(read.inputs[1]).rank() != Some(0)
            || graph.dtype(rows)? != read.op.output_types()[0].dtype
        {
            return None;
        }
        let item = self.stand_in(graph, rows, Some(row.into_iter().map(Some).collect()))?;
        self.items.insert(item, Item { rows, index: read.inputs[1] });
        Some(item)
    }
}

/// One of a loop's two functions, without calls.
fn function(graph: &Rewriter, node: NodeId, attr: &str) -> Option<Subgraph> {
    let (op, registry) = (&graph.node(node).op, &graph.machine().registry);
    let FunctionRef { name, attrs } = op.attrs().get::<&FunctionRef>(attr).ok()?;
    let function = find(graph.library(), name).ok()?;
    let signature = signature(function, attrs).ok()?;
    let results =
        if attr == "body" { op.output_types() } else { signature.output_types().get(..1)? };
    check_call(op.input_types(), results, &signature).ok()?;
    let body = instantiate(registry, graph.library(), function, &signature).ok()?;
    Inline::new(registry.clone()).run(body).ok()
}

fn behind_identities(function: &Subgraph, mut port: Port) -> Port {
    while matches!(function.graph[port.node].op.name(), "Identity" | "IdentityN") {
        port = function.graph[port.node].inputs[port.index];
    }
    port
}

/// The value of a constant int32 scalar.
pub(super) fn int(graph: &Rewriter, port: Port) -> Option<i64> {
    let value = graph.facts(port).value.as_ref()?;
    (value.rank() == 0 && value.dtype() == DType::I32).then(|| value.to_int().ok())?
}

/// Whether a list op's `element_shape` is known to allow `shape`.
pub(super) fn admits(graph: &Rewriter, hint: Port, shape: &[usize]) -> bool {
    match (graph.shape(hint).rank(), ints(graph, hint)) {
        (Some(0), Some(sizes)) => sizes == [-1],
        (Some(1), Some(sizes)) => {
            PartialShape::from_signed(&sizes).is_ok_and(|hint| hint.admits(shape))
        }
        _ => false,
    }
}
