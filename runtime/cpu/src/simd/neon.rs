//! Vectors in pairs of NEON registers, with fused multiply-add.

use std::arch::aarch64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::{Kernel, LANES, Vector};

#[target_feature(enable = "neon")]
#[inline(never)]
pub(super) fn run<K: Kernel>(kernel: K) {
    kernel.run::<Neon>();
}

/// Private, so that its methods can only be reached through `run`.
#[derive(Clone, Copy)]
struct Neon([float32x4_t; 2]);

/// Evaluates intrinsics that touch no memory, with each name standing for one half of its vector.
macro_rules! halves {
    ($($name:ident = $vector:expr),* => $intrinsics:expr) => {
        // SAFETY: `Neon` is only used below `run`, whose caller vouches for NEON.
        Neon(unsafe {
            [{ $(let $name = $vector.0[0];)* $intrinsics }, { $(let $name = $vector.0[1];)* $intrinsics }]
        })
    };
}

macro_rules! operator {
    ($operator:ident, $method:ident, $intrinsic:ident) => {
        impl $operator for Neon {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                halves!(a = self, b = other => $intrinsic(a, b))
            }
        }
    };
}

operator!(Add, add, vaddq_f32);
operator!(Sub, sub, vsubq_f32);
operator!(Mul, mul, vmulq_f32);
operator!(Div, div, vdivq_f32);

impl Vector for Neon {
    #[inline(always)]
    fn splat(value: f32) -> Self {
        halves!(=> vdupq_n_f32(value))
    }

    #[inline(always)]
    unsafe fn read(source: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; LANES];
        // SAFETY: the caller vouches for `count.min(LANES)` values.
        unsafe {
            if count >= LANES {
                return Self([vld1q_f32(source), vld1q_f32(source.add(4))]);
            }
            source.copy_to_nonoverlapping(lanes.as_mut_ptr(), count);
            Self([vld1q_f32(lanes.as_ptr()), vld1q_f32(lanes[4..].as_ptr())])
        }
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count.min(LANES)` values.
        unsafe {
            if count >= LANES {
                vst1q_f32(target, self.0[0]);
                vst1q_f32(target.add(4), self.0[1]);
            } else {
                // A copy whose address is taken, so that `self` can stay in registers.
                let halves = self.0;
                target.copy_from_nonoverlapping(halves.as_ptr().cast(), count);
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        halves!(a = self, b = factor, c = addend => vfmaq_f32(c, a, b))
    }

    #[inline(always)]
    fn if_less(self, bound: Self, then: Self, otherwise: Self) -> Self {
        halves!(a = self, b = bound, c = then, d = otherwise => vbslq_f32(vcltq_f32(a, b), c, d))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        halves!(a = self => vabsq_f32(a))
    }

    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        halves!(a = self, b = sign => vbslq_f32(vdupq_n_u32(1 << 31), b, a))
    }

    #[inline(always)]
    fn mantissa_to_exponent(self) -> Self {
        halves!(a = self => vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a))))
    }
}
