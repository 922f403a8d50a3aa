//! Vectors as plain arrays, which the compiler maps onto whatever the baseline target has.

use std::ops::{Add, Div, Mul, Sub};

use super::{Kernel, LANES, Vector};

#[inline(never)]
pub(super) fn run<K: Kernel>(kernel: K) {
    kernel.run::<Portable>();
}

#[derive(Clone, Copy)]
struct Portable([f32; LANES]);

impl Portable {
    #[inline(always)]
    fn from_fn(lane: impl Fn(usize) -> f32) -> Self {
        Self([lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)])
    }
}

macro_rules! operator {
    ($operator:ident, $method:ident) => {
        impl $operator for Portable {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|i| self.0[i].$method(other.0[i]))
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

impl Vector for Portable {
    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    unsafe fn read(source: *const f32, count: usize) -> Self {
        if count >= LANES {
            // SAFETY: the caller vouches for `LANES` values.
            return Self(unsafe { source.cast::<[f32; LANES]>().read() });
        }
        let mut lanes = [0.0; LANES];
        // SAFETY: the caller vouches for `count` values, and `lanes` holds more.
        unsafe { source.copy_to_nonoverlapping(lanes.as_mut_ptr(), count) };
        Self(lanes)
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count.min(LANES)` values.
        unsafe {
            if count >= LANES {
                target.cast::<[f32; LANES]>().write(self.0);
            } else {
                // A copy whose address is taken, so that `self` can stay in registers.
                let lanes = self.0;
                target.copy_from_nonoverlapping(lanes.as_ptr(), count);
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Without the instruction, `f32::mul_add` is a slow library call.
        self * factor + addend
    }

    #[inline(always)]
    fn if_less(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Self::from_fn(|i| if self.0[i] < bound.0[i] { then.0[i] } else { otherwise.0[i] })
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self::from_fn(|i| self.0[i].abs())
    }

    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        Self::from_fn(|i| self.0[i].copysign(sign.0[i]))
    }

    #[inline(always)]
    fn mantissa_to_exponent(self) -> Self {
        Self::from_fn(|i| f32::from_bits(self.0[i].to_bits() << 23))
    }
}
