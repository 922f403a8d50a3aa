//! From `NodeDef`s to nodes: the part that importing a graph and instantiating a function share.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use runnel_core::{
    Attrs, BoundOp, Definition, Facts, Graph, Library, NodeId, NodeSpec, Port, Registry, Result,
    ensure, error, invalid,
};
use runnel_proto::NodeDef;

/// Every op of TensorFlow 2.22. Those that the registry lacks may be in a graph, but not run.
static TENSORFLOW_OPS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("tensorflow_ops.txt").split_whitespace().collect());

/// A few bytes can ask for a long list of outputs, and each output costs memory.
const MAX_OUTPUTS: usize = 1 << 21;

/// What differs between the nodes of a `GraphDef` and those of a `FunctionDef`.
pub(crate) trait Dialect {
    fn attrs(&self, def: &NodeDef) -> Result<Attrs>;

    /// The node behind a name that is not among the `NodeDef`s.
    fn external(&self, name: &str) -> Option<NodeId>;

    /// The tensors that an input's text stands for. Their node is in the graph already.
    fn ports(&self, graph: &Graph, input: &str) -> Result<Vec<Port>>;

    fn facts(&self, graph: &Graph, spec: &NodeSpec) -> Result<Arc<[Facts]>>;
}

/// Adds `defs`, which may be in any order, to `graph`.
pub(crate) fn add_nodes(
    graph: &mut Graph,
    registry: &Registry,
    defs: &[NodeDef],
    dialect: &dyn Dialect,
) -> Result<()> {
    let defs = Defs::new(defs)?;
    let (mut back_edges, mut outputs) = (Vec::new(), 0);
    for def in defs.in_order(dialect)? {
        let mut spec = spec(graph, registry, &defs, def, dialect)
            .map_err(|error| error.context(format_args!("node '{}' ({})", def.name, def.op)))?;
        outputs += spec.op.output_types().len();
        if outputs > MAX_OUTPUTS {
            return Err(error!(ResourceExhausted, "the nodes have over {MAX_OUTPUTS} outputs"));
        }
        let id = NodeId(graph.nodes().len());
        for (slot, input) in def.input.iter().enumerate() {
            if defs.is_back_edge(def, input) {
                // A stand-in of the right type, until the node that closes the loop exists.
                let stand_in = spec.inputs.first().filter(|_| slot <= spec.inputs.len());
                spec.inputs.insert(slot, *stand_in.ok_or_else(|| cycle_through(def))?);
                back_edges.push((id, slot, input));
            }
        }
        let facts = dialect.facts(graph, &spec)?;
        graph.add_inferred(spec, facts)?;
    }
    for (node, slot, input) in back_edges {
        let ports = dialect.ports(graph, input)?;
        graph.close_loop(
            node,
            slot,
            *ports.first().ok_or_else(|| invalid!("'{input}' is empty"))?,
        )?;
    }
    Ok(())
}

/// The node for `def`, without its back edges.
fn spec(
    graph: &Graph,
    registry: &Registry,
    defs: &Defs,
    def: &NodeDef,
    dialect: &dyn Dialect,
) -> Result<NodeSpec> {
    let op = bind(registry, &graph.library, &def.op, dialect.attrs(def)?)?;
    let mut spec = NodeSpec::new(&def.name, Arc::new(op), vec![]);
    spec.device.clone_from(&def.device);
    spec.unknown_fields = runnel_proto::unknown_fields(def).clone();
    for input in def.input.iter().filter(|input| !defs.is_back_edge(def, input)) {
        if input.starts_with('^') {
            let name = producer_name(input);
            let own = graph.find(name).map(|node| node.id());
            spec.controls.extend(own.or_else(|| dialect.external(name)));
        } else {
            ensure!(spec.controls.is_empty(), "input '{input}' comes after a control input");
            spec.inputs.extend(dialect.ports(graph, input)?);
        }
    }
    Ok(spec)
}

pub fn bind(registry: &Registry, library: &Library, op: &str, attrs: Attrs) -> Result<BoundOp> {
    ensure!(!op.is_empty(), "the node names no op");
    if registry.contains(op) {
        registry.bind(op, attrs)
    } else if let Some(function) = library.get(op) {
        BoundOp::new(Definition::Function, function.schema.clone(), attrs)
    } else if TENSORFLOW_OPS.contains(op) {
        Ok(BoundOp::missing(op, attrs))
    } else {
        Err(error!(NotFound, "'{op}' is neither a TensorFlow op nor a function of this graph"))
    }
}

/// The node named in `node`, `node:1`, `node:output:1` or `^node`.
fn producer_name(input: &str) -> &str {
    let input = input.strip_prefix('^').unwrap_or(input);
    input.split_once(':').map_or(input, |(name, _)| name)
}

fn cycle_through(def: &NodeDef) -> runnel_core::Error {
    invalid!("node '{}' ({}) is in a cycle, or depends on one", def.name, def.op)
}

struct Defs<'a> {
    all: &'a [NodeDef],
    by_name: HashMap<&'a str, usize>,
}

impl<'a> Defs<'a> {
    fn new(all: &'a [NodeDef]) -> Result<Self> {
        let mut by_name = HashMap::with_capacity(all.len());
        for (index, def) in all.iter().enumerate() {
            let earlier = by_name.insert(def.name.as_str(), index);
            ensure!(earlier.is_none(), "two nodes are named '{}'", def.name);
        }
        Ok(Self { all, by_name })
    }

    /// Whether `input` closes a TensorFlow 1 loop: the only cycle that a graph may have.
    fn is_back_edge(&self, def: &NodeDef, input: &str) -> bool {
        let producer =
            || self.by_name.get(producer_name(input)).map(|&at| self.all[at].op.as_str());
        matches!(def.op.as_str(), "Merge" | "RefMerge")
            && !input.starts_with('^')
            && matches!(producer(), Some("NextIteration" | "RefNextIteration"))
    }

    /// Each node after its inputs, and otherwise in the author's order.
    fn in_order(&self, dialect: &dyn Dialect) -> Result<Vec<&'a NodeDef>> {
        let mut waiting = vec![0_usize; self.all.len()];
        let mut consumers = vec![Vec::new(); self.all.len()];
        for (index, def) in self.all.iter().enumerate() {
            for input in def.input.iter().filter(|input| !self.is_back_edge(def, input)) {
                let name = producer_name(input);
                if let Some(&producer) = self.by_name.get(name) {
                    waiting[index] += 1;
                    consumers[producer].push(index);
                } else if dialect.external(name).is_none() {
                    return Err(invalid!(
                        "node '{}' ({}): unknown input '{input}'",
                        def.name,
                        def.op
                    ));
                }
            }
        }

        let mut ready: BinaryHeap<_> =
            (0..waiting.len()).filter(|&index| waiting[index] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(self.all.len());
        while let Some(Reverse(index)) = ready.pop() {
            order.push(&self.all[index]);
            for &consumer in &consumers[index] {
                waiting[consumer] -= 1;
                if waiting[consumer] == 0 {
                    ready.push(Reverse(consumer));
                }
            }
        }
        match waiting.iter().position(|&count| count > 0) {
            Some(stuck) => Err(cycle_through(&self.all[stuck])),
            None => Ok(order),
        }
    }
}
