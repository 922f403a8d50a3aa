//! What follows a convolution, as far as it comes to `activation(x * scale + bias + residual)`.

use runnel_core::{AttrValue, NodeId, Port, Result, Tensor};

use super::activation;
use crate::passes::fuse::Rewriter;
use crate::passes::fuse::tensors::{dims, sole_reader};

pub(super) struct Ending {
    pub last: NodeId,
    channels: usize,
    scale: PerChannel,
    bias: PerChannel,
    residual: Option<Port>,
    activation: &'static str,
    /// The slope of a `LeakyRelu`.
    alpha: Option<f32>,
}

/// One value for each channel.
#[derive(Clone)]
enum PerChannel {
    Absent,
    Constant(Vec<f32>),
    Computed(Port),
}

impl Ending {
    pub(super) fn after(graph: &Rewriter, conv: NodeId, channels: usize) -> Self {
        let mut ending = Self {
            last: conv,
            channels,
            scale: PerChannel::Absent,
            bias: PerChannel::Absent,
            residual: None,
            activation: "Identity",
            alpha: None,
        };
        let is_beside = |node: NodeId| graph.device_type(node) == graph.device_type(conv);
        loop {
            if let Some((name, last)) =
                activation::after(graph, ending.last).filter(|it| is_beside(it.1))
            {
                let alpha = graph.node(last).op.attrs().get("alpha").ok();
                return Self { last, activation: name, alpha, ..ending };
            }
            match sole_reader(graph, ending.last) {
                Some((next, slot))
                    if is_beside(next) && ending.take_in(graph, next, slot).is_some() =>
                {
                    ending.last = next;
                }
                _ => return ending,
            }
        }
    }

    /// Takes in a node that reads the ending so far at `slot`, or else changes nothing.
    fn take_in(&mut self, graph: &Rewriter, next: NodeId, slot: usize) -> Option<()> {
        let node = graph.node(next);
        let other = || node.inputs[1 - slot];
        match (node.op.name(), slot) {
            ("Identity", _) => Some(()),
            ("BiasAdd", 0) if node.op.attrs().get("data_format") == Ok("NHWC") => {
                (dims(graph, other())?[..] == [self.channels]).then_some(())?;
                self.add(self.per_channel(graph, other())?)
            }
            ("Add" | "AddV2" | "AddN", _) if node.inputs.len() == 2 => {
                let is_bias = node.op.name() != "AddN";
                let bias = self.per_channel(graph, other()).filter(|_| is_bias);
                bias.and_then(|bias| self.add(bias)).or_else(|| self.add_residual(graph, other()))
            }
            ("Sub", 0) => self.add(self.per_channel(graph, other())?.map(|value| -value)?),
            ("Mul", _) => self.multiply(self.per_channel(graph, other())?),
            ("RealDiv", 0) => self.multiply(self.per_channel(graph, other())?.map(f32::recip)?),
            _ => None,
        }
    }

    /// A tensor that varies along the channels only, and so leaves the output's shape as it is.
    fn per_channel(&self, graph: &Rewriter, port: Port) -> Option<PerChannel> {
        let shape = dims(graph, port).filter(|shape| shape.rank() <= 4)?;
        let is_vector =
            shape.last() == Some(&self.channels) && shape.element_count() == self.channels;
        match graph.constant(port) {
            Some(constant) if is_vector || shape.element_count() == 1 => {
                let values = constant.as_slice::<f32>().ok()?.iter().copied().cycle();
                Some(PerChannel::Constant(values.take(self.channels).collect()))
            }
            _ => is_vector.then_some(PerChannel::Computed(port)),
        }
    }

    fn add(&mut self, addend: PerChannel) -> Option<()> {
        self.bias = self.bias.combine(addend, |a, b| a + b)?;
        Some(())
    }

    fn multiply(&mut self, factor: PerChannel) -> Option<()> {
        self.residual.is_none().then_some(())?;
        let bias = match self.bias {
            PerChannel::Absent => PerChannel::Absent,
            _ => self.bias.combine(factor.clone(), |a, b| a * b)?,
        };
        (self.scale, self.bias) = (self.scale.combine(factor, |a, b| a * b)?, bias);
        Some(())
    }

    fn add_residual(&mut self, graph: &Rewriter, addend: Port) -> Option<()> {
        let fits =
            self.residual.is_none() && dims(graph, addend)? == dims(graph, self.last.output(0))?;
        fits.then(|| self.residual = Some(addend))
    }

    pub(super) fn attrs(&self) -> impl Iterator<Item = (&'static str, AttrValue)> {
        let alpha = self.alpha.map(|alpha| ("alpha", alpha.into()));
        [("activation", self.activation.into())].into_iter().chain(alpha)
    }

    /// The fused op's `scale`, `bias` and `residual`.
    pub(super) fn into_operands(self, graph: &mut Rewriter) -> Result<[Port; 3]> {
        let absent = graph.add_constant(self.last, "absent", Tensor::default())?;
        let mut operand = |label, values| match values {
            PerChannel::Absent => Ok(absent),
            PerChannel::Constant(values) => {
                graph.add_constant(self.last, label, Tensor::vector(&values)?)
            }
            PerChannel::Computed(port) => Ok(port),
        };
        Ok([
            operand("scale", self.scale)?,
            operand("bias", self.bias)?,
            self.residual.unwrap_or(absent),
        ])
    }
}

impl PerChannel {
    fn map(self, change: impl Fn(f32) -> f32) -> Option<Self> {
        let Self::Constant(values) = self else { return None };
        Self::if_finite(values.into_iter().map(change).collect())
    }

    fn combine(&self, other: Self, combine: fn(f32, f32) -> f32) -> Option<Self> {
        match (self, other) {
            (Self::Absent, other) => Some(other),
            (Self::Constant(a), Self::Constant(b)) => {
                Self::if_finite(a.iter().zip(b).map(|(&a, b)| combine(a, b)).collect())
            }
            _ => None,
        }
    }

    /// With infinities, the order of the operations would decide between them and NaN.
    fn if_finite(values: Vec<f32>) -> Option<Self> {
        values.iter().all(|value| value.is_finite()).then_some(Self::Constant(values))
    }
}
