//! From matrices to a band of their diagonals, and back.

use runnel_core::{
    Backward, Dim, Emit, Gradients, KernelContext, Op, PartialShape, Result, Tensor, ensure,
    invalid, merge_dim,
};

use crate::support::indexing::{op_like, size_from_end};
use crate::support::movement::Region;
use crate::support::operands::{Operands, exact};
use crate::support::{CpuContext, broadcast_to};

const ATTRS: &[&str] =
    &["T: type", "align: {'LEFT_RIGHT', 'RIGHT_LEFT', 'LEFT_LEFT', 'RIGHT_RIGHT'} = 'RIGHT_LEFT'"];

pub(super) const MATRIX_DIAG: Op = Op::new("MatrixDiagV3")
    .inputs(&["diagonal: T", "k: int32", "num_rows: int32", "num_cols: int32", "padding_value: T"])
    .outputs(&["output: T"])
    .attrs(ATTRS)
    .shape(|cx| cx.set_output(0, matrices_shape(cx)?))
    .cpu(|cx| {
        let mut output = padding(cx, &matrices_shape(cx)?)?;
        for_each_diagonal(cx, &output.shape().clone(), &mut |in_matrices, in_band| {
            in_matrices.copy(&mut output, cx.input(0), in_band)
        })?;
        cx.set_output(0, output)
    })
    .gradient(|emit, call| {
        let inputs = [call.upstream(0), call.input(1), emit.op("ZerosLike", &[call.input(4)])?];
        Ok([Some(op_like(emit, "MatrixDiagPartV3", &inputs, call, &["align"])?)].into())
    });

pub(super) const MATRIX_DIAG_PART: Op = Op::new("MatrixDiagPartV3")
    .inputs(&["input: T", "k: int32", "padding_value: T"])
    .outputs(&["diagonal: T"])
    .attrs(ATTRS)
    .shape(|cx| cx.set_output(0, band_shape(cx)?))
    .cpu(|cx| {
        let mut output = padding(cx, &band_shape(cx)?)?;
        for_each_diagonal(cx, cx.input(0).shape(), &mut |in_matrices, in_band| {
            in_band.copy(&mut output, cx.input(0), in_matrices)
        })?;
        cx.set_output(0, output)
    })
    .gradient(band_gradient);

/// The first and last diagonals. The main one is 0, and those above it are positive.
#[derive(Clone, Copy)]
struct Band {
    lower: i64,
    upper: i64,
}

impl Band {
    fn of(op: &dyn Operands) -> Result<Option<Self>> {
        ensure!(op.shape(1).rank().is_none_or(|rank| rank <= 1), "k must be a scalar or a vector");
        op.ranked(op.count() - 1, 0, "padding_value")?;
        match op.ints(1).as_deref() {
            None => Ok(None),
            Some(&[only]) => Ok(Some(Self { lower: only, upper: only })),
            Some(&[lower, upper]) if lower <= upper => Ok(Some(Self { lower, upper })),
            Some(k) => Err(invalid!("k must be one diagonal, or two in rising order, not {k:?}")),
        }
    }

    fn count(self) -> usize {
        (self.upper - self.lower + 1) as usize
    }

    /// The row and the column at which the longest diagonal starts.
    fn corner(self) -> [usize; 2] {
        [(-self.upper).max(0) as usize, self.lower.max(0) as usize]
    }

    fn longest(self, rows: usize, cols: usize) -> usize {
        let [row, col] = self.corner();
        rows.saturating_sub(row).min(cols.saturating_sub(col))
    }
}

fn band_shape(op: &dyn Operands) -> Result<PartialShape> {
    let shape = op.shape(0).with_rank_at_least(2)?;
    let (Some(band), Some([batch @ .., rows, cols])) = (Band::of(op)?, shape.dims()) else {
        return Ok(PartialShape::UNKNOWN);
    };
    if let (Some(rows), Some(cols)) = (*rows, *cols) {
        for k in [band.lower, band.upper] {
            let is_inside = k == 0 || (-(rows as i64) < k && k < cols as i64);
            ensure!(is_inside, "a matrix of {rows} by {cols} has no diagonal {k}");
        }
    }
    let count = (band.count() > 1).then_some(Some(band.count()));
    let longest = rows.zip(*cols).map(|(rows, cols)| band.longest(rows, cols));
    Ok(batch.iter().copied().chain(count).chain([longest]).collect())
}

fn matrices_shape(op: &dyn Operands) -> Result<PartialShape> {
    let (shape, band) = (op.shape(0).with_rank_at_least(1)?, Band::of(op)?);
    let asked = op.scalar(2, "num_rows")?.zip(op.scalar(3, "num_cols")?);
    let (Some(band), Some([outer @ .., longest])) = (band, shape.dims()) else {
        return Ok(PartialShape::UNKNOWN);
    };
    let batch = match (band.count(), outer) {
        (1, batch) => batch,
        (count, [batch @ .., given]) if merge_dim(*given, Some(count)).is_ok() => batch,
        (count, _) => {
            return Err(invalid!("k names {count} diagonals, but their shape is {shape}"));
        }
    };
    let matrix = match longest.zip(asked) {
        Some((longest, asked)) => {
            matrix_size(band.corner().map(|skipped| skipped + longest), asked)?
        }
        None => [None; 2],
    };
    Ok([batch, &matrix].concat().into())
}

/// A size of -1 is the least that holds the band; two of them make the matrix square.
fn matrix_size(least: [usize; 2], (rows, cols): (i64, i64)) -> Result<[Dim; 2]> {
    if (rows, cols) == (-1, -1) {
        return Ok([Some(least[0].max(least[1])); 2]);
    }
    let size = |asked: i64, least: usize| {
        if asked == -1 {
            Some(least)
        } else {
            usize::try_from(asked).ok().filter(|&size| size >= least)
        }
    };
    let sizes = [size(rows, least[0]), size(cols, least[1])];
    ensure!(
        !sizes.contains(&None) && (sizes[0] == Some(least[0]) || sizes[1] == Some(least[1])),
        "{rows} by {cols} does not fit the diagonals: it must be at least {least:?}, and equal in one"
    );
    Ok(sizes)
}

fn padding(cx: &KernelContext, shape: &PartialShape) -> Result<Tensor> {
    broadcast_to(cx.pool(), cx.input(cx.count() - 1), &exact(shape)?)
}

/// Calls `visit` with the place of each diagonal, in matrices of shape `dims` and in their band.
fn for_each_diagonal(
    cx: &KernelContext,
    dims: &[usize],
    visit: &mut dyn FnMut(&Region, &Region) -> Result<()>,
) -> Result<()> {
    let (Some(band), &[ref batch @ .., rows, cols]) = (Band::of(cx)?, dims) else { return Ok(()) };
    let (batch, longest) = (batch.iter().product(), band.longest(rows, cols));
    if batch == 0 || longest == 0 {
        return Ok(());
    }
    let align: &str = cx.attr("align")?;
    for (index, k) in (band.lower..=band.upper).rev().enumerate() {
        let diagonal = Band { lower: k, upper: k };
        let ([row, col], len) = (diagonal.corner(), diagonal.longest(rows, cols));
        let is_left = (k >= 0 && align.starts_with("LEFT")) || (k <= 0 && align.ends_with("LEFT"));
        let region = |origin, strides: [usize; 2]| Region {
            origin,
            dims: [batch, len][..].into(),
            strides: strides.iter().map(|&stride| stride as isize).collect(),
        };
        let start = index * longest + if is_left { 0 } else { longest - len };
        if len > 0 {
            let in_matrices = region(row * cols + col, [rows * cols, cols + 1]);
            visit(&in_matrices, &region(start, [band.count() * longest, 1]))?;
        }
    }
    Ok(())
}

fn band_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (rows, cols) =
        (size_from_end(emit, call.input(0), 2)?, size_from_end(emit, call.input(0), 1)?);
    let inputs =
        [call.upstream(0), call.input(1), rows, cols, emit.op("ZerosLike", &[call.input(2)])?];
    Ok([Some(op_like(emit, "MatrixDiagV3", &inputs, call, &["align"])?)].into())
}
