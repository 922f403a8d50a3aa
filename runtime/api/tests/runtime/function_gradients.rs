//! What functions do besides arithmetic, as graphs and tapes differentiate them.

use runnel::eager::{Context, Gradient, Handle, Tape};
use runnel::internal::exec::gradient::add_gradients;
use runnel::{Code, Graph, Result, Session, SessionOptions, Tensor, internal};

use crate::{assert_fails, fetch, floats, import, int, session};

/// Returns the name of the gradient.
fn differentiate(graph: &Graph, y: &str, x: &str) -> Result<String> {
    let mut graph = internal::write(graph);
    let (y, x) = (graph.find_port(y)?, graph.find_port(x)?);
    let gradients = add_gradients(&mut graph, &*internal::registry()?, None, &[(y, None)], &[x])?;
    Ok(graph.port_name(gradients[0].unwrap()))
}

/// Calls one of the graph's functions eagerly, and gives the gradient of its first argument.
fn on_tape(
    session: &Session,
    function: &str,
    arguments: &[&Tensor],
) -> Result<(Context, Gradient)> {
    let context = Context::new(&SessionOptions::new().threads(1))?;
    context.add_functions(session.graph())?;
    let arguments = Vec::from_iter(arguments.iter().map(|&it| Handle::from(it.clone())));
    let tape = Tape::new(&context);
    tape.watch(&arguments[0])?;
    let y = context.op(function, &Vec::from_iter(&arguments))?;
    Ok((context, tape.gradients(&y, &[&arguments[0]])?.remove(0).unwrap()))
}

fn dense_on_tape(session: &Session, function: &str, arguments: &[&Tensor]) -> Result<Vec<f32>> {
    let (context, gradient) = on_tape(session, function, arguments)?;
    Ok(gradient.to_dense(&context)?.to_tensor()?.as_slice()?.to_vec())
}

const VARIABLE: &str = "
    v = VarHandleOp() dtype=float shape=<2>
    start = Const() dtype=float value=float<2>:2,3
    init = AssignVariableOp(v, start) dtype=float
    value = ReadVariableOp(v) dtype=float";

fn with_variable(text: &str) -> Result<(Session, Tensor)> {
    let session = session(&format!("{VARIABLE}{text}"));
    let handle = session.run_with_targets(&[], &["v"], &["init"])?.remove(0);
    Ok((session, handle))
}

#[test]
fn a_gradient_repeats_no_effect_and_draws_no_new_numbers() -> Result<()> {
    let (session, variable) = with_variable(
        "
        x = Const() dtype=float value=float<2>:1,1
        y = noisy(x, v)
        fn noisy(x: float, count: resource) -> (y: float)
          size = Shape(x) T=float
          noise = RandomUniform(size:output:0) T=int32 dtype=float
          bump = AssignAddVariableOp(count, x) dtype=float
          product = Mul(x, noise:output:0) T=float
          return y=product:z:0",
    )?;
    let gradient = differentiate(session.graph(), "y", "x")?;
    let results = session.run(&[], &["y", &gradient])?;
    assert_eq!(results[0].as_slice::<f32>()?, results[1].as_slice::<f32>()?);
    assert_eq!(fetch(&session, &[], "value")?, [3.0, 4.0]);
    dense_on_tape(&session, "noisy", &[&floats(&[1.0, 1.0]), &variable])?;
    assert_eq!(fetch(&session, &[], "value")?, [4.0, 5.0]);
    Ok(())
}

#[test]
fn a_variable_is_reached_through_a_branch_in_a_loop() -> Result<()> {
    // The third iteration leaves the product alone, so it is the variable's square.
    let (session, variable) = with_variable(
        "
        y = StatefulPartitionedCall(v) Tin=[resource] Tout=[float] f=@power
        fn power(v: resource) -> (y: float)
          three = Const() dtype=int32 value=int32<>:3
          ones = Const() dtype=float value=float<2>:1,1
          loop = While(three:output:0, ones:output:0, v) T=[int32,float,resource] cond=@left body=@step
          return y=loop:output:1
        fn left(i: int32, x: float, v: resource) -> (go: int32)
          return go=i
        fn step(i: int32, x: float, v: resource) -> (next: int32, y: float, same: resource)
          one = Const() dtype=int32 value=int32<>:1
          less = Sub(i, one:output:0) T=int32
          pick = If(less:z:0, x, v) Tcond=int32 Tin=[float,resource] Tout=[float] then_branch=@scale else_branch=@keep
          return next=less:z:0 y=pick:output:0 same=v
        fn scale(x: float, v: resource) -> (y: float)
          read = ReadVariableOp(v) dtype=float
          product = Mul(x, read:value:0) T=float
          return y=product:z:0
        fn keep(x: float, v: resource) -> (y: float)
          return y=x",
    )?;
    assert_eq!(dense_on_tape(&session, "power", &[&variable])?, [4.0, 6.0]);
    assert_eq!(fetch(&session, &[], "y")?, [4.0, 9.0]);
    assert_eq!(fetch(&session, &[], &differentiate(session.graph(), "y", "v")?)?, [4.0, 6.0]);
    Ok(())
}

#[test]
fn a_lookup_in_a_function_stays_sparse_on_a_tape() -> Result<()> {
    let (session, variable) = with_variable(
        "
        one = Const() dtype=int32 value=int32<>:1
        y = embed(v, one)
        fn embed(table: resource, index: int32) -> (y: float)
          row = ResourceGather(table, index) dtype=float Tindices=int32
          return y=row:output:0",
    )?;
    let (indices, _) = on_tape(&session, "embed", &[&variable, &int(1)])?.1.rows().unwrap();
    assert_eq!(indices.to_tensor()?.as_slice::<i64>()?, [1]);
    assert_eq!(fetch(&session, &[], &differentiate(session.graph(), "y", "v")?)?, [0.0, 1.0]);
    Ok(())
}

#[test]
fn a_declared_gradient_comes_before_the_body() -> Result<()> {
    let session = session(
        "
        x = Const() dtype=float value=float<1>:5
        y = copy(x)
        fn copy(x: float) -> (y: float)
          return y=x
        fn odd(x: float, dy: float) -> (dx: float)
          sum = AddV2(x, dy) T=float
          return dx=sum:z:0",
    );
    internal::write(session.graph()).library.set_gradient("copy", "odd")?;
    assert_eq!(fetch(&session, &[], &differentiate(session.graph(), "y", "x")?)?, [6.0]);
    assert_eq!(dense_on_tape(&session, "copy", &[&floats(&[5.0])])?, [6.0]);
    Ok(())
}

#[test]
fn a_failure_leaves_the_graph_as_it_was() -> Result<()> {
    let graph = import(
        "
        x = Placeholder() dtype=float
        entered = Enter(x) T=float frame_name='loop'
        left = Exit(entered) T=float
        y = grow(left)
        fn grow(x: float) -> (y: float)
          exp = Exp(x) T=float
          return y=exp:y:0",
    )?;
    assert_fails(differentiate(&graph, "y", "x"), Code::NotFound, "op Exit has no gradient");
    let graph = internal::read(&graph);
    assert_eq!((graph.nodes().len(), graph.library.functions().len()), (4, 1));
    let call = &graph[graph.find_node("y")?].op;
    assert_eq!((call.name(), call.output_types().len()), ("grow", 1));
    Ok(())
}

#[test]
fn only_a_tape_follows_recursion() -> Result<()> {
    let session = session(
        "
        x = Const() dtype=float value=float<1>:2
        n = Const() dtype=int32 value=int32<>:2
        y = power(x, n)
        fn power(x: float, n: int32) -> (y: float)
          pick = StatelessIf(n, x, n) Tcond=int32 Tin=[float,int32] Tout=[float] then_branch=@more else_branch=@last
          return y=pick:output:0
        fn more(x: float, n: int32) -> (y: float)
          one = Const() dtype=int32 value=int32<>:1
          less = Sub(n, one:output:0) T=int32
          rest = power(x, less:z:0)
          product = Mul(x, rest:y:0) T=float
          return y=product:z:0
        fn last(x: float, n: int32) -> (y: float)
          return y=x",
    );
    let x = floats(&[2.0]);
    assert_eq!(dense_on_tape(&session, "power", &[&x, &int(2)])?, [12.0]);
    assert_fails(
        dense_on_tape(&session, "power", &[&x, &int(-1)]),
        Code::ResourceExhausted,
        "deep",
    );
    assert_fails(differentiate(session.graph(), "y", "x"), Code::InvalidArgument, "recursive");
    Ok(())
}
