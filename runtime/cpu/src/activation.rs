//! The activations that can end a product or a convolution.

use std::f32::consts::LOG2_E;

use crate::Function;
use crate::simd::{Isa, Kernel, LANES, Vector};

/// The last step of an [`Epilogue`](crate::Epilogue). Each keeps NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    #[default]
    Identity,
    Relu,
    Relu6,
    /// Holds the slope below zero.
    LeakyRelu(f32),
    /// `x * sigmoid(x)`.
    Swish,
    /// `relu6(x + 3) / 6`.
    HardSigmoid,
    /// `x * relu6(x + 3) / 6`.
    HardSwish,
    Function(Function),
}

impl Activation {
    /// Whether it needs so few registers that it can run beside a tile's sums.
    #[inline(always)]
    pub(crate) fn fits_in_tile(self) -> bool {
        matches!(self, Self::Identity | Self::Relu | Self::Relu6)
    }

    /// Applies an activation that does not [fit in a tile](Self::fits_in_tile).
    pub(crate) fn apply(self, isa: Isa, values: &mut [f32]) {
        match self {
            Self::Identity | Self::Relu | Self::Relu6 => {}
            Self::LeakyRelu(slope) => isa.run(Map(LeakyRelu(slope), values)),
            Self::Swish => isa.run(Map(Swish, values)),
            Self::HardSigmoid => isa.run(Map(HardSigmoid, values)),
            Self::HardSwish => isa.run(Map(HardSwish, values)),
            Self::Function(function) => function.apply(isa, values),
        }
    }
}

trait Curve {
    fn at<V: Vector>(&self, x: V) -> V;
}

struct Map<'a, C>(C, &'a mut [f32]);

impl<C: Curve> Kernel for Map<'_, C> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self(curve, values) = self;
        let (vectors, tail) = values.as_chunks_mut::<LANES>();
        for vector in vectors {
            curve.at(V::load(vector)).store(vector);
        }
        if !tail.is_empty() {
            curve.at(V::load(tail)).store(tail);
        }
    }
}

struct LeakyRelu(f32);

impl Curve for LeakyRelu {
    #[inline(always)]
    fn at<V: Vector>(&self, x: V) -> V {
        V::splat(0.0).if_less(x, x, x * V::splat(self.0))
    }
}

struct HardSigmoid;

impl Curve for HardSigmoid {
    #[inline(always)]
    fn at<V: Vector>(&self, x: V) -> V {
        (x + V::splat(3.0)).at_least(V::splat(0.0)).at_most(V::splat(6.0)) * V::splat(1.0 / 6.0)
    }
}

struct HardSwish;

impl Curve for HardSwish {
    #[inline(always)]
    fn at<V: Vector>(&self, x: V) -> V {
        x * HardSigmoid.at(x)
    }
}

/// Some networks spend a fifth of their time here, so this has an exponential of its own: a
/// quotient, which shares the one division that the sigmoid needs anyway.
struct Swish;

impl Curve for Swish {
    #[inline(always)]
    fn at<V: Vector>(&self, x: V) -> V {
        // Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
        // For |r| <= 1/2, 2^r is (even + r) / (even - r) to within 5e-7, with `even` this in r².
        const EVEN: [f32; 2] = [0.11523606, 2.8854082];

        // At the lower limit the power of two is infinite, and the result zero.
        let limited = x.at_least(V::splat(-88.7)).at_most(V::splat(80.0));
        let rounded = limited.mul_add(V::splat(-LOG2_E), V::splat(ROUNDER));
        let r = limited.mul_add(V::splat(-LOG2_E), V::splat(ROUNDER) - rounded);
        let even = (r * r).mul_add(V::splat(EVEN[0]), V::splat(EVEN[1]));
        let below = even - r;
        x * (below / (even + r).mul_add(rounded.mantissa_to_exponent(), below))
    }
}
