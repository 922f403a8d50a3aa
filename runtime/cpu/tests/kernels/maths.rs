use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use runnel_cpu::{Function, Normalization};

use crate::{for_each_case, pick, random_values};

pub(crate) fn reference(function: Function, x: f64) -> f64 {
    match function {
        Function::Exp => x.exp(),
        Function::Tanh => x.tanh(),
        Function::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Function::Erf => erf(x.clamp(-6.0, 6.0)),
        Function::Erfc => erfc(x),
        Function::Elu if x < 0.0 => x.exp_m1(),
        Function::Elu => x,
        Function::Gelu => x * erfc(-x * FRAC_1_SQRT_2) / 2.0,
        Function::GeluTanh => {
            let inner = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x.powi(3));
            x * (1.0 + inner.tanh()) / 2.0
        }
    }
}

/// Sums a series whose terms all have one sign, so that nothing cancels.
fn erf(x: f64) -> f64 {
    let (mut sum, mut term, mut odd) = (x, x, 1.0);
    while term.abs() > 1e-17 * sum.abs() {
        odd += 2.0;
        term *= 2.0 * x * x / odd;
        sum += term;
    }
    FRAC_2_SQRT_PI * (-x * x).exp() * sum
}

/// Laplace's continued fraction takes over where the subtraction would cancel.
fn erfc(x: f64) -> f64 {
    if x < 3.0 {
        return 1.0 - erf(x.max(-6.0));
    }
    let fraction = (1..60).rev().fold(x, |rest, k| x + f64::from(k) / 2.0 / rest);
    FRAC_2_SQRT_PI / 2.0 * (-x * x).exp() / fraction
}

#[track_caller]
pub(crate) fn assert_close(input: f32, actual: f32, expected: f64, rtol: f64, atol: f64) {
    let is_close = (f64::from(actual) - expected).abs() <= atol + rtol * expected.abs();
    let is_same = actual == expected as f32 || (actual.is_nan() && expected.is_nan());
    assert!(
        (is_close && expected.is_finite()) || is_same,
        "{input:e} gives {actual:e}, not {expected:e}"
    );
}

#[test]
fn functions_keep_their_documented_error() {
    for_each_case(1, |cpu, rng| {
        let edges =
            [0.0, 0.6, 1.0, 4.0, 87.33654, 87.33655, 88.72283, 88.72284, f32::INFINITY, f32::NAN];
        let mut inputs: Vec<f32> = edges.iter().flat_map(|&x| [x, -x]).collect();
        inputs.extend((0..20_001).map(|_| f32::from_bits(rng.u32(..))));
        for scale in [1.5, 6.0, 100.0] {
            inputs.extend(random_values(rng, 20_000).iter().map(|x| x * scale));
        }
        use Function::{Elu, Erf, Erfc, Exp, Sigmoid, Tanh};
        for function in [Exp, Tanh, Sigmoid, Erf, Erfc, Elu] {
            let rtol = if function == Erfc { 6e-7 } else { 3e-7 };
            let mut values = inputs.clone();
            cpu.map(function, &mut values);
            for (&input, &actual) in inputs.iter().zip(&values) {
                let (expected, least) =
                    (reference(function, input.into()), f32::MIN_POSITIVE.into());
                let atol = if expected.abs() < least { least } else { 0.0 };
                assert_close(input, actual, expected, rtol, atol);
            }
        }
        for function in [Function::Gelu, Function::GeluTanh] {
            let mut values = inputs.clone();
            cpu.map(function, &mut values);
            for (&input, &actual) in inputs.iter().zip(&values) {
                let atol = f64::from((4e-7 * input.abs().min(10.0)).max(f32::MIN_POSITIVE));
                assert_close(input, actual, reference(function, input.into()), 0.0, atol);
            }
        }
    });
}

#[test]
fn softmax_and_its_logarithm() {
    for_each_case(40, |cpu, rng| {
        let (rows, len) = (pick(rng, &[0, 1, 3, 20]), pick(rng, &[1, 2, 7, 8, 9, 100, 3001]));
        let offset = pick(rng, &[0.0, 1000.0, -1000.0]);
        let mut logits: Vec<_> =
            random_values(rng, rows * len).iter().map(|x| x * 8.0 + offset).collect();
        if rows > 0 {
            logits[rng.usize(..len)] =
                pick(rng, &[-1e9, f32::NEG_INFINITY, f32::INFINITY, f32::NAN]);
        }
        let (mut plain, mut log) = (logits.clone(), logits.clone());
        cpu.softmax(&mut plain, len);
        cpu.log_softmax(&mut log, len);
        for (first, row) in (0..).step_by(len).zip(logits.chunks(len)) {
            let greatest = f64::from(row.iter().copied().fold(f32::NEG_INFINITY, f32::max));
            let total: f64 = row.iter().map(|&x| (f64::from(x) - greatest).exp()).sum();
            for (index, &x) in (first..).zip(row) {
                let expected = f64::from(x) - greatest - total.ln();
                assert_close(x, plain[index], expected.exp(), 2e-6, 0.0);
                assert_close(x, log[index], expected, 2e-7, 1e-6);
            }
        }
    });
}

#[test]
fn layer_and_rms_normalization() {
    for_each_case(40, |cpu, rng| {
        let (rows, len) = (pick(rng, &[0, 1, 3, 70]), pick(rng, &[1, 2, 7, 8, 33, 256, 2501]));
        let shift = pick(rng, &[0.0, 30.0]);
        let input: Vec<_> = random_values(rng, rows * len).iter().map(|x| x + shift).collect();
        let [scale, offset] = [(); 2].map(|()| rng.bool().then(|| random_values(rng, len)));
        let (scale, offset) = (scale.as_deref(), offset.as_deref());
        let how = Normalization { is_centered: rng.bool(), epsilon: 0.01, scale, offset };
        let mut output = input.clone();
        cpu.normalize(how, &mut output, len);
        for (row, output) in input.chunks(len).zip(output.chunks(len)) {
            let mean_of =
                |f: &dyn Fn(f64) -> f64| row.iter().map(|&x| f(x.into())).sum::<f64>() / len as f64;
            let mean = if how.is_centered { mean_of(&|x| x) } else { 0.0 };
            let spread = (mean_of(&|x| (x - mean).powi(2)) + 0.01).sqrt();
            for (col, (&x, &actual)) in row.iter().zip(output).enumerate() {
                let at =
                    |values: Option<&[f32]>, default| values.map_or(default, |it| it[col].into());
                let expected = (f64::from(x) - mean) / spread * at(scale, 1.0) + at(offset, 0.0);
                // The mean itself is rounded to a float.
                assert_close(x, actual, expected, 1e-6, 5e-7 + 6e-8 * mean.abs() / spread);
            }
        }
    });
}
