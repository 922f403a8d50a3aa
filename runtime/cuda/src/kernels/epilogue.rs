//! What follows a product or a convolution: `activation(sums + bias + residual)`.

use runnel_core::{Attrs, Result, Tensor, ensure, invalid};

use crate::gpu::Gpu;
use crate::launch::Launch;
use crate::source::{Source, source};

/// In the order of prelude.cu's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activation {
    Linear,
    Relu,
    Relu6,
    LeakyRelu,
    Sigmoid,
    Swish,
    HardSigmoid,
    HardSwish,
    Tanh,
    Elu,
    Gelu,
    GeluTanh,
}

#[derive(Clone, Copy)]
pub(super) struct Epilogue<'a> {
    pub bias: Option<&'a Tensor>,
    pub residual: Option<&'a Tensor>,
    pub activation: Activation,
    leak: f32,
}

impl<'a> Epilogue<'a> {
    pub const NONE: Self =
        Self { bias: None, residual: None, activation: Activation::Linear, leak: 0.0 };

    pub fn new(attrs: &Attrs, [bias, residual]: [Option<&'a Tensor>; 2]) -> Result<Self> {
        let activation = match attrs.get("activation")? {
            "Identity" => Activation::Linear,
            "Relu" => Activation::Relu,
            "Relu6" => Activation::Relu6,
            "LeakyRelu" => Activation::LeakyRelu,
            "Sigmoid" => Activation::Sigmoid,
            "Swish" => Activation::Swish,
            "HardSigmoid" => Activation::HardSigmoid,
            "HardSwish" => Activation::HardSwish,
            "Tanh" => Activation::Tanh,
            "Elu" => Activation::Elu,
            "Gelu" => Activation::Gelu,
            "GeluTanh" => Activation::GeluTanh,
            other => return Err(invalid!("the GPU has no activation {other:?}")),
        };
        Ok(Self { bias, residual, activation, leak: attrs.get("alpha")? })
    }

    pub fn is_none(self) -> bool {
        self.bias.is_none() && self.residual.is_none() && self.activation == Activation::Linear
    }

    /// Whether cuBLASLt has this epilogue. Its GELU is the approximation, so we leave that alone.
    pub fn suits_blas(self) -> bool {
        matches!(self.activation, Activation::Linear | Activation::Relu)
    }

    pub fn expect_fit(self, output: &Tensor, channels: usize) -> Result<()> {
        ensure!(self.bias.is_none_or(|bias| bias.len() == channels), "the bias does not fit");
        ensure!(
            self.residual.is_none_or(|it| it.len() == output.len()),
            "the residual does not fit"
        );
        Ok(())
    }

    /// Adds the `Epilogue` of prelude.cu, for an output whose last axis has `channels`.
    pub fn push(self, launch: &mut Launch<'a>, output: &Tensor, channels: usize) -> Result<()> {
        self.expect_fit(output, channels)?;
        launch.optional(self.bias)?.optional(self.residual)?;
        launch.sizes([self.activation as usize])?.float(self.leak);
        Ok(())
    }

    /// Writes `output` from the sum of `parts`, which are one or more of its size, or itself.
    pub fn finish(
        self,
        gpu: &'a Gpu,
        parts: &'a Tensor,
        output: &'a Tensor,
        channels: usize,
    ) -> Result<()> {
        let mut launch = Launch::new(gpu);
        self.push(launch.tensor(parts)?.tensor(output)?, output, channels)?;
        launch.sizes([output.len(), parts.len() / output.len(), channels])?;
        // SAFETY: the arguments are finish.cu's, and their sizes have been checked.
        unsafe { launch.run(&source!("finish", ""), output.len()) }
    }
}

pub(super) fn sources() -> Vec<Source> {
    vec![source!("finish", "")]
}
