//! The ops that are one formula of their inputs, `a`, `b` and `c`. A bool is 1 or 0.

use runnel_core::{DType, KernelSetup, Result};

use super::map::{Code, Map};
use super::region::Region;
use super::{Body, GpuOp, Prepared};
use crate::source::Source;

const FORMULAS: &[(&str, &str)] = &[
    ("Abs", "fabsf(a)"),
    ("Ceil", "ceilf(a)"),
    ("Cos", "cosf(a)"),
    ("Elu", "elu(a)"),
    ("Erf", "erff(a)"),
    ("Erfc", "erfcf(a)"),
    ("Exp", "expf(a)"),
    ("Expm1", "expm1f(a)"),
    ("Floor", "floorf(a)"),
    ("Log", "logf(a)"),
    ("Log1p", "log1pf(a)"),
    ("Neg", "-a"),
    ("OnesLike", "1.0f"),
    ("Reciprocal", "1.0f / a"),
    ("Relu", "relu(a)"),
    ("Relu6", "relu6(a)"),
    ("Round", "rintf(a)"),
    ("Rsqrt", "rsqrtf(a)"),
    ("Selu", "a < 0.0f ? 1.75809934f * expm1f(a) : 1.05070099f * a"),
    ("Sigmoid", "sigmoid(a)"),
    ("Sign", "a > 0.0f ? 1.0f : a < 0.0f ? -1.0f : a"),
    ("Sin", "sinf(a)"),
    ("Softplus", "relu(a) + log1pf(expf(-fabsf(a)))"),
    ("Softsign", "a / (1.0f + fabsf(a))"),
    ("Sqrt", "sqrtf(a)"),
    ("Square", "a * a"),
    ("Tanh", "tanhf(a)"),
    ("ZerosLike", "0.0f"),
    ("Add", "a + b"),
    ("AddV2", "a + b"),
    ("Div", "a / b"),
    ("Maximum", "maximum(a, b)"),
    ("Minimum", "minimum(a, b)"),
    ("Mul", "a * b"),
    ("Pow", "powf(a, b)"),
    ("RealDiv", "a / b"),
    ("SquaredDifference", "(a - b) * (a - b)"),
    ("Sub", "a - b"),
    ("Equal", "a == b"),
    ("Greater", "a > b"),
    ("GreaterEqual", "a >= b"),
    ("Less", "a < b"),
    ("LessEqual", "a <= b"),
    ("NotEqual", "a != b"),
    ("SelectV2", "a != 0.0f ? b : c"),
];

/// These are instructions of programs, and not ops.
const OF_PROGRAMS: &[(&str, &str)] = &[("Gelu", "gelu(a)"), ("GeluTanh", "gelu_tanh(a)")];

pub(super) fn formula(name: &str) -> Option<&'static str> {
    FORMULAS.iter().chain(OF_PROGRAMS).find(|(known, _)| *known == name).map(|(_, text)| *text)
}

pub(super) fn ops() -> impl Iterator<Item = GpuOp> {
    let build =
        |setup: &KernelSetup| prepare(setup, formula(setup.op.name()).unwrap_or_default(), &[]);
    FORMULAS.iter().map(move |(name, _)| GpuOp::with_body(name, Body::Built(build)))
}

/// The kernel of an op with one output, which is a formula of its inputs and then of `constants`.
pub(super) fn prepare(setup: &KernelSetup, formula: &str, constants: &[f32]) -> Result<Prepared> {
    let inputs = Vec::from_iter(setup.op.input_types().iter().map(|input| input.dtype));
    let map = Map::of_formula(formula, &inputs, constants, setup.op.output_types()[0].dtype)?;
    Ok(Box::new(move |gpu, cx| {
        let output = map.run(gpu, cx.inputs().iter().map(Region::whole).collect())?.remove(0);
        cx.set_output(0, output)
    }))
}

/// Two kernels that each have every formula, and every type of operand.
pub(super) fn sources() -> Vec<Source> {
    let mut code = Code::default();
    let operands = [code.input(0), code.input(1), code.input(2)];
    let mut outputs = vec![(code.constant(0.5), DType::Bool)];
    let formulas = FORMULAS.iter().chain(OF_PROGRAMS);
    outputs.extend(formulas.map(|(_, text)| (code.apply(text, &operands), DType::F32)));
    let map = code.finish(&[DType::F32, DType::F32, DType::Bool], &outputs);
    map.into_iter().flat_map(|map| [map.narrow, map.wide]).collect()
}
