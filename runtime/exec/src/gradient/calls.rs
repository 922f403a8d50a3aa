//! The gradient of a call or a conditional in a graph. A call is a conditional with one branch.
//!
//! Running a branch again would repeat its effects and draw new random numbers. So the node gains
//! outputs for what each branch's gradient needs, and the branches not taken put fillers in theirs.

use runnel_core::{
    AttrValue, Attrs, BoundOp, DType, Definition, Emit, FunctionRef, Gradients, Node, PartialShape,
    Port, Result, Tensor, Value,
};

use super::graph::Builder;
use super::rule::zeros_for;
use super::split::Body;
use crate::control_flow::Control;
use crate::function::callee;

struct Branch<'a> {
    body: Body<'a>,
    seeds: Vec<Port>,
    gradients: Vec<Option<Port>>,
}

pub(super) fn backward(
    outer: &mut Builder,
    node: &Node,
    upstream: &[Option<Value>],
    wanted: &[bool],
) -> Result<Gradients> {
    let inputs = outer.emit.values_of(node.inputs.iter().copied())?;
    let selectors = usize::from(callee(&node.op).is_none());
    let (seeded, seeds): (Vec<_>, Vec<_>) =
        upstream.iter().enumerate().filter_map(|(index, &seed)| Some((index, seed?))).unzip();
    let types = |values: &[Value]| Vec::from_iter(values.iter().map(|&it| outer.emit.dtype(it)));
    let (argument_types, seed_types) = (types(&inputs[selectors..]), types(&seeds));

    let mut branches = Vec::new();
    for function in functions(&node.op)? {
        let mut body = Body::of(outer, &function)?;
        body.expect(&argument_types, upstream.len())?;
        let seeds = body.parameters(&seed_types)?;
        let by_result = seeded.iter().copied().zip(seeds.iter().copied());
        let gradients = body.differentiate(outer, by_result, &wanted[selectors..])?;
        branches.push(Branch { body, seeds, gradients });
    }
    let gradient_types = fill_in_zeros(&mut branches)?;
    if gradient_types.iter().all(Option::is_none) {
        return Ok(Gradients::default());
    }

    let Halves { forward, backward, kept_types } = halves(outer, &mut branches)?;
    let mut kept = Vec::new();
    if !kept_types.is_empty() {
        let (op, attrs) = widened(&node.op, forward, &kept_types);
        kept = outer.widen(node, (&op, attrs), &[], kept_types.len())?;
    }
    let is_stateful = backward.iter().any(|function| outer.is_stateful(function));
    let op = match (Control::of(&node.op), is_stateful) {
        (Some(Control::If), true) => "If",
        (Some(Control::If), false) => "StatelessIf",
        (Some(Control::Case), true) => "Case",
        (Some(Control::Case), false) => "StatelessCase",
        (_, true) => "StatefulPartitionedCall",
        (_, false) => "PartitionedCall",
    };
    let output_types = Vec::from_iter(gradient_types.iter().flatten().copied());
    let mut attrs = Attrs::from_iter([("Tout", output_types.into())]);
    set_functions(&node.op, &mut attrs, backward);
    let mut results = outer.emit.apply(op, &[inputs, kept, seeds].concat(), attrs)?.into_iter();
    let gradients = gradient_types.iter().map(|dtype| dtype.and_then(|_| results.next()));
    Ok(std::iter::repeat_n(None, selectors).chain(gradients).collect())
}

/// The functions among which `op` chooses.
pub(super) fn functions(op: &BoundOp) -> Result<Vec<FunctionRef>> {
    let attr = |name| op.attrs().get::<&FunctionRef>(name).cloned();
    match callee(op) {
        Some((name, attrs)) => Ok(vec![FunctionRef { name: name.into(), attrs: attrs.clone() }]),
        None if Control::of(op) == Some(Control::If) => {
            Ok(vec![attr("then_branch")?, attr("else_branch")?])
        }
        None => op.attrs().get("branches").map(<[FunctionRef]>::to_vec),
    }
}

/// Undoes [`functions`], for an op of the same kind as `like`.
fn set_functions(like: &BoundOp, attrs: &mut Attrs, functions: Vec<FunctionRef>) {
    let names = match Control::of(like) {
        Some(Control::Case) => return attrs.set("branches", AttrValue::Functions(functions)),
        Some(Control::If) => &["then_branch", "else_branch"][..],
        _ => &["f"],
    };
    for (name, function) in names.iter().zip(functions) {
        attrs.set(name, AttrValue::Function(function));
    }
}

/// The op and the attributes with which a node runs `functions`, which have `extra` results.
fn widened(op: &BoundOp, functions: Vec<FunctionRef>, extra: &[DType]) -> (String, Attrs) {
    if matches!(op.definition(), Definition::Function) {
        return (functions[0].name.clone(), Attrs::default());
    }
    let mut attrs = op.attrs().clone();
    let types = op.output_types().iter().map(|output| output.dtype).chain(extra.iter().copied());
    attrs.set("Tout", Vec::from_iter(types));
    set_functions(op, &mut attrs, functions);
    (op.name().into(), attrs)
}

/// Makes every branch give a gradient for an argument if any does, and returns their types.
fn fill_in_zeros(branches: &mut [Branch]) -> Result<Vec<Option<DType>>> {
    let mut types = vec![None; branches[0].gradients.len()];
    for Branch { body, gradients, .. } in &*branches {
        for (dtype, gradient) in types.iter_mut().zip(gradients) {
            *dtype = body.dtypes(gradient.as_slice())?.pop().or(*dtype);
        }
    }
    for Branch { body, gradients, .. } in branches {
        for (index, gradient) in gradients.iter_mut().enumerate() {
            if let (None, Some(dtype)) = (&gradient, types[index]) {
                let argument = [body.code.feeds[index]];
                *gradient = Some(body.add(&argument, |emit, it| zeros_for(emit, it[0], dtype))?);
            }
        }
    }
    Ok(types)
}

/// For each branch, a function that also returns what is kept, and one that takes the arguments,
/// what was kept and the seeds.
#[derive(Default)]
struct Halves {
    forward: Vec<FunctionRef>,
    backward: Vec<FunctionRef>,
    kept_types: Vec<DType>,
}

fn halves(outer: &mut Builder, branches: &mut [Branch]) -> Result<Halves> {
    let results = |gradients: &[Option<Port>]| Vec::from_iter(gradients.iter().flatten().copied());
    let mut kept = Vec::new();
    for Branch { body, gradients, .. } in &*branches {
        let ports = body.needed_later(&results(gradients), &body.code.feeds);
        kept.push((body.dtypes(&ports)?, ports));
    }
    let kept_types = kept.iter().flat_map(|(types, _)| types).copied().collect();
    let mut halves = Halves { kept_types, ..Halves::default() };
    for (number, Branch { body, seeds, gradients }) in branches.iter_mut().enumerate() {
        let (mut outputs, mut inputs) = (Vec::new(), body.code.feeds.clone());
        for (owner, (types, ports)) in kept.iter().enumerate() {
            if owner == number {
                outputs.extend(ports);
                inputs.extend(ports);
                continue;
            }
            for &dtype in types {
                outputs.push(body.add(&[], |emit, _| filler(emit, dtype))?);
            }
            inputs.extend(body.parameters(types)?);
        }
        inputs.extend(&*seeds);
        if !outputs.is_empty() {
            halves.forward.push(body.define_forward(outer, &[], &outputs)?);
        }
        halves.backward.push(body.define(outer, "backward", inputs, &results(gradients))?);
    }
    Ok(halves)
}

/// Any value of the type.
fn filler(emit: &mut dyn Emit, dtype: DType) -> Result<Value> {
    match dtype {
        DType::Variant => emit.op("OptionalNone", &[]),
        DType::Resource => {
            let attrs = [("dtype", DType::F32.into()), ("shape", PartialShape::scalar().into())];
            emit.op_with("VarHandleOp", &[], &attrs)
        }
        _ => emit.constant(Tensor::zeros(dtype, &[])?),
    }
}
