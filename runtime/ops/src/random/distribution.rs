//! From random bits to floats, spending the bits exactly as TensorFlow does.

use std::f64::consts::TAU;

use runnel_core::{DType, Result, Tensor, bf16, f16};
use runnel_cpu::Pool;

use super::philox::Philox;
use crate::support::{Float, narrow};

/// How many words are set aside for each value whose draw may be rejected.
pub(super) const RESERVE: usize = 256;

/// Nanoseconds for one block of values, roughly.
const BLOCK_COST: usize = 30;

#[derive(Clone, Copy)]
pub(super) enum Distribution {
    /// Between zero and one, which it never reaches.
    Uniform,
    Normal,
    /// Normal, drawn again if it is two standard deviations or more from the mean.
    TruncatedNormal,
}

impl Distribution {
    pub fn draw(self, pool: &Pool, stream: Philox, dtype: DType, dims: &[usize]) -> Result<Tensor> {
        // A narrow uniform value gets only the bits that it can hold, lest it round up to one.
        let digits = match (self, dtype) {
            (_, DType::F64) => f64::MANTISSA_DIGITS,
            (Self::Uniform, DType::F16) => f16::MANTISSA_DIGITS,
            (Self::Uniform, DType::BF16) => bf16::MANTISSA_DIGITS,
            _ => f32::MANTISSA_DIGITS,
        };
        match dtype {
            DType::F64 => self.fill::<f64, 2>(pool, stream, digits - 1, dims),
            _ => narrow(self.fill::<f32, 4>(pool, stream, digits - 1, dims)?, dtype),
        }
    }

    /// One block of the stream makes `N` values with `bits` random bits each.
    fn fill<T: Float, const N: usize>(
        self,
        pool: &Pool,
        stream: Philox,
        bits: u32,
        dims: &[usize],
    ) -> Result<Tensor> {
        let mut output = Tensor::zeros(T::DTYPE, dims)?;
        pool.for_each_rows(output.as_mut_slice::<T>()?, N, BLOCK_COST, &|first, values| {
            for (group, index) in values.chunks_mut(N).zip(first as u128..) {
                let drawn: [T; N] = match self {
                    Self::Uniform => uniform(&mut stream.skip(index), bits),
                    Self::Normal => normal(&mut stream.skip(index), bits),
                    Self::TruncatedNormal => {
                        truncated_normal(&mut stream.skip(index * (N * RESERVE / 4) as u128), bits)
                    }
                };
                group.iter_mut().zip(drawn).for_each(|(value, drawn)| *value = drawn);
            }
        });
        Ok(output)
    }
}

fn uniform<T: Float, const N: usize>(stream: &mut Philox, bits: u32) -> [T; N] {
    let (block, range) = (stream.next_block(), 1_i64 << bits);
    std::array::from_fn(|index| {
        let words = &block[index * 4 / N..][..4 / N];
        let joined = words.iter().fold(0, |joined, &word| joined << 32 | i64::from(word));
        T::from_f64((joined & (range - 1)) as f64 * (range as f64).recip())
    })
}

/// The Box-Muller transform.
fn normal<T: Float, const N: usize>(stream: &mut Philox, bits: u32) -> [T; N] {
    let mut values = uniform::<T, N>(stream, bits);
    for [x, y] in values.as_chunks_mut().0 {
        let radius = (T::from_f64(-2.0) * x.max(T::from_f64(1e-7)).ln()).sqrt();
        let (sine, cosine) = T::from_f64(TAU * y.as_f64()).sin_cos();
        (*x, *y) = (sine * radius, cosine * radius);
    }
    values
}

fn truncated_normal<T: Float, const N: usize>(stream: &mut Philox, bits: u32) -> [T; N] {
    let draws = std::iter::repeat_with(|| normal::<T, N>(stream, bits)).flatten();
    let mut accepted = draws.filter(|value| value.abs() < T::from_f64(2.0));
    std::array::from_fn(|_| accepted.next().unwrap_or_default())
}
