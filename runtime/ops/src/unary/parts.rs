//! The parts of complex numbers.

use runnel_core::{
    Backward, Complex32, Complex64, DType, Emit, Gradients, KernelContext, Op, Result, Value,
    invalid,
};

use super::{unary, with_op};
use crate::support::{CpuContext, complex};

pub(super) const CONJ: Op = unary("Conj", &["T: {complex64, complex128, variant} = complex64"])
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .cpu(|cx| dispatch!(cx.input(0).dtype(), T in complex => cx.map_unary(|z: T| z.conj())))
    .gradient(|emit, call| Ok([Some(emit.op("Conj", call.upstream)?)].into()));

pub(super) const REAL: Op = CONJ
    .renamed("Real")
    .outputs(&["output: Tout"])
    .attrs(&["T: {complex64, complex128} = complex64", "Tout: {float, double} = float"])
    .cpu(|cx| map_to_real(cx, |z| z.re))
    .gradient(|emit, call| Ok([Some(upstream_as_real_part(emit, call)?)].into()));

pub(super) const IMAG: Op =
    REAL.renamed("Imag").cpu(|cx| map_to_real(cx, |z| z.im)).gradient(|emit, call| {
        let zero = emit.scalar_like(0.0, call.upstream(0))?;
        Ok([Some(from_parts(emit, call, [zero, call.upstream(0)])?)].into())
    });

pub(super) const COMPLEX_ABS: Op = REAL
    .renamed("ComplexAbs")
    .inputs(&["x: T"])
    .outputs(&["y: Tout"])
    .cpu(|cx| map_to_real(cx, Complex64::norm))
    .gradient(complex_abs_gradient);

fn map_to_real(cx: &mut KernelContext, f: fn(Complex64) -> f64) -> Result<()> {
    match (cx.input(0).dtype(), cx.output_dtype(0)) {
        (DType::Complex64, DType::F32) => {
            cx.map_unary_to(|z: Complex32| f(complex::widen(z)) as f32)
        }
        (DType::Complex128, DType::F64) => cx.map_unary_to(f),
        (whole, part) => {
            Err(invalid!("'Tout' is {part}, which is not the type of {whole}'s parts"))
        }
    }
}

fn complex_abs_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let operands = [upstream_as_real_part(emit, call)?, emit.op("Sign", call.inputs)?];
    with_op(emit, "Mul", operands)
}

fn upstream_as_real_part(emit: &mut dyn Emit, call: &Backward) -> Result<Value> {
    let zero = emit.scalar_like(0.0, call.upstream(0))?;
    from_parts(emit, call, [call.upstream(0), zero])
}

/// Joins two parts into a number of the type of the op's input.
fn from_parts(emit: &mut dyn Emit, call: &Backward, parts: [Value; 2]) -> Result<Value> {
    emit.op_with("Complex", &parts, &[("Tout", call.attr::<DType>("T")?.into())])
}
