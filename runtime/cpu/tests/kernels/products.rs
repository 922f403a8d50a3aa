use fastrand::Rng;
use runnel_cpu::{Activation, Cpu, Epilogue, Matrix, OutOfMemory, PackedMatrix, Pool};

use crate::{RandomEpilogue, activated, assert_sums_close, for_each_case, pick, random_values};

/// A matrix that is transposed or not, with or without gaps between its lines.
struct Operand {
    data: Vec<f32>,
    shape: [usize; 2],
    strides: [usize; 2],
}

impl Operand {
    fn new(rng: &mut Rng, rows: usize, cols: usize) -> Self {
        let gap = pick(rng, &[0, 0, 3]);
        let strides = pick(rng, &[[cols + gap, 1], [cols, 1], [1, rows + gap], [2 * cols, 2]]);
        let len = if rows * cols == 0 {
            0
        } else {
            (rows - 1) * strides[0] + (cols - 1) * strides[1] + 1
        };
        Self { data: random_values(rng, len), shape: [rows, cols], strides }
    }

    fn view(&self) -> Matrix<'_> {
        Matrix::strided(&self.data, self.shape, self.strides)
    }

    fn at(&self, row: usize, col: usize) -> f64 {
        self.data[row * self.strides[0] + col * self.strides[1]].into()
    }

    fn times(&self, other: &Self) -> Vec<f64> {
        let ([rows, depth], cols) = (self.shape, other.shape[1]);
        let dot = |row, col| (0..depth).map(|step| self.at(row, step) * other.at(step, col)).sum();
        (0..rows * cols).map(|index| dot(index / cols, index % cols)).collect()
    }
}

/// Sizes on both sides of every tile and block boundary.
fn random_operands(rng: &mut Rng) -> (Operand, Operand) {
    let rows = pick(rng, &[0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 14, 61, 131]);
    let depth = pick(rng, &[0, 1, 2, 7, 33, 100, 512, 513, 1100]);
    let cols = pick(rng, &[0, 1, 1, 5, 8, 9, 16, 17, 24, 40, 63, 64, 72, 150, 264]);
    (Operand::new(rng, rows, depth), Operand::new(rng, depth, cols))
}

#[test]
fn packed_product_with_epilogue() {
    for_each_case(120, |cpu, rng| {
        let (a, b) = random_operands(rng);
        let epilogue = RandomEpilogue::new(rng, a.shape[0], b.shape[1]);
        let mut expected = a.times(&b);
        epilogue.apply(&mut expected);
        let mut out = vec![f32::NAN; expected.len()];
        let packed = PackedMatrix::new(cpu.pool, b.view()).unwrap();
        cpu.gemm(a.view(), &packed, epilogue.borrow(), &mut out).unwrap();
        assert_sums_close(&out, &expected, a.shape[1]);

        let mut unpacked = vec![f32::NAN; b.shape[0] * b.shape[1]];
        packed.unpack(&mut unpacked, [b.shape[1], 1]);
        let original =
            (0..unpacked.len()).map(|index| b.at(index / b.shape[1], index % b.shape[1]));
        assert!(unpacked.iter().copied().map(f64::from).eq(original));
    });
}

#[test]
fn unpacked_product_in_both_precisions() {
    for_each_case(150, |cpu, rng| {
        let (a, b) = random_operands(rng);
        let expected = a.times(&b);
        let mut out = vec![f32::NAN; expected.len()];
        cpu.matmul(a.view(), b.view(), &mut out).unwrap();
        assert_sums_close(&out, &expected, a.shape[1]);

        let wide = [&a, &b].map(|x| x.data.iter().copied().map(f64::from).collect::<Vec<_>>());
        let a = Matrix::strided(&wide[0], a.shape, a.strides);
        let mut out = vec![f64::NAN; expected.len()];
        cpu.matmul_f64(a, Matrix::strided(&wide[1], b.shape, b.strides), &mut out);
        assert!(out.iter().zip(&expected).all(|(out, expected)| (out - expected).abs() < 1e-11));
    });
}

#[test]
fn batch_computes_each_product() {
    for_each_case(8, |cpu, rng| {
        let [rows, depth, cols] = [(); 3].map(|()| rng.usize(1..70));
        let pairs: Vec<_> = (0..rng.usize(0..12))
            .map(|_| (Operand::new(rng, rows, depth), Operand::new(rng, depth, cols)))
            .collect();
        let expected: Vec<_> = pairs.iter().flat_map(|(a, b)| a.times(b)).collect();
        let mut out = vec![f32::NAN; expected.len()];
        cpu.batch([rows, depth, cols], &mut out, &|index, out| {
            cpu.matmul(pairs[index].0.view(), pairs[index].1.view(), out)
        })
        .unwrap();
        assert_sums_close(&out, &expected, depth);
    });
}

#[test]
fn zero_times_infinity_is_nan_even_through_relu() {
    for_each_case(1, |cpu, _| {
        let b = PackedMatrix::new(cpu.pool, Matrix::new(&[0.0, 1.0, -1.0], 1, 3)).unwrap();
        let epilogue = Epilogue { activation: Activation::Relu, ..Epilogue::default() };
        let mut out = [1.0; 3];
        cpu.gemm(Matrix::new(&[f32::INFINITY], 1, 1), &b, epilogue, &mut out).unwrap();
        assert!(out[0].is_nan() && out[1..] == [f32::INFINITY, 0.0], "{out:?}");
    });
}

#[test]
fn swish_keeps_its_documented_error() {
    for_each_case(1, |cpu, _| {
        let mut xs = Vec::from_iter((-8700..9000).map(|step| step as f32 * 0.01));
        xs.extend([1e-20, -1e-20, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
        let row = PackedMatrix::new(cpu.pool, Matrix::new(&xs, 1, xs.len())).unwrap();
        let epilogue = Epilogue { activation: Activation::Swish, ..Epilogue::default() };
        let mut out = vec![0.0; xs.len()];
        cpu.gemm(Matrix::new(&[1.0], 1, 1), &row, epilogue, &mut out).unwrap();
        for (x, actual) in xs.into_iter().zip(out) {
            let (actual, expected) = (f64::from(actual), activated(Activation::Swish, x.into()));
            // The rounding of the exponent's factor grows with `x`.
            let tolerance = (1e-6 + 6e-8 * f64::from(-x.min(0.0))) * expected.abs();
            let is_same = actual == expected || (actual.is_nan() && expected.is_nan());
            assert!(is_same || (actual - expected).abs() <= tolerance, "swish({x}) is {actual}");
        }
    });
}

#[test]
fn impossible_allocations_are_errors() {
    let pool = Pool::new(1);
    let huge = Matrix::strided(&[1.0], [usize::MAX / 2, 64], [0, 0]);
    assert_eq!(PackedMatrix::new(&pool, huge).err(), Some(OutOfMemory { bytes: usize::MAX }));
    let failure = Err(OutOfMemory { bytes: 1 });
    assert_eq!(Cpu::new(&pool).batch([1, 1, 1], &mut [0; 3], &|_, _| failure), failure);
}
