//! The layers of neural networks that are neither convolution nor pooling.

mod activation_grad;
mod batch_norm;
mod batch_norm_grad;
mod bias;
mod fake_quant;
mod local_response;
mod second_order;
mod softmax;

use runnel_core::{Attrs, Op, Result, ensure};

pub(crate) const OPS: &[Op] = &[
    bias::BIAS_ADD,
    bias::BIAS_ADD_GRAD,
    batch_norm::FUSED_BATCH_NORM,
    batch_norm::FUSED_BATCH_NORM_V2,
    batch_norm::FUSED_BATCH_NORM_V3,
    batch_norm_grad::FUSED_BATCH_NORM_GRAD,
    batch_norm_grad::FUSED_BATCH_NORM_GRAD_V2,
    batch_norm_grad::FUSED_BATCH_NORM_GRAD_V3,
    fake_quant::FAKE_QUANT,
    fake_quant::FAKE_QUANT_GRADIENT,
    local_response::LRN,
    local_response::LRN_GRAD,
    softmax::CROSS_ENTROPY,
    softmax::SOFTMAX,
    softmax::LOG_SOFTMAX,
    softmax::SPARSE_CROSS_ENTROPY,
    activation_grad::RELU_GRAD,
    activation_grad::RELU6_GRAD,
    activation_grad::LEAKY_RELU_GRAD,
    activation_grad::ELU_GRAD,
    activation_grad::SELU_GRAD,
    activation_grad::SOFTPLUS_GRAD,
    activation_grad::SIGMOID_GRAD,
    activation_grad::TANH_GRAD,
    activation_grad::SQRT_GRAD,
    activation_grad::RSQRT_GRAD,
];

/// The axis of the channels in a tensor of rank 2 or more.
fn channel_axis(attrs: &Attrs, rank: usize) -> Result<usize> {
    ensure!(rank >= 2, "the input must have rank 2 or more, not {rank}");
    Ok(if attrs.get::<&str>("data_format")?.starts_with("NC") { 1 } else { rank - 1 })
}

/// Where the channels lie in a tensor: it is a sequence of blocks of `count` runs.
#[derive(Clone, Copy)]
struct Channels {
    axis: usize,
    count: usize,
    /// How many neighbouring elements belong to one channel.
    run: usize,
}

impl Channels {
    fn of(attrs: &Attrs, dims: &[usize]) -> Result<Self> {
        let axis = channel_axis(attrs, dims.len())?;
        Ok(Self { axis, count: dims[axis], run: dims[axis + 1..].iter().product() })
    }

    /// The length of a block; never zero, so that an empty tensor can be cut into them too.
    fn block(self) -> usize {
        (self.count * self.run).max(1)
    }

    /// Calls `visit` with each of `values` and its channel's entry in `states`.
    fn fold<T: Copy, S>(self, values: &[T], states: &mut [S], visit: impl Fn(&mut S, T)) {
        for block in values.chunks(self.block()) {
            for (state, run) in states.iter_mut().zip(block.chunks(self.run)) {
                run.iter().for_each(|&value| visit(state, value));
            }
        }
    }
}
