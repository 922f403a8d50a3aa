//! Reductions across the devices of one session or eager context.
//!
//! Each member hands its tensor in at a [`meeting`], and waits there for the rest. One run's nodes
//! go one after another, so [`Interleave`] splits them into a start and a finish, and puts off the
//! finishes. Members in other runs, or eager ones, arrive on their own threads.

mod interleave;
mod meeting;
mod merge;
mod reduction;

use std::sync::Arc;
use std::time::Duration;

use interleave::Interleave;
pub(crate) use meeting::cancel_all;
use meeting::{Call, Meetings, Ticket};
use merge::{MergeReductions, PACK, UNPACK};
use reduction::Reduction;
use runnel_core::{
    Graph, KernelContext, NodeSpec, Op, PartialShape, Pass, Registry, Result, ShapeContext, Tensor,
    TensorAttr, ensure,
};
use runnel_proto::ConfigProto;

pub const COLLECTIVE_OPS: &[Op] = &[REDUCE, REDUCE_V2, START, START_V2, FINISH, PACK, UNPACK];

/// The specializers that must follow all others.
pub(crate) fn collective_passes(
    registry: &Arc<Registry>,
    config: &ConfigProto,
    may_merge: bool,
) -> Vec<Box<dyn Pass>> {
    const ON: i32 = 1;
    let rewrites = &config.graph_options.rewrite_options;
    let mut passes: Vec<Box<dyn Pass>> = vec![];
    if rewrites.scoped_allocator_optimization == ON && may_merge {
        let mut ops = rewrites.scoped_allocator_opts.enable_op.clone();
        if ops.is_empty() {
            ops.push(REDUCE.name().into());
        }
        passes.push(Box::new(MergeReductions { registry: registry.clone(), ops }));
    }
    passes.push(Box::new(Interleave(registry.clone())));
    passes
}

const REDUCTIONS: [&str; 2] = [REDUCE.name(), REDUCE_V2.name()];
const TYPES: &str = "T: {bfloat16, float, half, double, int32, int64}";
const MERGE_OP: &str = "merge_op: {'Min', 'Max', 'Mul', 'Add'}";
const FINAL_OP: &str = "final_op: {'Id', 'Div'}";
const KEYS: [&str; 3] = ["group_size", "group_key", "instance_key"];

const REDUCE: Op = Op::new("CollectiveReduce")
    .inputs(&["input: T"])
    .outputs(&["data: T"])
    .attrs(&[
        TYPES,
        "group_size: int",
        "group_key: int",
        "instance_key: int",
        MERGE_OP,
        FINAL_OP,
        "subdiv_offsets: list(int)",
        "wait_for: list(int) = []",
        "communication_hint: string = 'auto'",
        "timeout_seconds: float = 0",
    ])
    .stateful()
    .shape(|cx| cx.set_output(0, cx.input(0)))
    .cpu(|cx| {
        let result = start(cx)?.finish()?;
        cx.set_output(0, result)
    });

const REDUCE_V2: Op = REDUCE
    .renamed("CollectiveReduceV2")
    .inputs(&[
        "input: T",
        "group_size: int32",
        "group_key: int32",
        "instance_key: int32",
        "ordering_token: Nordering_token * resource",
    ])
    .attrs(&[
        TYPES,
        MERGE_OP,
        FINAL_OP,
        "communication_hint: string = 'auto'",
        "timeout_seconds: float = 0",
        "is_stateless: bool = false",
        "Nordering_token: int >= 0 = 0",
        "max_subdivs_per_device: int = -1",
    ]);

const START: Op = first_half(REDUCE, "_RunnelStartReduce");
const START_V2: Op = first_half(REDUCE_V2, "_RunnelStartReduceV2");

const fn first_half(whole: Op, name: &'static str) -> Op {
    fn scalar(cx: &mut ShapeContext) -> Result<()> {
        cx.set_output(0, PartialShape::scalar())
    }
    whole.renamed(name).outputs(&["ticket: resource"]).shape(scalar).cpu(|cx| {
        let ticket = Tensor::resource(Arc::new(start(cx)?));
        cx.set_output(0, ticket)
    })
}

const FINISH: Op = Op::new("_RunnelFinishReduce")
    .inputs(&["ticket: resource"])
    .outputs(&["data: T"])
    .attrs(&[TYPES])
    .stateful()
    .cpu(|cx| cx.set_output(0, cx.input(0).to_resource::<Ticket>()?.finish()?));

fn start(cx: &mut KernelContext) -> Result<Ticket> {
    let key = |index: usize| match cx.inputs().get(index + 1) {
        Some(input) => input.dims::<0>(KEYS[index]).and_then(|_| input.to_int()),
        None => cx.attr(KEYS[index]),
    };
    let (group_size, group_key, instance_key) = (key(0)?, key(1)?, key(2)?);
    ensure!(group_size > 0, "group_size must be positive, not {group_size}");
    let timeout = Duration::try_from_secs_f32(cx.attr("timeout_seconds")?).ok();
    let call = Call {
        group_size: group_size as usize,
        group_key,
        instance_key,
        reduction: Reduction::of(cx.attrs())?,
        timeout: timeout.filter(|timeout| !timeout.is_zero()),
    };
    Meetings::of(cx.environment())?.join(call, cx.device().name(), cx.take_input(0))
}

fn is_reduction(node: &NodeSpec) -> bool {
    REDUCTIONS.contains(&node.op.name())
}

/// The values of [`KEYS`], if the node is a reduction and they are known before the run.
fn known_keys(graph: &Graph, node: &NodeSpec) -> Option<[i64; 3]> {
    if !is_reduction(node) {
        return None;
    }
    let key = |index: usize| match node.inputs.get(index + 1) {
        Some(port) => {
            let source = Some(&graph[port.node]).filter(|source| source.op.name() == "Const")?;
            source.op.attrs().get::<&TensorAttr>("value").ok()?.tensor().ok()?.to_int().ok()
        }
        None => node.op.attrs().get(KEYS[index]).ok(),
    };
    Some([key(0)?, key(1)?, key(2)?])
}
