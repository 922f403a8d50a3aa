//! The scoped allocator's rewrite: small reductions that could run at once share one buffer.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use runnel_core::{
    Attrs, Facts, Graph, KernelContext, Node, NodeId, NodeSpec, Op, Pass, Port, Registry, Result,
    Subgraph, Tensor, ensure,
};

use super::{TYPES, is_reduction, known_keys};
use crate::control_flow::Control;
use crate::passes::Mapping;

/// Past this many elements, the two copies cost more than a meeting does.
const MAX_SMALL_LEN: usize = 1 << 16;

pub(super) const PACK: Op = Op::new("_RunnelPack")
    .inputs(&["parts: N * T"])
    .outputs(&["buffer: T"])
    .attrs(&[TYPES, "N: int >= 1"])
    .cpu(pack);

pub(super) const UNPACK: Op = PACK
    .renamed("_RunnelUnpack")
    .inputs(&["buffer: T", "parts: N * T"])
    .outputs(&["results: N * T"])
    .cpu(unpack);

fn pack(cx: &mut KernelContext) -> Result<()> {
    let len = cx.inputs().iter().map(Tensor::len).sum();
    let mut buffer = Tensor::for_overwrite(cx.output_dtype(0), &[len])?;
    let mut rest = buffer.as_mut_bytes()?;
    for part in cx.inputs() {
        let bytes = part.as_bytes()?;
        let (head, tail) = rest.split_at_mut(bytes.len());
        head.copy_from_slice(bytes);
        rest = tail;
    }
    cx.set_output(0, buffer)
}

fn unpack(cx: &mut KernelContext) -> Result<()> {
    let buffer = cx.take_input(0);
    let len: usize = cx.inputs()[1..].iter().map(Tensor::len).sum();
    ensure!(buffer.len() == len, "{buffer:?} cannot fill {len} elements");
    let mut rest = buffer.as_bytes()?;
    for index in 0..cx.output_count() {
        let part = cx.take_input(index + 1);
        let (head, tail) = rest.split_at(part.as_bytes()?.len());
        cx.set_output(index, Tensor::from_bytes(part.dtype(), part.shape(), head)?)?;
        rest = tail;
    }
    Ok(())
}

pub(super) struct MergeReductions {
    pub(super) registry: Arc<Registry>,
    /// The names of the ops to merge.
    pub(super) ops: Vec<String>,
}

/// What reductions must have in common to be merged.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness<'a> {
    group: [i64; 2],
    op: [&'a str; 4],
    /// Each member's device, and how many reductions in a row it waits for.
    members: Vec<(&'a str, usize)>,
}

impl Pass for MergeReductions {
    fn run(&self, subgraph: Subgraph) -> Result<Subgraph> {
        let Subgraph { graph: old, feeds, fetches, targets } = &subgraph;
        let depths = depths(old);
        let batches = self.batches(old, &depths);
        if batches.is_empty() {
            return Ok(subgraph);
        }
        let batch_of: HashMap<_, _> =
            batches.iter().flat_map(|batch| batch.iter().map(move |&id| (id, batch))).collect();
        // In this order, a batch comes after the inputs of all its reductions.
        let mut order = Vec::from_iter(old.nodes());
        order.sort_by_key(|node| (depths[node.id().0].unwrap_or(usize::MAX), is_reduction(node)));

        let (mut graph, mut mapping) =
            (Graph::with_library(old.library.clone()), Mapping::default());
        let mut results: HashMap<NodeId, Port> = HashMap::new();
        for node in order {
            let mut spec = mapping.spec(node);
            if let Some(batch) = batch_of.get(&node.id()) {
                if !results.contains_key(&node.id()) {
                    let specs = Vec::from_iter(batch.iter().map(|&id| mapping.spec(&old[id])));
                    let unpack = self.add_merged(&mut graph, &specs)?;
                    results.extend(batch.iter().zip(0..).map(|(&id, at)| (id, unpack.output(at))));
                }
                let attrs = Attrs::from_iter([("T", spec.op.input_types()[0].dtype.into())]);
                spec.op = Arc::new(self.registry.bind("Identity", attrs)?);
                spec.inputs = vec![results[&node.id()]];
            }
            mapping.add_inferred(&mut graph, node, spec, node.facts().clone())?;
        }
        mapping.finish(graph, feeds, fetches, targets)
    }
}

impl MergeReductions {
    /// The sets of reductions that become one, each on one device and in the order of its keys.
    /// All members must agree on them, so only groups that lie wholly in this graph are merged.
    fn batches(&self, graph: &Graph, depths: &[Option<usize>]) -> Vec<Vec<NodeId>> {
        let mut instances: BTreeMap<[i64; 3], Vec<&Node>> = BTreeMap::new();
        for node in graph.nodes().iter().filter(|it| self.ops.iter().any(|op| op == it.op.name())) {
            if let Some(keys) = known_keys(graph, node) {
                instances.entry(keys).or_default().push(node);
            }
        }
        let facts = infer(graph);
        let mut alike: BTreeMap<Likeness, Vec<Vec<&Node>>> = BTreeMap::new();
        for ([size, group_key, _], mut members) in instances {
            members.sort_by_key(|&node| &node.device);
            if let Some(likeness) = likeness(&facts, depths, [size, group_key], &members) {
                alike.entry(likeness).or_default().push(members);
            }
        }
        let mergeable = alike.values().filter(|instances| instances.len() > 1);
        let on_each_device = mergeable.flat_map(|instances| {
            (0..instances[0].len()).map(|at| instances.iter().map(|it| it[at].id()).collect())
        });
        on_each_device.collect()
    }

    /// Adds one reduction for `batch`, under the keys of its first, and returns the node that has
    /// the results.
    fn add_merged(&self, graph: &mut Graph, batch: &[NodeSpec]) -> Result<NodeId> {
        let first = &batch[0];
        let dtype = first.op.input_types()[0].dtype;
        let attrs = Attrs::from_iter([("T", dtype.into()), ("N", (batch.len() as i64).into())]);
        let bind = |op: Op| self.registry.bind(op.name(), attrs.clone()).map(Arc::new);
        let mut add = |label: &str, op, inputs, controls| {
            let name = graph.unique_name(format!("scoped_allocator/{}/{label}", first.name));
            graph.add(NodeSpec { name, op, inputs, controls, ..first.clone() })
        };
        let parts = Vec::from_iter(batch.iter().map(|spec| spec.inputs[0]));
        let controls = batch.iter().flat_map(|spec| spec.controls.iter().copied()).collect();
        let packed = add("pack", bind(PACK)?, parts.clone(), controls)?.output(0);
        let inputs = [&[packed], &first.inputs[1..]].concat();
        let reduced = add("reduce", first.op.clone(), inputs, vec![])?.output(0);
        add("unpack", bind(UNPACK)?, [vec![reduced], parts].concat(), vec![])
    }
}

/// `None` unless `members` are a whole group, with small tensors, and agree with each other.
fn likeness<'a>(
    facts: &[Arc<[Facts]>],
    depths: &[Option<usize>],
    group: [i64; 2],
    members: &[&'a Node],
) -> Option<Likeness<'a>> {
    let describe = |node: &'a Node| {
        let (op, input) = (&node.op, node.inputs[0]);
        let shape = facts[input.node.0].get(input.index)?.shape.to_shape()?;
        let (merge_op, final_op) =
            (op.attrs().get("merge_op").ok()?, op.attrs().get("final_op").ok()?);
        Some(([op.name(), op.input_types()[0].dtype.name(), merge_op, final_op], shape))
    };
    let first = describe(members[0]).filter(|(_, shape)| shape.element_count() <= MAX_SMALL_LEN)?;
    let is_whole = members.len() as i64 == group[0]
        && members.windows(2).all(|pair| pair[0].device != pair[1].device)
        && members.iter().all(|node| describe(node).as_ref() == Some(&first));
    let members = members.iter().map(|node| Some((&*node.device, depths[node.id().0]?)));
    is_whole.then_some(Likeness { group, op: first.0, members: members.collect::<Option<_>>()? })
}

/// The facts of each node. A specializer may be given a graph in which only the feeds have any.
fn infer(graph: &Graph) -> Vec<Arc<[Facts]>> {
    let (mut all, unknown) = (Vec::<Arc<[Facts]>>::new(), Facts::default());
    for node in graph.nodes() {
        let of = |port: &Port| all.get(port.node.0).and_then(|it| it.get(port.index));
        let inputs = Vec::from_iter(node.inputs.iter().map(|port| of(port).unwrap_or(&unknown)));
        let inferred = || Facts::infer(&node.op, &inputs).unwrap_or_default().into();
        let facts = if node.facts().is_empty() { inferred() } else { node.facts().clone() };
        all.push(facts);
    }
    all
}

/// For each node, the most reductions on a path to it. `None` past TensorFlow 1 control flow, where
/// two nodes need not run together, and past a call, which may hold reductions.
fn depths(graph: &Graph) -> Vec<Option<usize>> {
    let mut depths: Vec<Option<usize>> = Vec::with_capacity(graph.nodes().len());
    for node in graph.nodes() {
        let after =
            |id: NodeId| Some((*depths.get(id.0)?)? + usize::from(is_reduction(&graph[id])));
        let depth = node.predecessors().try_fold(0, |depth, id| Some(after(id)?.max(depth)));
        depths.push(depth.filter(|_| Control::of(&node.op).is_none()));
    }
    depths
}
