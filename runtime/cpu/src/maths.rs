//! Vectorized elementary functions and softmax, for `f32`.
//!
//! The polynomials are minimax fits over the intervals that they state, highest power first.

use std::f32::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, SQRT_2};

use crate::Cpu;
use crate::simd::{Isa, Kernel, LANES, Vector};

/// A function whose relative error is below 3e-7 (`Erfc`'s, 6e-7) wherever its result is a normal
/// number.
///
/// NaN gives NaN and the infinities give the function's limits. `Exp`, `Sigmoid` and `Erfc` may
/// return zero in place of a subnormal number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Exp,
    Tanh,
    Sigmoid,
    Erf,
    Erfc,
    /// `exp(x) - 1` below zero, and `x` from there on.
    Elu,
    /// `x Φ(x)`. Its error, and that of the next, is below 4e-7 times `|x|`.
    Gelu,
    /// `x (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2`.
    GeluTanh,
}

impl Cpu<'_> {
    /// Replaces each of `values` with its image under `function`.
    pub fn map(self, function: Function, values: &mut [f32]) {
        const BLOCK: usize = 8 * LANES;
        self.pool.for_each_rows(values, BLOCK, BLOCK, &|_, run| function.apply(self.isa, run));
    }

    /// Replaces each row of `row_len` values with its softmax.
    pub fn softmax(self, values: &mut [f32], row_len: usize) {
        self.normalize_rows(values, row_len, false);
    }

    /// Replaces each row of `row_len` values with the logarithm of its softmax.
    pub fn log_softmax(self, values: &mut [f32], row_len: usize) {
        self.normalize_rows(values, row_len, true);
    }

    fn normalize_rows(self, values: &mut [f32], row_len: usize, log: bool) {
        assert!(values.len().is_multiple_of(row_len), "the last row is incomplete");
        self.pool.for_each_rows(values, row_len, row_len.saturating_add(20), &|_, rows| {
            rows.chunks_exact_mut(row_len).for_each(|row| self.isa.run(Softmax { row, log }));
        });
    }
}

impl Function {
    pub(crate) fn apply(self, isa: Isa, values: &mut [f32]) {
        isa.run(Map { function: self, values });
    }
}

struct Map<'a> {
    function: Function,
    values: &'a mut [f32],
}

impl Kernel for Map<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let (vectors, tail) = self.values.as_chunks_mut::<LANES>();
        macro_rules! map {
            ($function:ident) => {{
                for vector in vectors {
                    $function(V::load(vector)).store(vector);
                }
                if !tail.is_empty() {
                    $function(V::load(tail)).store(tail);
                }
            }};
        }
        match self.function {
            Function::Exp => map!(exp),
            Function::Tanh => map!(tanh),
            Function::Sigmoid => map!(sigmoid),
            Function::Erf => map!(erf),
            Function::Erfc => map!(erfc),
            Function::Elu => map!(elu),
            Function::Gelu => map!(gelu),
            Function::GeluTanh => map!(gelu_tanh),
        }
    }
}

struct Softmax<'a> {
    row: &'a mut [f32],
    log: bool,
}

impl Kernel for Softmax<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        const NOTHING: f32 = f32::NEG_INFINITY;
        let mut greatest = V::splat(NOTHING);
        for chunk in self.row.chunks(LANES) {
            greatest = greatest.at_least(load_or(chunk, NOTHING));
        }
        let shift = V::splat(greatest.to_array().into_iter().fold(NOTHING, f32::max));

        // Summing in blocks keeps the rounding error independent of the row's length.
        let mut total = 0.0;
        for block in self.row.chunks_mut(32 * LANES) {
            let mut sum = V::splat(0.0);
            for chunk in block.chunks_mut(LANES) {
                let shifted = load_or::<V>(chunk, NOTHING) - shift;
                let power = exp(shifted);
                sum = sum + power;
                if self.log { shifted } else { power }.store(chunk);
            }
            total += f64::from(sum.sum());
        }

        let (scale, offset) = if self.log { (1.0, -total.ln()) } else { (total.recip(), 0.0) };
        let (scale, offset) = (V::splat(scale as f32), V::splat(offset as f32));
        for chunk in self.row.chunks_mut(LANES) {
            V::load(chunk).mul_add(scale, offset).store(chunk);
        }
    }
}

/// Loads `chunk`, with `fill` in the lanes past its end.
#[inline(always)]
pub(crate) fn load_or<V: Vector>(chunk: &[f32], fill: f32) -> V {
    if chunk.len() >= LANES {
        return V::load(chunk);
    }
    let lanes = V::load(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    lanes.if_less(V::splat(chunk.len() as f32), V::load(chunk), V::splat(fill))
}

#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, V::splat(coefficient));
    }
    sum
}

/// Adding this leaves the nearest integer in the low bits of the mantissa.
const ROUNDER: f32 = (3 << 22) as f32;

#[inline(always)]
fn round<V: Vector>(x: V) -> V {
    (x + V::splat(ROUNDER)) - V::splat(ROUNDER)
}

/// Two to the power of an integer in `-126..=127`.
#[inline(always)]
fn power_of_two<V: Vector>(exponent: V) -> V {
    (exponent + V::splat(ROUNDER + 127.0)).mantissa_to_exponent()
}

#[inline(always)]
fn small_exp_m1<V: Vector>(r: V) -> V {
    // (exp(r) - 1 - r) / r² for |r| <= ln(2) / 2.
    const CURVE: [f32; 5] = [1.3950403e-3, 8.368862e-3, 4.166621e-2, 1.666652e-1, 0.5];
    polynomial(r, CURVE).mul_add(r * r, r)
}

#[inline(always)]
fn exp<V: Vector>(x: V) -> V {
    // The first part has so few bits that its product with `n` is exact.
    const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.1219444e-4];
    const LEAST_WITH_NORMAL_RESULT: f32 = -87.33654;
    const OVERFLOWS: f32 = 89.0;

    let (zero, least) = (V::splat(0.0), V::splat(LEAST_WITH_NORMAL_RESULT));
    let clamped = x.if_less(least, zero, x).at_most(V::splat(OVERFLOWS));
    let n = round(clamped * V::splat(LOG2_E));
    let r = n.mul_add(V::splat(-LN_2_PARTS[1]), n.mul_add(V::splat(-LN_2_PARTS[0]), clamped));
    let mantissa = small_exp_m1(r) + V::splat(1.0);
    // `n` reaches 128, one more than an exponent can hold.
    let first = n.at_most(V::splat(127.0));
    x.if_less(least, zero, mantissa * power_of_two(first) * power_of_two(n - first))
}

#[inline(always)]
fn sigmoid<V: Vector>(x: V) -> V {
    let (zero, one) = (V::splat(0.0), V::splat(1.0));
    let small = exp(zero - x.abs());
    x.if_less(zero, small, one) / (one + small)
}

#[inline(always)]
fn tanh<V: Vector>(x: V) -> V {
    // (tanh(x) / x - 1) / x² in x², for |x| <= 0.6.
    const NEAR: [f32; 5] = [-5.910614e-3, 2.0809803e-2, -5.3788133e-2, 1.3331978e-1, -0.33333302];

    let (one, size, square) = (V::splat(1.0), x.abs(), x * x);
    let near = (polynomial(square, NEAR) * square).mul_add(size, size);
    let far = one - V::splat(2.0) / (exp(size + size) + one);
    size.if_less(V::splat(0.6), near, far).copysign(x)
}

#[inline(always)]
fn erf<V: Vector>(x: V) -> V {
    // erf(x) / x in x², for |x| <= 1.
    const NEAR: [f32; 7] = [
        7.853848e-5,
        -8.0101896e-4,
        5.1883273e-3,
        -2.6853811e-2,
        1.12835854e-1,
        -3.7612626e-1,
        FRAC_2_SQRT_PI,
    ];
    // ln(1 - erf(x)) in x - 1, for 1 <= x <= 4. Beyond that, erf(x) rounds to 1.
    const FAR: [f32; 7] = [
        1.5424108e-4,
        -1.7136591e-3,
        9.749397e-3,
        -4.1424576e-2,
        -0.84313536,
        -2.6389656,
        -1.8496056,
    ];

    let (one, size) = (V::splat(1.0), x.abs());
    let near = polynomial(x * x, NEAR) * size;
    let far = one - exp(polynomial(size.at_most(V::splat(4.0)) - one, FAR));
    size.if_less(one, near, far).copysign(x)
}

#[inline(always)]
fn erfc<V: Vector>(x: V) -> V {
    // (erfc(x) exp(x²) (1 + 2x) - 1) / u in u = x / (2 + x), for 0 <= x <= 9.5.
    const CURVE: [f32; 9] = [
        -0.20883788,
        0.6217697,
        -0.4392345,
        -0.06921616,
        -0.45202395,
        0.54601955,
        1.6703284,
        -3.2837677,
        1.7432418,
    ];

    let (zero, one, two) = (V::splat(0.0), V::splat(1.0), V::splat(2.0));
    let size = x.abs().at_most(V::splat(9.5));
    let u = size / (two + size);
    let scaled = polynomial(u, CURVE).mul_add(u, one) / size.mul_add(two, one);
    // The exponential magnifies the square's rounding error, so that error is worked out from a
    // part with few enough bits to square exactly, and taken off again.
    let (square, head) = (size * size, round(size * V::splat(256.0)) * V::splat(1.0 / 256.0));
    let excess = (head - size).mul_add(head + size, square - head * head);
    let tail = exp(zero - square) * scaled.mul_add(excess, scaled);
    x.if_less(zero, two - tail, tail)
}

#[inline(always)]
fn elu<V: Vector>(x: V) -> V {
    let near = x.if_less(V::splat(0.0), small_exp_m1(x), x);
    x.if_less(V::splat(-LN_2 / 2.0), exp(x) - V::splat(1.0), near)
}

/// Two to the power of `x`, within 2e-7 of its size. It is zero below -126.5 and infinite from
/// 127.5 on, which spares it the care that [`exp`] takes at both ends.
#[inline(always)]
pub(crate) fn quick_exp2<V: Vector>(x: V) -> V {
    // 2^r for |r| <= 1/2.
    #[allow(clippy::approx_constant, reason = "ln(2) itself would double the fit's error")]
    const POWER: [f32; 6] = [1.3264727e-3, 9.671513e-3, 5.5507336e-2, 0.24022242, 0.693147, 1.0];

    let (x, rounder) = (x.at_least(V::splat(-127.0)).at_most(V::splat(128.0)), ROUNDER + 127.0);
    let rounded = x + V::splat(rounder);
    polynomial(x - (rounded - V::splat(rounder)), POWER) * rounded.mantissa_to_exponent()
}

/// `x / (1 + 2^(x curve(x²)))`, the form that both kinds of GELU take.
#[inline(always)]
fn gated<V: Vector, const N: usize>(x: V, curve: [f32; N]) -> V {
    x / (V::splat(1.0) + quick_exp2(x * polynomial(x * x, curve)))
}

#[inline(always)]
fn gelu<V: Vector>(x: V) -> V {
    // log2(1 / Φ(x) - 1) / x in x², for |x| <= 6 and weighted by its effect. It keeps falling.
    const CURVE: [f32; 7] = [
        -5.220496e-9,
        3.8561438e-7,
        -1.14638515e-5,
        1.5949758e-4,
        9.5089905e-5,
        -0.10483751,
        -2.302208,
    ];
    gated(x, CURVE)
}

#[inline(always)]
fn gelu_tanh<V: Vector>(x: V) -> V {
    const SLOPE: f32 = -SQRT_2 * FRAC_2_SQRT_PI * LOG2_E;
    gated(x, [SLOPE * 0.044715, SLOPE])
}
