//! Times our `f32` product against the matrixmultiply crate, both on one thread, in one run.
//!
//!     cargo run --release -p runnel-cpu --example gemm_bench

use std::hint::black_box;
use std::time::{Duration, Instant};

use runnel_cpu::{Cpu, Epilogue, Matrix, OutOfMemory, PackedMatrix, Pool};

/// Rows, depth and columns: a dense layer at batch 1, layers of a small transformer, pointwise
/// convolutions early and late in an image model, and two squares.
const SHAPES: [[usize; 3]; 7] = [
    [1, 1024, 1000],
    [128, 256, 1024],
    [128, 1024, 256],
    [3136, 64, 256],
    [49, 2048, 512],
    [256, 256, 256],
    [1024, 1024, 1024],
];
const ROUNDS: usize = 7;
const ROUND_TIME: Duration = Duration::from_millis(30);

fn main() -> Result<(), OutOfMemory> {
    let (one, all) =
        (Pool::new(1), Pool::new(std::thread::available_parallelism().map_or(1, usize::from)));
    let (cpu, threaded) = (Cpu::new(&one), Cpu::new(&all));
    println!("{}: GFLOP/s, best of {ROUNDS} rounds (ratio to matrixmultiply)", cpu.isa.name());
    let last_title = format!("packed, {} threads", all.threads());
    println!(
        "{:>16}{:>16}{:>18}{:>18}{last_title:>20}",
        "MxKxN", "matrixmultiply", "unpacked", "packed"
    );

    let mut rng = fastrand::Rng::with_seed(1);
    let mut log_ratios = [0.0; 2];
    for [m, k, n] in SHAPES {
        let [a, b] =
            [m * k, k * n].map(|len| (0..len).map(|_| rng.f32() - 0.5).collect::<Vec<_>>());
        let (left, right) = (Matrix::new(&a, m, k), Matrix::new(&b, k, n));
        let packed = PackedMatrix::new(&one, right)?;
        let contenders: [&Contender; 4] = [
            &|out| {
                peer([m, k, n], &a, &b, out);
                Ok(())
            },
            &|out| cpu.matmul(left, right, out),
            &|out| cpu.gemm(left, &packed, Epilogue::default(), out),
            &|out| threaded.gemm(left, &packed, Epilogue::default(), out),
        ];
        let speeds = race(contenders, m * n)?.map(|seconds| (2 * m * k * n) as f64 / seconds / 1e9);
        let cell =
            |index: usize| format!("{:.1} ({:.2}x)", speeds[index], speeds[index] / speeds[0]);
        let shape = format!("{m}x{k}x{n}");
        println!("{shape:>16}{:>16.1}{:>18}{:>18}{:>20.1}", speeds[0], cell(1), cell(2), speeds[3]);
        for (sum, speed) in log_ratios.iter_mut().zip(&speeds[1..]) {
            *sum += (speed / speeds[0]).ln();
        }
    }
    let [unpacked, packed] = log_ratios.map(|sum| (sum / SHAPES.len() as f64).exp());
    println!("geometric mean of the ratios: unpacked {unpacked:.2}x, packed {packed:.2}x");
    Ok(())
}

type Contender<'a> = dyn Fn(&mut [f32]) -> Result<(), OutOfMemory> + 'a;

/// Returns each contender's best time in seconds, after checking that all agree with the first.
/// They take turns, so that a busy spell of the machine does not fall on one alone.
fn race(contenders: [&Contender; 4], len: usize) -> Result<[f64; 4], OutOfMemory> {
    let mut outputs = [(); 4].map(|()| vec![f32::NAN; len]);
    let mut best = [f64::INFINITY; 4];
    for _ in 0..ROUNDS {
        for ((contender, out), best) in contenders.iter().zip(&mut outputs).zip(&mut best) {
            let round = Instant::now();
            while round.elapsed() < ROUND_TIME {
                let start = Instant::now();
                contender(black_box(out))?;
                *best = best.min(start.elapsed().as_secs_f64());
            }
        }
    }
    for out in &outputs[1..] {
        assert!(out.iter().zip(&outputs[0]).all(|(a, b)| (a - b).abs() < 1e-3), "results differ");
    }
    Ok(best)
}

fn peer([m, k, n]: [usize; 3], a: &[f32], b: &[f32], out: &mut [f32]) {
    assert_eq!([a.len(), b.len(), out.len()], [m * k, k * n, m * n]);
    let (a, b, out) = (a.as_ptr(), b.as_ptr(), out.as_mut_ptr());
    // SAFETY: the three are row-major matrices of the lengths just checked.
    unsafe {
        matrixmultiply::sgemm(
            m, k, n, 1.0, a, k as isize, 1, b, n as isize, 1, 0.0, out, n as isize, 1,
        );
    }
}
