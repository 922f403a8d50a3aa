//! Matrix multiplication, alone and in batches.

use runnel_core::{
    Backward, Dim, Emit, Gradients, KernelContext, Op, PartialShape, Result, ShapeContext, Tensor,
    Value, ensure, merge_dim,
};
use runnel_cpu::Cpu;

use super::product::{Factor, multiply};
use crate::cast::cast;
use crate::support::gradient::{conjugate, unbroadcast_both};
use crate::support::{CpuContext, indexing, via_f32};

/// The attributes that flip each operand. An adjoint is also conjugated.
type Flags = [&'static str; 2];
const TRANSPOSES: Flags = ["transpose_a", "transpose_b"];
const ADJOINTS: Flags = ["adj_x", "adj_y"];

pub(super) const MAT_MUL: Op = Op::new("MatMul")
    .inputs(&["a: T", "b: T"])
    .outputs(&["product: T"])
    .attrs(&[
        "transpose_a: bool = false",
        "transpose_b: bool = false",
        "T: {bfloat16, half, float, double, int32, int64, uint8, uint16, uint32, uint64, \
         complex64, complex128}",
        "grad_a: bool = false",
        "grad_b: bool = false",
    ])
    .shape(|cx| {
        cx.input(0).with_rank(2)?;
        cx.input(1).with_rank(2)?;
        cx.set_output(0, matrix_dims(cx, TRANSPOSES)?)
    })
    .cpu(|cx| via_f32(cx, &mat_mul))
    .gradient(|emit, call| {
        let operands = [conjugate(emit, call.input(0))?, conjugate(emit, call.input(1))?];
        Ok(product_gradients(emit, call, operands, TRANSPOSES)?.map(Some).into())
    });

pub(super) const BATCH_MAT_MUL: Op = Op::new("BatchMatMul")
    .inputs(&["x: T", "y: T"])
    .outputs(&["output: T"])
    .attrs(&[
        "T: {bfloat16, half, float, double, int32, int64, complex64, complex128}",
        "adj_x: bool = false",
        "adj_y: bool = false",
        "grad_x: bool = false",
        "grad_y: bool = false",
    ])
    .shape(|cx| batch_shape(cx, PartialShape::merge))
    .cpu(|cx| {
        let [x, y] = [0, 1].map(|index| cx.input(index).shape());
        let [x_batch, y_batch] = [x, y].map(|shape| &shape[..shape.rank().saturating_sub(2)]);
        ensure!(x_batch == y_batch, "the batch sizes of {x} and {y} must be equal");
        via_f32(cx, &batch_mat_mul)
    })
    .gradient(batch_gradient);

pub(super) const BATCH_MAT_MUL_V2: Op = BATCH_MAT_MUL
    .renamed("BatchMatMulV2")
    .attrs(&[
        "T: {bfloat16, half, float, double, int16, int32, int64, uint8, uint16, uint32, uint64, \
         complex64, complex128}",
        "adj_x: bool = false",
        "adj_y: bool = false",
        "grad_x: bool = false",
        "grad_y: bool = false",
    ])
    .shape(|cx| batch_shape(cx, PartialShape::broadcast))
    .cpu(|cx| via_f32(cx, &batch_mat_mul));

pub(super) const BATCH_MAT_MUL_V3: Op = BATCH_MAT_MUL_V2
    .renamed("BatchMatMulV3")
    .inputs(&["x: Ta", "y: Tb"])
    .outputs(&["output: Tout"])
    .attrs(&[
        "Ta: {bfloat16, half, float, double, uint8, int8, int16, int32, int64, complex64, complex128}",
        "Tb: {bfloat16, half, float, double, uint8, int8, int16, int32, int64, complex64, complex128}",
        "Tout: {bfloat16, half, float, double, int16, int32, int64, complex64, complex128}",
        "adj_x: bool = false",
        "adj_y: bool = false",
        "grad_x: bool = false",
        "grad_y: bool = false",
    ])
    .cpu(|cx| {
        for index in 0..2 {
            cx.inputs_mut()[index] = cast(cx.pool(), cx.take_input(index), cx.output_dtype(0))?;
        }
        via_f32(cx, &batch_mat_mul)
    })
    .gradient(|emit, call| {
        let dtype = emit.dtype(call.output(0));
        let x = indexing::cast(emit, call.input(0), dtype)?;
        let operands = [x, indexing::cast(emit, call.input(1), dtype)?];
        let [dx, dy] = product_gradients(emit, call, operands, ADJOINTS)?;
        let (x_type, y_type) = (emit.dtype(call.input(0)), emit.dtype(call.input(1)));
        let gradients = [indexing::cast(emit, dx, x_type)?, indexing::cast(emit, dy, y_type)?];
        unbroadcast_both(emit, call, gradients)
    });

/// The rows and columns of the product of the inputs' last two axes.
fn matrix_dims(cx: &ShapeContext, flags: Flags) -> Result<[Dim; 2]> {
    let matrix = |index: usize| -> Result<[Dim; 2]> {
        let shape = cx.input(index).with_rank_at_least(2)?;
        let &[rows, cols] = shape.dims().and_then(<[Dim]>::last_chunk).unwrap_or(&[None; 2]);
        Ok(if cx.attr(flags[index])? { [cols, rows] } else { [rows, cols] })
    };
    let ([rows, left], [right, cols]) = (matrix(0)?, matrix(1)?);
    merge_dim(left, right).map_err(|error| {
        error.context(format_args!("cannot multiply {} by {}", cx.input(0), cx.input(1)))
    })?;
    Ok([rows, cols])
}

fn batch_shape(
    cx: &mut ShapeContext,
    combine: fn(&PartialShape, &PartialShape) -> Result<PartialShape>,
) -> Result<()> {
    let matrix = matrix_dims(cx, ADJOINTS)?;
    let batch_of = |index| match cx.input(index).dims() {
        Some([batch @ .., _, _]) => batch.iter().copied().collect(),
        _ => PartialShape::UNKNOWN,
    };
    let batch = combine(&batch_of(0), &batch_of(1))?;
    batch.dims().map_or(Ok(()), |batch| cx.set_output(0, [batch, &matrix].concat()))
}

fn mat_mul(cx: &mut KernelContext) -> Result<()> {
    cx.input(0).dims::<2>("a")?;
    cx.input(1).dims::<2>("b")?;
    multiply_inputs(cx, TRANSPOSES)
}

fn batch_mat_mul(cx: &mut KernelContext) -> Result<()> {
    for (index, flag) in ADJOINTS.into_iter().enumerate() {
        if cx.input(index).dtype().is_complex() && cx.attr(flag)? {
            conjugate_in_place(&mut cx.inputs_mut()[index])?;
        }
    }
    multiply_inputs(cx, ADJOINTS)
}

pub(crate) fn conjugate_in_place(tensor: &mut Tensor) -> Result<()> {
    dispatch!(tensor.dtype(), T in complex => {
        tensor.as_mut_slice::<T>().map(|values| values.iter_mut().for_each(|z| *z = z.conj()))
    })
}

fn multiply_inputs(cx: &mut KernelContext, flags: Flags) -> Result<()> {
    let a = Factor::new(cx.take_input(0), cx.attr(flags[0])?)?;
    let b = Factor::new(cx.take_input(1), cx.attr(flags[1])?)?;
    cx.set_output(0, multiply(Cpu::new(cx.pool()), a, b)?)
}

/// The gradient for each operand, before any broadcasting is undone.
fn product_gradients(
    emit: &mut dyn Emit,
    call: &Backward,
    [a, b]: [Value; 2],
    flags: Flags,
) -> Result<[Value; 2]> {
    let (flip_a, flip_b, dz): (bool, bool, _) =
        (call.attr(flags[0])?, call.attr(flags[1])?, call.upstream(0));
    let op = if flags == TRANSPOSES { "MatMul" } else { "BatchMatMulV2" };
    let mut product = |(x, flip_x): (Value, bool), (y, flip_y): (Value, bool)| {
        let attrs = [(flags[0], flip_x.into()), (flags[1], flip_y.into())];
        emit.op_with(op, &[x, y], &attrs)
    };
    let da =
        if flip_a { product((b, flip_b), (dz, true)) } else { product((dz, false), (b, !flip_b)) };
    let db =
        if flip_b { product((dz, true), (a, flip_a)) } else { product((a, !flip_a), (dz, false)) };
    Ok([da?, db?])
}

fn batch_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let gradients = product_gradients(emit, call, [call.input(0), call.input(1)], ADJOINTS)?;
    unbroadcast_both(emit, call, gradients)
}
