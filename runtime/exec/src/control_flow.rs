//! The ops that steer a run. They have no kernels: a plan carries them out itself.

use runnel_core::{
    Attrs, Backward, BoundOp, Emit, Facts, Gradients, Graph, Op, PartialShape, Result,
    ShapeContext, Tensor, ensure,
};

pub const CONTROL_FLOW_OPS: &[Op] = &[
    IF,
    IF.renamed("If").stateful(),
    CASE,
    CASE.renamed("Case").stateful(),
    WHILE,
    WHILE.renamed("While").stateful(),
    SWITCH,
    SWITCH
        .renamed("RefSwitch")
        .inputs(&["data: Ref(T)", "pred: bool"])
        .outputs(&["output_false: Ref(T)", "output_true: Ref(T)"]),
    MERGE,
    MERGE
        .renamed("RefMerge")
        .inputs(&["inputs: Ref(N * T)"])
        .outputs(&["output: Ref(T)", "value_index: int32"]),
    ENTER,
    for_references(ENTER, "RefEnter"),
    EXIT,
    for_references(EXIT, "RefExit"),
    EXIT.renamed("NextIteration"),
    for_references(EXIT, "RefNextIteration"),
    LOOP_COND,
    Op::new("ControlTrigger"),
];

/// What an op does to the course of a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Control {
    Call,
    If,
    Case,
    While,
    Switch,
    Merge,
    Enter,
    Exit,
    NextIteration,
    LoopCond,
    Trigger,
}

impl Control {
    pub(crate) fn of(op: &BoundOp) -> Option<Self> {
        Some(match op.name() {
            "If" | "StatelessIf" => Self::If,
            "Case" | "StatelessCase" => Self::Case,
            "While" | "StatelessWhile" => Self::While,
            "Switch" | "RefSwitch" => Self::Switch,
            "Merge" | "RefMerge" => Self::Merge,
            "Enter" | "RefEnter" => Self::Enter,
            "Exit" | "RefExit" => Self::Exit,
            "NextIteration" | "RefNextIteration" => Self::NextIteration,
            "LoopCond" => Self::LoopCond,
            "ControlTrigger" => Self::Trigger,
            _ => return crate::function::callee(op).map(|_| Self::Call),
        })
    }
}

/// Whether `graph` has TensorFlow 1 control flow, under which a tensor may be dead: never made.
pub(crate) fn has_dead_tensors(graph: &Graph) -> bool {
    use Control::{Enter, Exit, NextIteration, Switch};
    let mut controls = graph.nodes().iter().filter_map(|node| Control::of(&node.op));
    controls.any(|control| matches!(control, Switch | Enter | Exit | NextIteration))
}

const IF: Op = Op::new("StatelessIf")
    .inputs(&["cond: Tcond", "input: Tin"])
    .outputs(&["output: Tout"])
    .attrs(&[
        "Tcond: type",
        "Tin: list(type) >= 0",
        "Tout: list(type) >= 0",
        "then_branch: func",
        "else_branch: func",
        "output_shapes: list(shape) = []",
    ])
    .shape(declared_shapes);

const CASE: Op =
    IF.renamed("StatelessCase").inputs(&["branch_index: int32", "input: Tin"]).attrs(&[
        "Tin: list(type) >= 0",
        "Tout: list(type) >= 0",
        "branches: list(func) >= 1",
        "output_shapes: list(shape) = []",
    ]);

const WHILE: Op = Op::new("StatelessWhile")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&[
        "T: list(type) >= 0",
        "cond: func",
        "body: func",
        "output_shapes: list(shape) = []",
        "parallel_iterations: int = 10",
    ])
    .shape(|cx| {
        (0..cx.input_count()).try_for_each(|index| cx.set_output(index, cx.input(index)))?;
        declared_shapes(cx)
    });

fn declared_shapes(cx: &mut ShapeContext) -> Result<()> {
    let (shapes, count) = (cx.attr::<&[PartialShape]>("output_shapes")?, cx.output_count());
    ensure!(
        shapes.is_empty() || shapes.len() == count,
        "output_shapes has {} shapes for {count} outputs",
        shapes.len()
    );
    shapes.iter().enumerate().try_for_each(|(index, shape)| cx.set_output(index, shape))
}

/// Gives an output the shapes of the first input, but not its value, which may never arrive.
fn like_input(cx: &mut ShapeContext, output: usize) -> Result<()> {
    let facts = Facts { value: None, partial_value: None, ..cx.input_facts(0).clone() };
    cx.set_facts(output, facts)
}

const SWITCH: Op = Op::new("Switch")
    .inputs(&["data: T", "pred: bool"])
    .outputs(&["output_false: T", "output_true: T"])
    .attrs(&["T: type"])
    .shape(|cx| {
        cx.input(1).with_rank(0)?;
        like_input(cx, 0)?;
        like_input(cx, 1)
    })
    // Even where it is made of zeros, the gradient of the output that was not taken is dead.
    .gradient(|emit, call| Ok([Some(emit.op("Merge", call.upstream)?)].into()));

const MERGE: Op = Op::new("Merge")
    .inputs(&["inputs: N * T"])
    .outputs(&["output: T", "value_index: int32"])
    .attrs(&["T: type", "N: int >= 1"])
    .shape(|cx| {
        let common = |a: PartialShape, b: &PartialShape| match (a.dims(), b.dims()) {
            (Some(a), Some(b)) if a.len() == b.len() => {
                a.iter().zip(b).map(|(a, b)| a.filter(|_| a == b)).collect()
            }
            _ => PartialShape::UNKNOWN,
        };
        let others = (1..cx.input_count()).map(|index| cx.input(index));
        cx.set_output(0, others.fold(cx.input(0).clone(), common))?;
        cx.set_output(1, PartialShape::scalar())
    })
    .gradient(merge_gradient);

/// The gradient goes to the input that arrived, and those of the others are dead.
fn merge_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let if_taken = |index| {
        let index = emit.constant(Tensor::scalar(index as i32)?)?;
        let was_taken = emit.op("Equal", &[call.output(1), index])?;
        Ok(Some(emit.apply("Switch", &[call.upstream(0), was_taken], Attrs::default())?[1]))
    };
    (0..call.inputs.len()).map(if_taken).collect()
}

const EXIT: Op = Op::new("Exit")
    .inputs(&["data: T"])
    .outputs(&["output: T"])
    .attrs(&["T: type"])
    .shape(|cx| like_input(cx, 0));

const ENTER: Op = EXIT
    .renamed("Enter")
    .attrs(&[
        "T: type",
        "frame_name: string",
        "is_constant: bool = false",
        "parallel_iterations: int = 10",
    ])
    .shape(|cx| {
        like_input(cx, 0)?;
        // A loop variable may change its shape from one iteration to the next.
        if cx.attr("is_constant")? { Ok(()) } else { cx.set_output(0, PartialShape::UNKNOWN) }
    });

const LOOP_COND: Op = Op::new("LoopCond")
    .inputs(&["input: bool"])
    .outputs(&["output: bool"])
    .shape(|cx| cx.set_output(0, cx.input(0).with_rank(0)?));

const fn for_references(op: Op, name: &'static str) -> Op {
    op.renamed(name).inputs(&["data: Ref(T)"]).outputs(&["output: Ref(T)"])
}
