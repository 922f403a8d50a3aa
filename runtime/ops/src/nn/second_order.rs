//! The gradients of the normalizations' backward ops, for second derivatives.

use runnel_core::{Backward, DType, Emit, Gradients, Result, Tensor, Value};

use super::channel_axis;
use crate::support::gradient::{cast_like, product, with_scalar};
use crate::support::indexing::{cast, reshape, size_from_end};

/// The gradient of `FusedBatchNormGrad` and its variants.
///
/// With `r` for one over the deviation, `n` for the normalized input and `g` for its first input,
/// the op gives `scale r P(g)`, the sums of `g n` and those of `g`. In training, `P` is
/// [`Batch::project`], and the statistics count as functions of the input.
pub(super) fn batch_norm(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let batch = Batch::new(emit, call)?;
    let Batch { r, n, .. } = batch;
    let (g, a) =
        (cast(emit, call.input(0), DType::F32)?, cast(emit, call.upstream(0), DType::F32)?);
    let mut per_channel = |vector| reshape(emit, vector, &batch.channel_shape);
    let (scale, b, c) = (
        per_channel(call.input(2))?,
        per_channel(call.upstream(1))?,
        per_channel(call.upstream(2))?,
    );
    let gain = product(emit, &[scale, r])?;

    let (projected_a, projected_g) = (batch.project(emit, a)?, batch.project(emit, g)?);
    let terms = [product(emit, &[gain, projected_a])?, product(emit, &[b, n])?];
    let for_g = emit.op("AddV2", &terms)?;
    let for_g = emit.op("AddV2", &[for_g, c])?;
    let for_scale = product(emit, &[r, a, projected_g])?;

    let mut for_n = product(emit, &[b, g])?;
    let mut through_r = emit.scalar_like(0.0, g)?;
    if batch.is_training {
        for (one, other) in [(a, g), (g, a)] {
            let overlap = batch.mean_of_product(emit, &[other, n])?;
            let term = product(emit, &[gain, overlap, one])?;
            for_n = emit.op("Sub", &[for_n, term])?;
        }
        let mean = batch.mean_of_product(emit, &[for_scale])?;
        through_r = product(emit, &[scale, mean, n])?;
    }
    let through_n = batch.project(emit, for_n)?;
    let for_x = emit.op("Sub", &[through_n, through_r])?;
    let for_x = product(emit, &[r, for_x])?;

    let for_scale = emit.op("Sum", &[for_scale, batch.axes])?;
    let (for_g, for_x) =
        (cast_like(emit, for_g, call.input(0))?, cast_like(emit, for_x, call.input(1))?);
    Ok([Some(for_g), Some(for_x), Some(for_scale)].into())
}

struct Batch {
    is_training: bool,
    /// All but that of the channels.
    axes: Value,
    /// The shape in which a value for each channel broadcasts.
    channel_shape: Vec<i32>,
    r: Value,
    n: Value,
}

impl Batch {
    fn new(emit: &mut dyn Emit, call: &Backward) -> Result<Self> {
        // The format has one letter for each axis.
        let rank = call.attr::<&str>("data_format")?.len() as i32;
        let channels = channel_axis(call.op.attrs(), rank as usize)? as i32;
        let axes = Vec::from_iter((0..rank).filter(|&axis| axis != channels));
        let axes = emit.constant(Tensor::vector(&axes)?)?;
        let channel_shape = Vec::from_iter((0..rank).map(|at| if at == channels { -1 } else { 1 }));

        let is_training = call.attr("is_training")?;
        let moment = |emit: &mut dyn Emit, of, given| match is_training {
            true => mean(emit, of, axes),
            false => reshape(emit, call.input(given), &channel_shape),
        };
        let x = cast(emit, call.input(1), DType::F32)?;
        let centre = moment(emit, x, 3)?;
        let centred = emit.op("Sub", &[x, centre])?;
        let squares = emit.op("Square", &[centred])?;
        let variance = moment(emit, squares, 4)?;
        let padded = with_scalar(emit, "AddV2", variance, call.attr::<f32>("epsilon")?.into())?;
        let r = emit.op("Rsqrt", &[padded])?;
        Ok(Self { is_training, axes, channel_shape, r, n: product(emit, &[centred, r])? })
    }

    fn mean_of_product(&self, emit: &mut dyn Emit, factors: &[Value]) -> Result<Value> {
        let product = product(emit, factors)?;
        mean(emit, product, self.axes)
    }

    /// Takes from `values` the parts that would only move the batch's mean and variance.
    fn project(&self, emit: &mut dyn Emit, values: Value) -> Result<Value> {
        if !self.is_training {
            return Ok(values);
        }
        let (shift, overlap) =
            (mean(emit, values, self.axes)?, self.mean_of_product(emit, &[values, self.n])?);
        let parts = [emit.op("Sub", &[values, shift])?, product(emit, &[overlap, self.n])?];
        emit.op("Sub", &parts)
    }
}

fn mean(emit: &mut dyn Emit, values: Value, axes: Value) -> Result<Value> {
    emit.op_with("Mean", &[values, axes], &[("keep_dims", true.into())])
}

/// The gradient of `LRNGrad`.
///
/// With `W` for the sum over neighbouring channels and `n` for `bias + alpha W(x x)`, the op takes
/// `g`, `x` and `y`, and gives `g n^-beta + k x W(g y / n)`, where `k` is `-2 alpha beta`.
pub(super) fn local_response(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let [g, x, y, a] = [call.input(0), call.input(1), call.input(2), call.upstream(0)];
    let attr = |name| call.attr::<f32>(name).map(f64::from);
    let (alpha, beta) = (attr("alpha")?, attr("beta")?);
    let band = neighbourhoods(emit, x, call.attr("depth_radius")?)?;
    let scaled_sums = |emit: &mut dyn Emit, scale, factors: &[Value]| {
        let values = product(emit, factors)?;
        let sums = emit.op("BatchMatMulV2", &[values, band])?;
        with_scalar(emit, "Mul", sums, scale)
    };
    let n = scaled_sums(emit, alpha, &[x, x])?;
    let n = with_scalar(emit, "AddV2", n, attr("bias")?)?;
    let (over_n, power) = (emit.op("Reciprocal", &[n])?, with_scalar(emit, "Pow", n, -beta)?);

    let (k, direct) = (-2.0 * alpha * beta, product(emit, &[a, power])?);
    let spread = scaled_sums(emit, k, &[a, x])?;
    let (for_y, indirect) =
        (product(emit, &[spread, g, over_n])?, product(emit, &[spread, y, over_n])?);
    let for_g = emit.op("AddV2", &[direct, indirect])?;

    let steepened = with_scalar(emit, "Mul", direct, beta)?;
    let both = emit.op("AddV2", &[steepened, indirect])?;
    let through_n = scaled_sums(emit, -2.0 * alpha, &[both, g, over_n])?;
    let beside_x = scaled_sums(emit, k, &[g, y, over_n])?;
    let terms = [product(emit, &[x, through_n])?, product(emit, &[a, beside_x])?];
    Ok([Some(for_g), Some(emit.op("AddV2", &terms)?), Some(for_y)].into())
}

/// A matrix with ones where two channels of `images` are at most `radius` apart.
fn neighbourhoods(emit: &mut dyn Emit, images: Value, radius: i64) -> Result<Value> {
    let channels = size_from_end(emit, images, 1)?;
    let inputs = [emit.op("Pack", &[channels, channels])?, emit.scalar_like(1.0, images)?];
    let ones = emit.op("Fill", &inputs)?;
    let inputs = [emit.constant(Tensor::scalar(radius)?)?, cast(emit, channels, DType::I64)?];
    let radius = emit.op("Minimum", &inputs)?;
    emit.op("MatrixBandPart", &[ones, radius, radius])
}
