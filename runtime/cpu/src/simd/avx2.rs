//! Vectors in AVX2 registers, with fused multiply-add.

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::{Kernel, LANES, Vector};

#[target_feature(enable = "avx2,fma")]
pub(super) fn run<K: Kernel>(kernel: K) {
    kernel.run::<Avx2>();
}

/// Private, so that its methods can only be reached through `run`.
#[derive(Clone, Copy)]
struct Avx2(__m256);

/// Evaluates intrinsics that touch no memory.
macro_rules! registers {
    ($intrinsics:expr) => {
        // SAFETY: `Avx2` is only used below `run`, whose caller vouches for AVX2 and FMA.
        unsafe { $intrinsics }
    };
}

macro_rules! operator {
    ($operator:ident, $method:ident, $intrinsic:ident) => {
        impl $operator for Avx2 {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(registers!($intrinsic(self.0, other.0)))
            }
        }
    };
}

operator!(Add, add, _mm256_add_ps);
operator!(Sub, sub, _mm256_sub_ps);
operator!(Mul, mul, _mm256_mul_ps);
operator!(Div, div, _mm256_div_ps);

#[inline(always)]
fn first_lanes(count: usize) -> __m256i {
    let lanes = registers!(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    registers!(_mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes))
}

impl Vector for Avx2 {
    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(registers!(_mm256_set1_ps(value)))
    }

    #[inline(always)]
    unsafe fn read(source: *const f32, count: usize) -> Self {
        // SAFETY: the caller vouches for `count` values, and masked lanes are not accessed.
        Self(unsafe {
            if count >= LANES {
                source.cast::<__m256>().read_unaligned()
            } else {
                _mm256_maskload_ps(source, first_lanes(count))
            }
        })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count` values, and masked lanes are not accessed.
        unsafe {
            if count >= LANES {
                _mm256_storeu_ps(target, self.0);
            } else {
                _mm256_maskstore_ps(target, first_lanes(count), self.0);
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(registers!(_mm256_fmadd_ps(self.0, factor.0, addend.0)))
    }

    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        Self(registers!(_mm256_max_ps(floor.0, self.0)))
    }

    #[inline(always)]
    fn at_most(self, ceiling: Self) -> Self {
        Self(registers!(_mm256_min_ps(ceiling.0, self.0)))
    }

    #[inline(always)]
    fn if_less(self, bound: Self, then: Self, otherwise: Self) -> Self {
        let less = registers!(_mm256_cmp_ps::<_CMP_LT_OQ>(self.0, bound.0));
        Self(registers!(_mm256_blendv_ps(otherwise.0, then.0, less)))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(registers!(_mm256_andnot_ps(Self::splat(-0.0).0, self.0)))
    }

    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        Self(registers!(_mm256_or_ps(self.abs().0, _mm256_and_ps(Self::splat(-0.0).0, sign.0))))
    }

    #[inline(always)]
    fn mantissa_to_exponent(self) -> Self {
        Self(registers!(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0)))))
    }

    #[inline(always)]
    fn transpose(mut rows: [Self; LANES]) -> [Self; LANES] {
        // Within each half of the registers, two rounds of interleaving transpose four rows.
        for four in rows.as_chunks_mut::<4>().0 {
            for _ in 0..2 {
                let [Self(a), Self(b), Self(c), Self(d)] = *four;
                *four = registers!([
                    Self(_mm256_unpacklo_ps(a, c)),
                    Self(_mm256_unpackhi_ps(a, c)),
                    Self(_mm256_unpacklo_ps(b, d)),
                    Self(_mm256_unpackhi_ps(b, d)),
                ]);
            }
        }
        for row in 0..4 {
            let (Self(upper), Self(lower)) = (rows[row], rows[row + 4]);
            rows[row] = Self(registers!(_mm256_permute2f128_ps::<0x20>(upper, lower)));
            rows[row + 4] = Self(registers!(_mm256_permute2f128_ps::<0x31>(upper, lower)));
        }
        rows
    }
}
