//! Ops that rearrange a sparse tensor, which lists the coordinates of its values.

use runnel_core::{
    Backward, DType, Dim, Emit, Gradients, KernelContext, Op, Result, Shape, Tensor, Value, ensure,
    invalid, merge_dim,
};

use crate::support::build::{counts, repeated, tabulate};
use crate::support::gradient::unbroadcast;
use crate::support::indexing::{gather, int32, reshape};
use crate::support::movement::put_rows;
use crate::support::operands::Operands;
use crate::support::{CpuContext, broadcast_to};

pub(super) const SPARSE_TO_DENSE: Op = Op::new("SparseToDense")
    .inputs(&[
        "sparse_indices: Tindices",
        "output_shape: Tindices",
        "sparse_values: T",
        "default_value: T",
    ])
    .outputs(&["dense: T"])
    .attrs(&["validate_indices: bool = true", "T: type", "Tindices: {int32, int64}"])
    .shape(|cx| cx.set_output(0, cx.input_as_shape(1)?))
    .cpu(sparse_to_dense)
    .gradient(sparse_to_dense_gradient);

fn sparse_to_dense(cx: &mut KernelContext) -> Result<()> {
    let (indices, values) = (cx.input(0), cx.input(2));
    let (count, rank) = match indices.shape()[..] {
        [] => (1, 1),
        [count] => (count, 1),
        _ => indices.dims("the indices")?.into(),
    };
    cx.input(1).dims::<1>("the output shape")?;
    cx.input(3).dims::<0>("the default value")?;
    let shape = Shape::from_signed(&cx.input(1).to_ints()?)?;
    ensure!(shape.rank() == rank, "indices of {rank} coordinates do not fit shape {shape}");
    ensure!(
        values.rank() == 0 || values.shape()[..] == [count],
        "the values must be a scalar or a vector of {count}, but have shape {}",
        values.shape()
    );
    let (coordinates, mut places) = (indices.to_ints()?, repeated(0, count)?);
    for (at, place) in places.iter_mut().enumerate() {
        let index = &coordinates[at * rank..][..rank];
        *place = flat_position(index, &shape)
            .ok_or_else(|| invalid!("index {index:?}, at {at}, is outside shape {shape}"))?;
    }
    ensure!(
        !cx.attr::<bool>("validate_indices")? || places.is_sorted_by(usize::lt),
        "the indices repeat or are out of order; sort them with tf.sparse.reorder"
    );
    let mut output = broadcast_to(cx.pool(), cx.input(3), &shape)?;
    put_rows(&mut output, &places, &broadcast_to(cx.pool(), values, &[count])?)?;
    cx.set_output(0, output)
}

/// Where `index` lies in a tensor of shape `dims`, if it does.
pub(super) fn flat_position(index: &[i64], dims: &[usize]) -> Option<usize> {
    index.iter().zip(dims).try_fold(0, |position, (&coordinate, &size)| {
        let coordinate = usize::try_from(coordinate).ok().filter(|&inside| inside < size)?;
        Some(position * size + coordinate)
    })
}

fn sparse_to_dense_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let sizes = [int32(emit, -1)?, emit.op("Size", &[call.input(1)])?];
    let sizes = emit.op("Pack", &sizes)?;
    let indices = emit.op("Reshape", &[call.input(0), sizes])?;
    let listed = emit.op("GatherNd", &[call.upstream(0), indices])?;
    let default = sum_of_rest(emit, call.upstream(0), listed)?;
    Ok([None, None, Some(unbroadcast(emit, listed, call.input(2))?), Some(default)].into())
}

/// The sum of those elements of `all` that are not in `listed`: the gradient of a default value.
fn sum_of_rest(emit: &mut dyn Emit, all: Value, listed: Value) -> Result<Value> {
    let mut sum = |value| {
        let inputs = [reshape(emit, value, &[-1])?, int32(emit, 0)?];
        emit.op("Sum", &inputs)
    };
    let sums = [sum(all)?, sum(listed)?];
    emit.op("Sub", &sums)
}

/// The number of values and the rank of a sparse tensor, given the inputs that hold its indices
/// and its shape.
pub(super) fn extent(cx: &dyn Operands, indices: usize, shape: usize) -> Result<[Dim; 2]> {
    let indices = cx.ranked(indices, 2, "the indices")?;
    let rank = merge_dim(indices.dim(1), cx.length(shape, "the dense shape")?);
    Ok([indices.dim(0), rank.map_err(|error| error.context("the ranks of indices and shape"))?])
}

/// Like [`extent`], for indices, values and shape in the first three inputs.
pub(super) fn extent_with_values(cx: &dyn Operands) -> Result<[Dim; 2]> {
    let [count, rank] = extent(cx, 0, 2)?;
    let count = merge_dim(count, cx.length(1, "the values")?);
    Ok([count.map_err(|error| error.context("the numbers of indices and values"))?, rank])
}

pub(super) const SPARSE_RESHAPE: Op = Op::new("SparseReshape")
    .inputs(&["input_indices: int64", "input_shape: int64", "new_shape: int64"])
    .outputs(&["output_indices: int64", "output_shape: int64"])
    .shape(|cx| {
        let rank = cx.length(2, "the new shape")?;
        cx.set_output(0, [extent(cx, 0, 1)?[0], rank])?;
        cx.set_output(1, [rank])
    })
    .cpu(sparse_reshape)
    .no_gradient();

fn sparse_reshape(cx: &mut KernelContext) -> Result<()> {
    extent(cx, 0, 1)?;
    cx.input(2).dims::<1>("the new shape")?;
    let (count, from) = (cx.input(0).shape()[0], Shape::from_signed(cx.input(1).as_slice()?)?);
    let to = resolve_shape(cx.input(2).to_ints()?, from.element_count())?;
    ensure!(count == 0 || from.element_count() > 0, "shape {from} cannot hold {count} values");
    let mut output = cx.take_input(0);
    if from != to {
        let indices =
            std::mem::replace(&mut output, Tensor::zeros(DType::I64, &[count, to.rank()])?);
        let indices = indices.as_slice::<i64>()?;
        for (at, new) in output.as_mut_slice::<i64>()?.chunks_mut(to.rank().max(1)).enumerate() {
            // TensorFlow lets indices outside the shape through, so the arithmetic has to wrap.
            let old = indices[at * from.rank()..].iter().zip(from.iter());
            let mut rest = old.fold(0_i64, |position, (&coordinate, &size)| {
                position.wrapping_mul(size as i64).wrapping_add(coordinate)
            });
            let mut stride = to.element_count() as i64;
            for (coordinate, &size) in new.iter_mut().zip(to.iter()) {
                stride /= size as i64;
                (*coordinate, rest) = (rest / stride, rest % stride);
            }
        }
    }
    cx.set_output(0, output)?;
    cx.set_output(1, counts(DType::I64, &[to.rank()], &to)?)
}

/// The shape with `total` elements that `sizes` describes, in which one size may be -1.
fn resolve_shape(mut sizes: Vec<i64>, total: usize) -> Result<Shape> {
    if let Some(open) = sizes.iter().position(|&size| size == -1) {
        sizes[open] = 1;
        let size = total.checked_div(Shape::from_signed(&sizes)?.element_count());
        sizes[open] =
            size.ok_or_else(|| invalid!("a size of -1 is ambiguous beside a zero"))? as i64;
    }
    let shape = Shape::from_signed(&sizes)?;
    ensure!(shape.element_count() == total, "cannot reshape {total} elements to {shape}");
    Ok(shape)
}

pub(super) const SPARSE_FILL_EMPTY_ROWS: Op = Op::new("SparseFillEmptyRows")
    .inputs(&["indices: int64", "values: T", "dense_shape: int64", "default_value: T"])
    .outputs(&[
        "output_indices: int64",
        "output_values: T",
        "empty_row_indicator: bool",
        "reverse_index_map: int64",
    ])
    .attrs(&["T: type"])
    .shape(|cx| {
        let [count, rank] = extent_with_values(cx)?;
        cx.set_output(0, [None, rank])?;
        cx.set_output(1, [None])?;
        cx.set_output(2, [cx.input_as_shape(2)?.dim(0)])?;
        cx.set_output(3, [count])
    })
    .cpu(fill_empty_rows)
    .gradient(|emit, call| {
        let values = gather(emit, call.upstream(1), call.output(3))?;
        Ok([None, Some(values), None, Some(sum_of_rest(emit, call.upstream(1), values)?)].into())
    });

/// Orders the values by row, and keeps their order within each.
fn fill_empty_rows(cx: &mut KernelContext) -> Result<()> {
    extent_with_values(cx)?;
    cx.input(3).dims::<0>("the default value")?;
    let (indices, shape) = (cx.input(0).as_slice::<i64>()?, cx.input(2).as_slice::<i64>()?);
    let (rank, rows) = (shape.len(), shape.first().and_then(|&rows| usize::try_from(rows).ok()));
    let rows = rows.ok_or_else(|| invalid!("the dense shape {shape:?} has no number of rows"))?;

    // These count each row's values at first, and then say where its next one goes.
    let mut cursors = repeated(0, rows)?;
    let mut places = Vec::new();
    for index in indices.chunks_exact(rank) {
        let row = flat_position(index, &[rows]);
        let row =
            row.ok_or_else(|| invalid!("the row of index {index:?} is not in [0, {rows})"))?;
        cursors[row] += 1;
        places.push(row);
    }
    let is_empty = tabulate(&[rows], |row| Ok(cursors[row] == 0))?;
    let total = cursors.iter().map(|&count| count.max(1)).sum();
    let mut filled = Tensor::zeros(DType::I64, &[total, rank])?;
    let (coordinates, mut start) = (filled.as_mut_slice()?, 0);
    for (row, cursor) in (0_i64..).zip(&mut cursors) {
        coordinates[start * rank] = row;
        start += std::mem::replace(cursor, start).max(1);
    }
    for place in &mut places {
        let cursor = &mut cursors[*place];
        (*place, *cursor) = (*cursor, *cursor + 1);
    }

    let mut values = broadcast_to(cx.pool(), cx.input(3), &[total])?;
    put_rows(&mut values, &places, cx.input(1))?;
    put_rows(&mut filled, &places, cx.input(0))?;
    cx.set_output(0, filled)?;
    cx.set_output(1, values)?;
    cx.set_output(2, is_empty)?;
    cx.set_output(3, counts(DType::I64, &[places.len()], &places)?)
}
