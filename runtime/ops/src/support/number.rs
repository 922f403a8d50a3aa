//! The arithmetic that generic kernels are written against.

use std::ops::{Add, Div, Mul, Sub};

use num_traits::{FloatConst, PrimInt, WrappingNeg, WrappingShl, WrappingShr};
use runnel_core::{Complex, Element};

/// An integer, f32, f64 or complex number.
///
/// Integers wrap in TensorFlow, while Rust's operators panic in a debug build, so code that may
/// see integers uses [`plus`](Self::plus), [`minus`](Self::minus) and [`times`](Self::times).
pub trait Number:
    Element + Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;

    /// Converts as `as` does.
    fn from_f64(value: f64) -> Self;

    #[inline]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline]
    fn minus(self, other: Self) -> Self {
        self - other
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        self * other
    }
}

/// A number that is not complex.
pub trait Real: Number + PartialOrd {
    /// Below or equal to every value: the minimum, or minus infinity.
    const LOWEST: Self;
    const HIGHEST: Self;

    fn as_f64(self) -> f64;

    /// The greater of the two, or NaN if either is.
    #[inline]
    fn greater(self, other: Self) -> Self {
        if self > other || self.partial_cmp(&self).is_none() { self } else { other }
    }

    /// The lesser of the two, or NaN if either is.
    #[inline]
    fn lesser(self, other: Self) -> Self {
        if self < other || self.partial_cmp(&self).is_none() { self } else { other }
    }
}

/// f32 or f64.
pub trait Float: Real + num_traits::Float + num_traits::NumAssign + FloatConst {}

pub trait Integer: Real + PrimInt + WrappingNeg + WrappingShl + WrappingShr + Into<i128> {}

macro_rules! reals {
    ($kind:ident: $($type:ty),*; $lowest:ident, $highest:ident; $arithmetic:tt) => {$(
        reals!(@number $type, $arithmetic);

        impl Real for $type {
            const LOWEST: Self = Self::$lowest;
            const HIGHEST: Self = Self::$highest;

            #[inline]
            fn as_f64(self) -> f64 {
                self as f64
            }
        }

        impl $kind for $type {}
    )*};
    (@number $type:ty, {$($method:ident = $wrapping:ident),*}) => {
        impl Number for $type {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;

            #[inline]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            $(#[inline]
            fn $method(self, other: Self) -> Self {
                self.$wrapping(other)
            })*
        }
    };
}

reals!(Float: f32, f64; NEG_INFINITY, INFINITY; {});
reals!(Integer: i8, i16, i32, i64, u8, u16, u32, u64; MIN, MAX; {
    plus = wrapping_add, minus = wrapping_sub, times = wrapping_mul
});

impl<T: Float> Number for Complex<T>
where
    Self: Element,
{
    const ZERO: Self = Self::new(T::ZERO, T::ZERO);
    const ONE: Self = Self::new(T::ONE, T::ZERO);

    fn from_f64(value: f64) -> Self {
        Self::new(T::from_f64(value), T::ZERO)
    }
}
