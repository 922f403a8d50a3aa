//! Ops that sort values into bins.

use runnel_core::{KernelContext, Op, PartialShape, Result, Tensor, ensure, invalid};

use crate::support::accumulate::Fold;
use crate::support::movement::put_rows;
use crate::support::operands::{Operands, exact};
use crate::support::{CpuContext, Number, Real, broadcast_to, same_shape};

pub(super) const BUCKETIZE: Op = Op::new("Bucketize")
    .inputs(&["input: T"])
    .outputs(&["output: int32"])
    .attrs(&["T: {int32, int64, float, double}", "boundaries: list(float)"])
    .shape(same_shape)
    .cpu(bucketize)
    .no_gradient();

fn bucketize(cx: &mut KernelContext) -> Result<()> {
    let (boundaries, dtype): (&[f32], _) = (cx.attr("boundaries")?, cx.input(0).dtype());
    ensure!(!boundaries.windows(2).any(|pair| pair[1] < pair[0]), "the boundaries must be sorted");
    let bucket = |value: f64| {
        // TensorFlow compares an integer with a boundary as a float.
        let value = if dtype.is_float() { value } else { f64::from(value as f32) };
        boundaries.partition_point(|&boundary| value >= boundary.into() || value.is_nan()) as i32
    };
    dispatch!(dtype, T in floats + [i32, i64] => cx.map_unary_to(|value: T| bucket(value.as_f64())))
}

pub(super) const BINCOUNT: Op = Op::new("Bincount")
    .inputs(&["arr: int32", "size: int32", "weights: T"])
    .outputs(&["bins: T"])
    .attrs(&["T: {int32, int64, float, double}"])
    .shape(|cx| cx.set_output(0, flat_bins(cx)?))
    .cpu(|cx| count(cx, flat_bins(cx)?, false))
    .no_gradient();

pub(super) const DENSE_BINCOUNT: Op = BINCOUNT
    .renamed("DenseBincount")
    .inputs(&["input: Tidx", "size: Tidx", "weights: T"])
    .outputs(&["output: T"])
    .attrs(&[
        "Tidx: {int32, int64}",
        "T: {int32, int64, float, double}",
        "binary_output: bool = false",
    ])
    .shape(|cx| cx.set_output(0, bins_by_row(cx)?))
    .cpu(|cx| count(cx, bins_by_row(cx)?, cx.attr("binary_output")?));

fn flat_bins(cx: &dyn Operands) -> Result<PartialShape> {
    Ok([cx.size(1, "the number of bins")?].into())
}

fn bins_by_row(cx: &dyn Operands) -> Result<PartialShape> {
    let (input, bins) = (cx.shape(0), flat_bins(cx)?);
    match input.dims() {
        None => Ok(PartialShape::UNKNOWN),
        Some([] | [_]) => Ok(bins),
        Some(&[rows, _]) => Ok([rows, bins.dim(0)].into()),
        Some(_) => Err(invalid!("the input must have rank 2 or less, but has shape {input}")),
    }
}

/// Values beyond the last bin are left out. Empty weights are ones.
fn count(cx: &mut KernelContext, shape: PartialShape, binary: bool) -> Result<()> {
    let (input, weights, shape) = (cx.input(0), cx.input(2), exact(&shape)?);
    ensure!(
        weights.is_empty() || weights.shape() == input.shape(),
        "the weights must be empty or have the input's shape, {}, not {}",
        input.shape(),
        weights.shape()
    );
    let mut output = Tensor::zeros(weights.dtype(), &shape)?;
    let row_len = if shape.rank() == 2 { input.shape()[1] } else { input.len() };
    let (bins, mut places) = (shape[shape.rank() - 1], Vec::with_capacity(input.len()));
    for (at, value) in input.to_ints()?.into_iter().enumerate() {
        let bin =
            usize::try_from(value).map_err(|_| invalid!("value {value}, at {at}, is negative"))?;
        places.push(if bin < bins { at / row_len * bins + bin } else { usize::MAX });
    }
    let one = dispatch!(weights.dtype(), T in floats + [i32, i64] => Tensor::scalar(T::ONE))?;
    let ones = || broadcast_to(cx.pool(), &one, input.shape());
    match (binary, weights.is_empty()) {
        (true, _) => put_rows(&mut output, &places, &ones()?)?,
        (false, true) => Fold::Add.rows(&mut output, &places, &ones()?)?,
        (false, false) => Fold::Add.rows(&mut output, &places, weights)?,
    }
    cx.set_output(0, output)
}
