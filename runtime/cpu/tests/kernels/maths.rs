use std::f64::consts::FRAC_2_SQRT_PI;

use runnel_cpu::Function;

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
fn assert_close(input: f32, actual: f32, expected: f64, rtol: f64, atol: f64) {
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
