//! Reductions over the rows that share a segment id.

use runnel_core::{
    Backward, DType, Emit, Gradients, KernelContext, Op, PartialShape, Result, Tensor, Value, bf16,
    ensure, f16, invalid, merge_dim,
};

use crate::gather::{indices_below, row_shape, rows_of};
use crate::support::accumulate::Fold;
use crate::support::gradient::{cast_like, with_scalar};
use crate::support::indexing::{cast, first_size, gather, int32};
use crate::support::movement::{put_rows, take_rows};
use crate::support::operands::{Operands, exact};
use crate::support::{CpuContext, Number, broadcast_to, narrow, widen};

pub(crate) const OPS: &[Op] = &[
    SEGMENT_SUM,
    SEGMENT_MEAN,
    SEGMENT_MAX,
    SEGMENT_MAX.renamed("SegmentMin").cpu(|cx| segment(cx, Fold::Min, None)),
    SPARSE_SEGMENT_SUM,
    SPARSE_SEGMENT_MEAN,
    SPARSE_SEGMENT_SQRT_N,
    UNSORTED_SEGMENT_SUM,
    UNSORTED_SEGMENT_MAX,
    UNSORTED_SEGMENT_MAX.renamed("UnsortedSegmentMin").cpu(|cx| unsorted(cx, Fold::Min)),
];

/// What to divide a segment's sum by, given its number of rows.
type Divisor = Option<fn(f64) -> f64>;

const SEGMENT_SUM: Op = Op::new("SegmentSum")
    .inputs(&["data: T", "segment_ids: Tindices"])
    .outputs(&["output: T"])
    .attrs(&["T: numbertype", "Tindices: {int32, int64}"])
    .shape(|cx| cx.set_output(0, rows_of(None, &sorted_row(cx)?)))
    .cpu(|cx| segment(cx, Fold::Add, None))
    .gradient(|emit, call| Ok([Some(gather(emit, call.upstream(0), call.input(1))?)].into()));

const SEGMENT_MEAN: Op = SEGMENT_SUM
    .renamed("SegmentMean")
    .cpu(|cx| segment(cx, Fold::Add, Some(|count| count)))
    .gradient(|emit, call| Ok([Some(share(emit, call, call.input(1), "Identity")?)].into()));

const SEGMENT_MAX: Op = SEGMENT_SUM
    .renamed("SegmentMax")
    .attrs(&["T: realnumbertype", "Tindices: {int32, int64}"])
    .cpu(|cx| segment(cx, Fold::Max, None))
    .gradient(extreme_gradient);

fn sorted_row(cx: &dyn Operands) -> Result<PartialShape> {
    row_shape(&cx.shape(0), &cx.ranked(1, 1, "the segment ids")?)
}

fn segment(cx: &mut KernelContext, fold: Fold, divisor: Divisor) -> Result<()> {
    sorted_row(cx)?;
    let ids = sorted_ids(cx.input(1))?;
    let mut output = reduce_sorted(&widen(cx.take_input(0))?, &ids, fold)?;
    divide(&mut output, &ids, divisor, 0)?;
    cx.set_output(0, narrow(output, cx.output_dtype(0))?)
}

fn sorted_ids(ids: &Tensor) -> Result<Vec<usize>> {
    let ids = indices_below(ids, usize::MAX).map_err(|_| invalid!("a segment id is negative"))?;
    ensure!(ids.is_sorted(), "the segment ids must be sorted");
    Ok(ids)
}

/// There is one id for each row. A segment with no rows is zero.
fn reduce_sorted(rows: &Tensor, ids: &[usize], fold: Fold) -> Result<Tensor> {
    let mut dims = rows.shape().to_dims();
    dims[0] = ids.last().map_or(0, |last| last + 1);
    let mut output = Tensor::zeros(rows.dtype(), &dims)?;
    if fold != Fold::Add {
        // Any of its own rows is a neutral start for a segment's extreme.
        put_rows(&mut output, ids, rows)?;
    }
    fold.rows(&mut output, ids, rows)?;
    Ok(output)
}

/// Segments of fewer than `short` rows are multiplied by the reciprocal instead.
fn divide(sums: &mut Tensor, ids: &[usize], divisor: Divisor, short: usize) -> Result<()> {
    fn divide_row<T: Number>(row: &mut [T], divisor: f64, by_reciprocal: bool) {
        let divisor = T::from_f64(divisor);
        for sum in row {
            *sum = if by_reciprocal { *sum * (T::ONE / divisor) } else { *sum / divisor };
        }
    }
    let Some(divisor) = divisor else { return Ok(()) };
    let len: usize = sums.shape()[1..].iter().product();
    ids.chunk_by(usize::eq).try_for_each(|run| {
        let (row, divisor) = (run[0] * len..(run[0] + 1) * len, divisor(run.len() as f64));
        dispatch!(sums.dtype(), T in numbers => {
            divide_row::<T>(&mut sums.as_mut_slice()?[row], divisor, run.len() < short);
            Ok(())
        })
    })
}

/// Gives each row its segment's gradient, divided by `op` of the segment's number of rows.
fn share(emit: &mut dyn Emit, call: &Backward, ids: Value, op: &str) -> Result<Value> {
    let rows = gather(emit, call.upstream(0), ids)?;
    let ones = emit.op("OnesLike", &[rows])?;
    let counts = emit.op("SegmentSum", &[ones, ids])?;
    let divisors = emit.op(op, &[counts])?;
    let divisors = gather(emit, divisors, ids)?;
    emit.op("RealDiv", &[rows, divisors])
}

const SPARSE_SEGMENT_SUM: Op = Op::new("SparseSegmentSum")
    .inputs(&["data: T", "indices: Tidx", "segment_ids: Tsegmentids"])
    .outputs(&["output: T"])
    .attrs(&[
        "T: realnumbertype",
        "Tidx: {int32, int64} = int32",
        "Tsegmentids: {int32, int64} = int32",
        "sparse_gradient: bool = false",
    ])
    .shape(|cx| cx.set_output(0, rows_of(None, &sparse_row(cx)?)))
    .cpu(|cx| sparse_segment(cx, None))
    .gradient(|emit, call| {
        let rows = gather(emit, call.upstream(0), call.input(2))?;
        sum_by_index(emit, call, rows)
    });

const SPARSE_SEGMENT_MEAN: Op = SPARSE_SEGMENT_SUM
    .renamed("SparseSegmentMean")
    .attrs(&[
        "T: {half, bfloat16, float, double}",
        "Tidx: {int32, int64} = int32",
        "Tsegmentids: {int32, int64} = int32",
        "sparse_gradient: bool = false",
    ])
    .cpu(|cx| sparse_segment(cx, Some(|count| count)))
    .gradient(|emit, call| {
        let rows = share(emit, call, call.input(2), "Identity")?;
        sum_by_index(emit, call, rows)
    });

const SPARSE_SEGMENT_SQRT_N: Op = SPARSE_SEGMENT_MEAN
    .renamed("SparseSegmentSqrtN")
    .cpu(|cx| sparse_segment(cx, Some(f64::sqrt)))
    .gradient(|emit, call| {
        let rows = share(emit, call, call.input(2), "Sqrt")?;
        sum_by_index(emit, call, rows)
    });

fn sparse_row(cx: &dyn Operands) -> Result<PartialShape> {
    merge_dim(cx.length(1, "the indices")?, cx.length(2, "the segment ids")?)
        .map_err(|error| error.context("the numbers of indices and of segment ids"))?;
    row_shape(&cx.shape(0), &[None].into())
}

/// Rounds exactly as TensorFlow does. That sums a segment's first two to nine rows, then adds
/// the sums of blocks of eight, and scales a segment of one block by a reciprocal.
fn sparse_segment(cx: &mut KernelContext, divisor: Divisor) -> Result<()> {
    const BLOCK: usize = 8;
    let (data, row) = (cx.input(0), sparse_row(cx)?);
    let (picks, ids) = (indices_below(cx.input(1), data.shape()[0])?, sorted_ids(cx.input(2))?);
    let layout = [1, 1, data.shape()[0], exact(&row)?.element_count()];
    let shape = exact(&rows_of(Some(picks.len()), &row))?;
    let rows = widen(take_rows(cx.pool(), data, layout, &picks, &shape)?)?;

    let (mut row_blocks, mut block_ids) = (Vec::with_capacity(ids.len()), Vec::new());
    for run in ids.chunk_by(usize::eq) {
        for at in 0..run.len() {
            if at == 0 || (at >= 2 && (run.len() - at).is_multiple_of(BLOCK)) {
                block_ids.push(run[0]);
            }
            row_blocks.push(block_ids.len() - 1);
        }
    }
    let blocks = reduce_sorted(&rows, &row_blocks, Fold::Add)?;
    let mut output = reduce_sorted(&blocks, &block_ids, Fold::Add)?;
    divide(&mut output, &ids, divisor, BLOCK + 2)?;
    cx.set_output(0, narrow(output, cx.output_dtype(0))?)
}

/// Adds the gradients of the picked rows into the rows of the data that they came from.
fn sum_by_index(emit: &mut dyn Emit, call: &Backward, rows: Value) -> Result<Gradients> {
    let count = first_size(emit, call.input(0))?;
    Ok([Some(emit.op("UnsortedSegmentSum", &[rows, call.input(1), count])?)].into())
}

const UNSORTED_SEGMENT_SUM: Op = Op::new("UnsortedSegmentSum")
    .inputs(&["data: T", "segment_ids: Tindices", "num_segments: Tnumsegments"])
    .outputs(&["output: T"])
    .attrs(&[
        "T: numbertype",
        "Tindices: {int16, int32, int64}",
        "Tnumsegments: {int32, int64} = int32",
    ])
    .shape(|cx| cx.set_output(0, unsorted_shape(cx)?))
    .cpu(|cx| unsorted(cx, Fold::Add))
    .gradient(|emit, call| Ok([Some(gather_kept(emit, call.upstream(0), call.input(1))?)].into()));

const UNSORTED_SEGMENT_MAX: Op = UNSORTED_SEGMENT_SUM
    .renamed("UnsortedSegmentMax")
    .attrs(&[
        "T: realnumbertype",
        "Tindices: {int32, int64}",
        "Tnumsegments: {int32, int64} = int32",
    ])
    .cpu(|cx| unsorted(cx, Fold::Max))
    .gradient(extreme_gradient);

fn unsorted_shape(cx: &dyn Operands) -> Result<PartialShape> {
    Ok(rows_of(cx.size(2, "num_segments")?, &row_shape(&cx.shape(0), &cx.shape(1))?))
}

/// Rows with a negative id are dropped.
fn unsorted(cx: &mut KernelContext, fold: Fold) -> Result<()> {
    let (shape, dtype) = (exact(&unsorted_shape(cx)?)?, cx.input(0).dtype());
    let mut places = Vec::with_capacity(cx.input(1).len());
    for id in cx.input(1).to_ints()? {
        ensure!(id < shape[0] as i64, "segment id {id} is not below num_segments, {}", shape[0]);
        places.push(usize::try_from(id).unwrap_or(usize::MAX));
    }
    let rows = widen(cx.take_input(0))?;
    let mut output = match fold {
        Fold::Add => Tensor::zeros(rows.dtype(), &shape)?,
        _ => broadcast_to(cx.pool(), &widen(finite_limit(dtype, fold == Fold::Max)?)?, &shape)?,
    };
    fold.rows(&mut output, &places, &rows)?;
    cx.set_output(0, narrow(output, dtype)?)
}

fn finite_limit(dtype: DType, lowest: bool) -> Result<Tensor> {
    dispatch!(dtype, T in reals + [f16, bf16] => {
        Tensor::scalar(if lowest { T::MIN } else { T::MAX })
    })
}

/// The row of `segments` for each id, or zeros for a negative one.
fn gather_kept(emit: &mut dyn Emit, segments: Value, ids: Value) -> Result<Value> {
    // The rows and the ids move up by one, which makes room for a row of zeros.
    let (count, one) = (first_size(emit, segments)?, int32(emit, 1)?);
    let count = emit.op("AddV2", &[count, one])?;
    let places = emit.op("Range", &[one, count, one])?;
    let shifted = emit.op("UnsortedSegmentSum", &[segments, places, count])?;
    let ids = cast(emit, ids, DType::I64)?;
    let ids = with_scalar(emit, "Maximum", ids, -1.0)?;
    let ids = with_scalar(emit, "AddV2", ids, 1.0)?;
    gather(emit, shifted, ids)
}

/// The elements that equal their segment's extreme share its gradient equally.
fn extreme_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (data, ids) = (call.input(0), call.input(1));
    let extremes = gather_kept(emit, call.output(0), ids)?;
    let chosen = emit.op("Equal", &[data, extremes])?;
    let chosen = cast_like(emit, chosen, data)?;
    let count = first_size(emit, call.output(0))?;
    let ties = emit.op("UnsortedSegmentSum", &[chosen, ids, count])?;
    let ties = with_scalar(emit, "Maximum", ties, 1.0)?;
    let shares = emit.op("RealDiv", &[call.upstream(0), ties])?;
    let shares = gather_kept(emit, shares, ids)?;
    Ok([Some(emit.op("Mul", &[shares, chosen])?)].into())
}
