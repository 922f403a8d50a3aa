//! Matrix inversion, in double precision for every type.

use runnel_core::{
    Backward, Complex64, DType, Emit, Gradients, KernelContext, Op, PartialShape, Result, Tensor,
    ensure, merge_dim,
};

use super::conjugate_in_place;
use crate::cast::cast;
use crate::support::CpuContext;
use crate::support::complex::Inexact;
use crate::support::movement::Region;

pub(super) const MATRIX_INVERSE: Op = Op::new("MatrixInverse")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&["adjoint: bool = false", "T: {double, float, half, complex64, complex128}"])
    .shape(|cx| cx.set_output(0, square(cx.input(0))?))
    .cpu(inverse)
    .gradient(inverse_gradient);

fn square(shape: &PartialShape) -> Result<PartialShape> {
    let shape = shape.with_rank_at_least(2)?;
    let Some([batch @ .., rows, cols]) = shape.dims() else { return Ok(shape) };
    let size =
        merge_dim(*rows, *cols).map_err(|error| error.context("the matrices must be square"))?;
    Ok([batch, &[size, size]].concat().into())
}

fn inverse(cx: &mut KernelContext) -> Result<()> {
    let (pool, input) = (cx.pool(), cx.take_input(0));
    square(&input.shape().into())?;
    let (dtype, rank) = (input.dtype(), input.rank());
    let mut matrices =
        cast(pool, input, if dtype.is_complex() { DType::Complex128 } else { DType::F64 })?;
    if cx.attr("adjoint")? {
        let flipped =
            Region::whole(matrices.shape()).permuted((0..rank - 2).chain([rank - 1, rank - 2]));
        matrices = flipped.read(pool, &matrices, &flipped.dims)?;
        if dtype.is_complex() {
            conjugate_in_place(&mut matrices)?;
        }
    }
    if dtype.is_complex() {
        invert_each(&mut matrices, Complex64::norm)?;
    } else {
        invert_each(&mut matrices, f64::abs)?;
    }
    cx.set_output(0, cast(pool, matrices, dtype)?)
}

/// Gauss-Jordan elimination in place, with the largest pivot that each column offers.
fn invert_each<T: Inexact>(matrices: &mut Tensor, magnitude: fn(T) -> f64) -> Result<()> {
    let size = matrices.shape()[matrices.rank() - 1];
    for (index, matrix) in
        matrices.as_mut_slice::<T>()?.chunks_mut((size * size).max(1)).enumerate()
    {
        let mut swaps = Vec::new();
        for step in 0..size {
            let weight = |row: usize| magnitude(matrix[row * size + step]);
            let best = (step..size)
                .fold(step, |best, row| if weight(row) > weight(best) { row } else { best });
            ensure!(weight(best) > 0.0, "matrix {index} is not invertible");
            (0..size).for_each(|col| matrix.swap(step * size + col, best * size + col));
            swaps.push(best);
            eliminate(matrix, size, step);
        }
        // Swapping rows of a matrix swaps the columns of its inverse.
        for (step, best) in swaps.into_iter().enumerate().rev() {
            matrix.chunks_mut(size).for_each(|row| row.swap(step, best));
        }
    }
    Ok(())
}

/// Clears column `step`, and keeps in its place what the same steps make of the identity's column.
fn eliminate<T: Inexact>(matrix: &mut [T], size: usize, step: usize) {
    let (above, rest) = matrix.split_at_mut(step * size);
    let (pivots, below) = rest.split_at_mut(size);
    let pivot = std::mem::replace(&mut pivots[step], T::ONE);
    pivots.iter_mut().for_each(|x| *x = x.over(pivot));
    for row in above.chunks_mut(size).chain(below.chunks_mut(size)) {
        let factor = std::mem::take(&mut row[step]);
        row.iter_mut().zip(&*pivots).for_each(|(x, &pivot)| *x = *x - factor * pivot);
    }
}

fn inverse_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (adjoint, inverse): (bool, _) = (call.attr("adjoint")?, call.output(0));
    let flips = [("adj_x", adjoint.into()), ("adj_y", (!adjoint).into())];
    let right = emit.op_with("BatchMatMulV2", &[call.upstream(0), inverse], &flips)?;
    let both = emit.op_with("BatchMatMulV2", &[inverse, right], &[("adj_x", (!adjoint).into())])?;
    Ok([Some(emit.op("Neg", &[both])?)].into())
}
