//! Seeded property tests against plain references in double precision.

mod attention;
mod elementwise;
mod images;
mod maths;
mod pool;
mod products;
mod recurrence;

use fastrand::Rng;
use runnel_cpu::{Activation, Cpu, Epilogue, Isa, Pool};

/// Calls `check` with `cases` seeds on each instruction set, each with several thread counts.
fn for_each_case(cases: u64, check: impl Fn(Cpu, &mut Rng)) {
    for pool in [1, 2, 5].map(Pool::new) {
        for isa in Isa::available() {
            for seed in (0..cases).map(|case| case * 8 + pool.threads() as u64) {
                // Shown only when the test fails, where the last line names the case.
                println!("seed {seed}, {}, {} threads", isa.name(), pool.threads());
                check(Cpu { pool: &pool, isa }, &mut Rng::with_seed(seed));
            }
        }
    }
}

fn random_values(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// Allows the rounding error of sums of `terms` products of values in `-1..1`.
#[track_caller]
fn assert_sums_close(actual: &[f32], expected: &[f64], terms: usize) {
    assert_close(actual, expected, 1e-7 * (terms as f64 + 8.0));
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let error = (f64::from(actual) - expected).abs();
        let both_nan = actual.is_nan() && expected.is_nan();
        assert!(error <= tolerance || both_nan, "element {index} is {actual}, not {expected}");
    }
}

struct RandomEpilogue {
    scale: Option<Vec<f32>>,
    bias: Option<Vec<f32>>,
    residual: Option<Vec<f32>>,
    activation: Activation,
}

impl RandomEpilogue {
    fn new(rng: &mut Rng, rows: usize, cols: usize) -> Self {
        use Activation::*;
        let (leaky, tanh) = (LeakyRelu(0.3), Function(runnel_cpu::Function::Tanh));
        Self {
            scale: rng.bool().then(|| random_values(rng, cols)),
            bias: rng.bool().then(|| random_values(rng, cols)),
            residual: rng.bool().then(|| random_values(rng, rows * cols)),
            activation: pick(
                rng,
                &[Identity, Relu, Relu6, leaky, Swish, HardSigmoid, HardSwish, tanh],
            ),
        }
    }

    fn borrow(&self) -> Epilogue<'_> {
        let [scale, bias, residual] =
            [&self.scale, &self.bias, &self.residual].map(Option::as_deref);
        Epilogue { scale, bias, residual, activation: self.activation }
    }

    fn apply(&self, sums: &mut [f64]) {
        for (index, sum) in sums.iter_mut().enumerate() {
            if let Some(scale) = &self.scale {
                *sum *= f64::from(scale[index % scale.len()]);
            }
            for addend in self.bias.iter().chain(&self.residual) {
                *sum += f64::from(addend[index % addend.len()]);
            }
            *sum = activated(self.activation, *sum);
        }
    }
}

fn activated(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.clamp(0.0, f64::INFINITY),
        Activation::Relu6 => x.clamp(0.0, 6.0),
        Activation::LeakyRelu(slope) if x < 0.0 => x * f64::from(slope),
        Activation::LeakyRelu(_) => x,
        Activation::Swish => x / (1.0 + (-x).exp()),
        Activation::HardSigmoid => (x + 3.0).clamp(0.0, 6.0) / 6.0,
        Activation::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
        Activation::Function(function) => maths::reference(function, x),
    }
}
