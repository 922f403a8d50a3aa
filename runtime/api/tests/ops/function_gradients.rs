//! Gradients through calls, conditionals and loops.

use runnel::internal::core::DType::{F64, I32};
use runnel::internal::core::{
    AttrValue, Attrs, DType, Emit, FunctionRef, Graph, Result, Tensor, Value,
};
use runnel::internal::exec::building::FunctionParts;
use runnel::internal::proto::FunctionDef;
use runnel::internal::{self, GraphEmitter};

use crate::finite_differences::{Compute, Input, Subject, int, x};

pub fn function(name: &str, parameters: &[DType], compute: Compute) -> FunctionDef {
    let (mut graph, registry) = (Graph::default(), internal::registry().unwrap());
    let mut emit = GraphEmitter::new(&mut graph, &registry);
    let parameter = |&dtype: &DType| emit.op_with("Placeholder", &[], &[("dtype", dtype.into())]);
    let inputs: Vec<_> = parameters.iter().map(parameter).collect::<Result<_>>().unwrap();
    let outputs = compute(&mut emit, &inputs).unwrap();
    let parts = FunctionParts {
        name,
        description: "",
        append_hash: false,
        body: None,
        inputs: inputs.into_iter().map(|value| emit.port(value)).collect(),
        outputs: outputs.into_iter().map(|value| (emit.port(value), None)).collect(),
        control_outputs: vec![],
    };
    parts.to_function_def(&graph).unwrap()
}

fn reference(name: &str) -> FunctionRef {
    FunctionRef { name: name.into(), ..FunctionRef::default() }
}

/// Applies an op whose attributes name `functions`, and which has `count` float64 outputs.
pub fn run(
    emit: &mut dyn Emit,
    op: &str,
    functions: &[(&str, &str)],
    inputs: &[Value],
    count: usize,
) -> Result<Vec<Value>> {
    let functions =
        functions.iter().map(|&(attr, name)| (attr, AttrValue::Function(reference(name))));
    let types = (!op.ends_with("While")).then(|| ("Tout", vec![F64; count].into()));
    emit.apply(op, inputs, functions.chain(types).collect())
}

fn library() -> Vec<FunctionDef> {
    vec![
        function("wave", &[F64, F64], &|emit, it| {
            let product = emit.op("Mul", it)?;
            Ok(vec![emit.op("Sin", &[product])?, it[0]])
        }),
        function("first_only", &[F64, F64], &|emit, it| {
            let grown = emit.op("Exp", &it[..1])?;
            Ok(vec![grown, emit.op("Square", &[grown])?])
        }),
        function("nested", &[F64, F64], &|emit, it| {
            let once = run(emit, "PartitionedCall", &[("f", "wave")], it, 2)?;
            run(emit, "PartitionedCall", &[("f", "wave")], &once, 2)
        }),
        function("positive", &[I32, F64, F64, F64], &|emit, it| {
            let zero = emit.constant(Tensor::scalar(0)?)?;
            Ok(vec![emit.op("Greater", &[it[0], zero])?])
        }),
        // The second variable depends on the last only from the second iteration on.
        function("step", &[I32, F64, F64, F64], &|emit, it| {
            let one = emit.constant(Tensor::scalar(1)?)?;
            let inputs = [emit.op("Greater", &[it[0], one])?, it[2], it[3]];
            let branches = [("then_branch", "wave"), ("else_branch", "first_only")];
            let next = run(emit, "StatelessIf", &branches, &inputs, 2)?[0];
            Ok(vec![emit.op("Sub", &[it[0], one])?, emit.op("Mul", &it[1..3])?, next, it[3]])
        }),
    ]
}

#[track_caller]
fn check(name: &str, inputs: &[Input], compute: Compute) {
    Subject { library: &library(), inputs, compute }.check(name, 2);
}

#[test]
fn calls() {
    for op in ["PartitionedCall", "StatefulPartitionedCall"] {
        for name in ["wave", "first_only", "nested"] {
            check(name, &[x(&[2]), x(&[])], &|emit, it| run(emit, op, &[("f", name)], it, 2));
        }
    }
}

#[test]
fn conditionals() {
    let branches = [("then_branch", "nested"), ("else_branch", "first_only")];
    for condition in [0, 1] {
        check("If", &[int(condition), x(&[2]), x(&[])], &|emit, it| {
            run(emit, "If", &branches, it, 2)
        });
    }
    for index in [0, 1, 7] {
        check("Case", &[int(index), x(&[2]), x(&[2])], &|emit, it| {
            let branches =
                AttrValue::Functions(["wave", "first_only", "nested"].map(reference).into());
            let attrs = Attrs::from_iter([("branches", branches), ("Tout", vec![F64; 2].into())]);
            emit.apply("StatelessCase", it, attrs)
        });
    }
}

#[test]
fn loops() {
    let functions = [("cond", "positive"), ("body", "step")];
    let start = || Input::Fixed(Tensor::vector(&[0.5, -2.0]).unwrap());
    for inputs in [
        [int(0), x(&[2]), x(&[2]), x(&[])],
        [int(3), x(&[2]), x(&[2]), x(&[])],
        [int(3), start(), start(), x(&[])],
    ] {
        check("While", &inputs, &|emit, it| run(emit, "While", &functions, it, 0));
    }
}

#[test]
fn switch_and_merge() {
    for condition in [false, true] {
        let inputs = [x(&[2]), Input::Fixed(Tensor::scalar(condition).unwrap())];
        let compute: Compute = &|emit, it| {
            let sides = emit.apply("Switch", it, Attrs::default())?;
            let results = [emit.op("Sin", &sides[..1])?, emit.op("Mul", &[sides[1], sides[1]])?];
            Ok(vec![emit.op("Merge", &results)?])
        };
        Subject { library: &[], inputs: &inputs, compute }.check_graph("Switch and Merge");
    }
}
