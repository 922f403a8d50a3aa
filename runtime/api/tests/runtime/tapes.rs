//! Tapes, through the public API. The tests of each op's gradient are in `ops`.

use std::thread;

use runnel::eager::{Attr, Context, Gradient, Handle, Tape};
use runnel::{Code, DType, Result, SessionOptions, Tensor};

use crate::{assert_fails, floats, int};

fn context() -> Context {
    Context::new(&SessionOptions::new().threads(1)).unwrap()
}

fn watching(tape: Tape, values: &[f32]) -> (Tape, Handle) {
    let x = floats(values).into();
    tape.watch(&x).unwrap();
    (tape, x)
}

fn values(handle: &Handle) -> Result<Vec<f32>> {
    Ok(handle.to_tensor()?.as_slice()?.to_vec())
}

fn gradient(tape: &Tape, y: &Handle, x: &Handle) -> Result<Option<Gradient>> {
    Ok(tape.gradients(y, &[x])?.remove(0))
}

fn dense(cx: &Context, tape: &Tape, y: &Handle, x: &Handle) -> Result<Option<Vec<f32>>> {
    gradient(tape, y, x)?.map(|gradient| values(&gradient.to_dense(cx)?)).transpose()
}

#[test]
fn only_a_persistent_tape_answers_twice() -> Result<()> {
    let cx = context();
    let (once, x) = watching(Tape::new(&cx), &[3.0]);
    let again = Tape::persistent(&cx);
    again.watch(&x)?;
    let y = cx.op("Square", &[&x])?;
    let z = cx.op("Mul", &[&y, &x])?;
    assert_eq!(dense(&cx, &once, &z, &x)?, Some(vec![27.0]));
    assert_fails(gradient(&once, &z, &x), Code::FailedPrecondition, "persistent");
    assert_eq!(dense(&cx, &again, &z, &y)?, Some(vec![3.0]));
    assert_eq!(dense(&cx, &again, &y, &x)?, Some(vec![6.0]));
    Ok(())
}

#[test]
fn what_is_unconnected_has_no_gradient() -> Result<()> {
    let cx = context();
    let (tape, x) = watching(Tape::persistent(&cx), &[3.0]);
    let unwatched = floats(&[2.0]).into();
    let y = cx.op("Mul", &[&x, &unwatched])?;
    assert_eq!(dense(&cx, &tape, &y, &unwatched)?, None);
    assert_eq!(dense(&cx, &tape, &cx.op("StopGradient", &[&y])?, &x)?, None);
    assert_eq!(dense(&cx, &tape, &cx.op("Shape", &[&y])?, &x)?, None);
    tape.set_recording(false);
    let unseen = cx.op("Neg", &[&y])?;
    tape.set_recording(true);
    assert_eq!(dense(&cx, &tape, &unseen, &x)?, None);
    assert_eq!(dense(&cx, &tape, &cx.op("Neg", &[&y])?, &x)?, Some(vec![-2.0]));
    Ok(())
}

#[test]
fn seeds_weigh_the_targets_and_must_fit_them() -> Result<()> {
    let cx = context();
    let (tape, x) = watching(Tape::new(&cx), &[1.0, 2.0]);
    let (y, seed) = (cx.op("Square", &[&x])?, floats(&[10.0, 100.0]).into());
    let misfit = tape.seeded_gradients(&[(&y, Some(&floats(&[1.0]).into()))], &[&x]);
    assert_fails(misfit, Code::InvalidArgument, "target 0: its gradient must be float[2]");
    let sum = tape.seeded_gradients(&[(&y, Some(&seed)), (&x, None)], &[&x])?.remove(0).unwrap();
    assert_eq!(values(&sum.to_dense(&cx)?)?, [21.0, 401.0]);
    assert_fails(tape.watch(&int(1).into()), Code::InvalidArgument, "int32");
    Ok(())
}

fn look_up(cx: &Context, table: &Handle, indices: &[i32]) -> Result<Handle> {
    let indices = Tensor::new(&[1, indices.len()], indices)?.into();
    Ok(cx
        .execute("ResourceGather", &[table, &indices], &[("dtype", Attr::Type(DType::F32))])?
        .remove(0))
}

#[test]
fn lookups_stay_sparse_until_they_meet_a_dense_gradient() -> Result<()> {
    let cx = context();
    let table = cx.variable(&Tensor::new(&[4, 1], &[1.0_f32, 2.0, 3.0, 4.0])?)?;
    let tape = Tape::persistent(&cx);
    tape.watch(&table)?;
    let (first, whole) = (look_up(&cx, &table, &[3, 3])?, cx.read(&table)?);
    let second =
        cx.op("GatherV2", &[&cx.op("Identity", &[&whole])?, &int(1).into(), &int(0).into()])?;
    let y = cx.op("Mul", &[&first, &second])?;

    let (indices, rows) = gradient(&tape, &y, &table)?.unwrap().rows().unwrap();
    assert_eq!(indices.to_tensor()?.as_slice::<i64>()?, [1, 3, 3]);
    assert_eq!((rows.to_tensor()?.shape(), values(&rows)?), (&[3, 1][..], vec![8.0, 2.0, 2.0]));
    assert_eq!(dense(&cx, &tape, &y, &table)?, Some(vec![0.0, 8.0, 0.0, 4.0]));

    let mixed = tape.seeded_gradients(&[(&y, None), (&whole, None)], &[&table])?.remove(0).unwrap();
    assert!(mixed.rows().is_none());
    assert_eq!(values(&mixed.to_dense(&cx)?)?, [1.0, 9.0, 1.0, 5.0]);

    cx.execute("ResourceScatterSub", &[&table, &indices, &rows], &[])?;
    assert_eq!(values(&cx.read(&table)?)?, [1.0, -6.0, 3.0, 0.0]);
    Ok(())
}

#[test]
fn a_lookup_in_batches_reaches_its_variable() -> Result<()> {
    let cx = context();
    let table = cx.variable(&Tensor::new(&[2, 3], &[0.0_f32; 6])?)?;
    let tape = Tape::new(&cx);
    tape.watch(&table)?;
    let indices = Tensor::new(&[2, 2], &[2, 2, 0, 1])?.into();
    let attrs = [("dtype", Attr::Type(DType::F32)), ("batch_dims", Attr::Int(1))];
    let y = cx.execute("ResourceGather", &[&table, &indices], &attrs)?.remove(0);
    assert_eq!(dense(&cx, &tape, &y, &table)?, Some(vec![0.0, 0.0, 2.0, 1.0, 1.0, 0.0]));
    Ok(())
}

#[test]
fn a_variable_is_one_through_all_its_handles_and_keeps_what_was_read() -> Result<()> {
    let cx = context();
    let variable = cx.variable(&floats(&[3.0]))?;
    let (tape, other) = (Tape::new(&cx), Handle::from(variable.to_tensor()?));
    tape.watch(&variable)?;
    let y = cx.op("Square", &[&cx.read(&other)?])?;
    cx.execute("AssignAddVariableOp", &[&variable, &floats(&[100.0]).into()], &[])?;
    assert_fails(gradient(&tape, &variable, &variable), Code::InvalidArgument, "ReadVariableOp");
    assert_eq!(dense(&cx, &tape, &y, &variable)?, Some(vec![6.0]));
    Ok(())
}

#[test]
fn a_custom_gradient_sees_the_forward_op() -> Result<()> {
    let cx = context();
    cx.set_gradient("LeakyRelu", |call| {
        assert_eq!((call.name, call.wanted), ("LeakyRelu", &[true][..]));
        assert_eq!((call.attr("alpha"), call.attr("beta")), (Some(Attr::Float(0.5)), None));
        let product = call.context.op("Mul", &[&call.inputs[0], &call.outputs[0]])?;
        Ok(vec![Some(call.context.op("Mul", &[&product, call.upstream[0].as_ref().unwrap()])?)])
    })?;
    cx.set_gradient("Exp", |_| Ok(vec![Some(int(0).into())]))?;
    assert_fails(cx.set_gradient("Nonsense", |_| Ok(vec![])), Code::NotFound, "Nonsense");

    let (tape, x) = watching(Tape::persistent(&cx), &[-4.0]);
    let y = cx.execute("LeakyRelu", &[&x], &[("alpha", Attr::Float(0.5))])?.remove(0);
    assert_eq!(dense(&cx, &tape, &cx.op("Neg", &[&y])?, &x)?, Some(vec![-8.0]));
    let misfit = gradient(&tape, &cx.op("Exp", &[&x])?, &x);
    assert_fails(misfit, Code::InvalidArgument, "the gradient of Exp: input 0");
    Ok(())
}

#[test]
fn a_missing_gradient_is_an_error_only_on_the_way() -> Result<()> {
    let cx = context();
    let (tape, x) = watching(Tape::persistent(&cx), &[1.0]);
    let optional = cx.op("OptionalFromValue", &[&x])?;
    assert_fails(gradient(&tape, &optional, &x), Code::InvalidArgument, "needs a seed");
    assert_fails(
        tape.seeded_gradients(&[(&optional, Some(&optional))], &[&x]),
        Code::NotFound,
        "op OptionalFromValue has no gradient",
    );
    assert_eq!(dense(&cx, &tape, &cx.op("Neg", &[&x])?, &x)?, Some(vec![-1.0]));
    Ok(())
}

#[test]
fn a_long_tape_takes_no_stack_and_follows_other_threads() -> Result<()> {
    let cx = context();
    let (tape, x) = watching(Tape::new(&cx), &[1.0]);
    let count_up = || (0..5000).try_fold(x.clone(), |sum, _| cx.op("AddN", &[&sum, &x]));
    let y = thread::scope(|scope| scope.spawn(count_up).join()).unwrap()?;
    let differentiate = move || dense(&cx, &tape, &y, &x);
    let small_stack = thread::Builder::new().stack_size(192 << 10).spawn(differentiate).unwrap();
    assert_eq!(small_stack.join().unwrap()?, Some(vec![5001.0]));
    Ok(())
}
