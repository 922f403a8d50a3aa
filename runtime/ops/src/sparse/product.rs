//! The product of a sparse matrix and a dense one.

use runnel_core::{
    Backward, Complex32, Complex64, DType, Emit, Gradients, KernelContext, Op, PartialShape,
    Result, Shape, Tensor, Value, ensure, invalid, merge_dim,
};

use super::coordinates::{extent_with_values, flat_position};
use crate::support::gradient::{chain, conjugate};
use crate::support::indexing::{gather, int32};
use crate::support::movement::Region;
use crate::support::operands::{Operands, exact};
use crate::support::{CpuContext, Number, via_f32};

pub(super) const SPARSE_TENSOR_DENSE_MAT_MUL: Op = Op::new("SparseTensorDenseMatMul")
    .inputs(&["a_indices: Tindices", "a_values: T", "a_shape: int64", "b: T"])
    .outputs(&["product: T"])
    .attrs(&[
        "T: type",
        "Tindices: {int32, int64} = int64",
        "adjoint_a: bool = false",
        "adjoint_b: bool = false",
    ])
    .shape(|cx| cx.set_output(0, product_shape(cx)?))
    .cpu(|cx| via_f32(cx, &multiply))
    .gradient(product_gradient);

fn product_shape(cx: &dyn Operands) -> Result<PartialShape> {
    let [_, rank] = extent_with_values(cx)?;
    ensure!(rank.is_none_or(|rank| rank == 2), "the sparse tensor must be a matrix");
    let a =
        cx.ints(2).map_or(Ok(PartialShape::UNKNOWN), |sizes| PartialShape::from_signed(&sizes))?;
    let b = cx.ranked(3, 2, "the dense matrix")?;
    let adjoint = |name| cx.attrs().get::<bool>(name).map(usize::from);
    let (flip_a, flip_b) = (adjoint("adjoint_a")?, adjoint("adjoint_b")?);
    merge_dim(a.dim(1 - flip_a), b.dim(flip_b))
        .map_err(|error| error.context(format_args!("cannot multiply {a} by {b}")))?;
    Ok([a.dim(flip_a), b.dim(1 - flip_b)].into())
}

fn multiply(cx: &mut KernelContext) -> Result<()> {
    let (shape, a) = (product_shape(cx)?, Shape::from_signed(cx.input(2).as_slice()?)?);
    let (mut values, mut b) = (cx.take_input(1), cx.take_input(3));
    let mut entries = Vec::with_capacity(values.len());
    for index in cx.input(0).to_ints()?.as_chunks::<2>().0 {
        flat_position(index, &a).ok_or_else(|| invalid!("index {index:?} is outside shape {a}"))?;
        entries.push(index.map(|coordinate| coordinate as usize));
    }
    if cx.attr("adjoint_a")? {
        entries.iter_mut().for_each(|entry| entry.reverse());
        conjugate_in_place(&mut values)?;
    }
    if cx.attr("adjoint_b")? {
        let transposed = Region::whole(b.shape()).permuted([1, 0]);
        b = transposed.read(cx.pool(), &b, &transposed.dims)?;
        conjugate_in_place(&mut b)?;
    }
    let mut output = Tensor::zeros(values.dtype(), &exact(&shape)?)?;
    dispatch!(values.dtype(), T in floats + complex + [i32] => {
        add_products::<T>(&mut output, &entries, &values, &b)
    })?;
    cx.set_output(0, output)
}

fn conjugate_in_place(tensor: &mut Tensor) -> Result<()> {
    match tensor.dtype() {
        DType::Complex64 => {
            tensor.as_mut_slice()?.iter_mut().for_each(|z: &mut Complex32| z.im = -z.im)
        }
        DType::Complex128 => {
            tensor.as_mut_slice()?.iter_mut().for_each(|z: &mut Complex64| z.im = -z.im)
        }
        _ => {}
    }
    Ok(())
}

fn add_products<T: Number>(
    output: &mut Tensor,
    entries: &[[usize; 2]],
    values: &Tensor,
    b: &Tensor,
) -> Result<()> {
    let (len, output, b) = (b.shape()[1], output.as_mut_slice::<T>()?, b.as_slice::<T>()?);
    for (&[row, inner], &value) in entries.iter().zip(values.as_slice::<T>()?) {
        for (sum, &factor) in output[row * len..][..len].iter_mut().zip(&b[inner * len..]) {
            *sum = sum.plus(value.times(factor));
        }
    }
    Ok(())
}

fn product_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (adjoint_a, adjoint_b): (bool, bool) = (call.attr("adjoint_a")?, call.attr("adjoint_b")?);
    let undo_b = |emit: &mut dyn Emit, matrix: Value| {
        if !adjoint_b {
            return Ok(matrix);
        }
        let inputs = [conjugate(emit, matrix)?, emit.constant(Tensor::vector(&[1, 0])?)?];
        emit.op("Transpose", &inputs)
    };
    let (upstream, one) = (call.upstream(0), int32(emit, 1)?);
    let inputs = [call.input(0), call.input(1), call.input(2), upstream];
    let db = emit.op_with(call.op.name(), &inputs, &[("adjoint_a", (!adjoint_a).into())])?;

    let rows_for = |emit: &mut dyn Emit, matrix: Value, axis: bool| {
        let inputs = [call.input(0), int32(emit, axis.into())?, one];
        let coordinates = emit.op("GatherV2", &inputs)?;
        gather(emit, matrix, coordinates)
    };
    let b = undo_b(emit, call.input(3))?;
    let (left, right) = (rows_for(emit, upstream, adjoint_a)?, rows_for(emit, b, !adjoint_a)?);
    let products = chain(emit, left, right)?;
    let da = emit.op("Sum", &[products, one])?;
    let da = if adjoint_a { conjugate(emit, da)? } else { da };
    Ok([None, Some(da), None, Some(undo_b(emit, db)?)].into())
}
