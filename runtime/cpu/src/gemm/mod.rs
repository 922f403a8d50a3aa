//! Matrix products. Outputs are row-major and are overwritten.

mod blocks;
mod pack;
mod tile;

use std::ops::Range;

pub(crate) use blocks::{
    BLOCK_DEPTH, Product, Repeat, Rows, Segments, product_cost, strip_heights,
};
pub use pack::PackedMatrix;
pub(crate) use pack::{Columns, PANEL_COLS};
pub(crate) use tile::{STEPS_PER_PREFETCH, Segment, TILE_ROWS, Walk};

use crate::epilogue::Output;
use crate::pool::FirstFailure;
use crate::simd::{Kernel, LANES, Vector};
use crate::{Cpu, Epilogue, Matrix, OutOfMemory};

/// Computes one product of a batch, given its index and its part of the output.
type BatchItem<'a, T> = dyn Fn(usize, &mut [T]) -> Result<(), OutOfMemory> + Sync + 'a;

impl Cpu<'_> {
    /// Computes `epilogue(a × b)` with weights that were packed before.
    pub fn gemm(
        self,
        a: Matrix,
        b: &PackedMatrix,
        epilogue: Epilogue,
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        self.multiply(a, b.columns(), epilogue, out)
    }

    /// Computes `a × b` for a `b` that is used once, packing it only where that pays.
    pub fn matmul(self, a: Matrix, b: Matrix, out: &mut [f32]) -> Result<(), OutOfMemory> {
        const FITS_IN_L1: usize = 4096;
        check_shapes(a, b, out);
        if a.cols > 0 && a.col_stride == 1 && b.row_stride == 1 && (a.rows == 1 || b.cols == 1) {
            let (rows, vector) = if b.cols == 1 { (a, b) } else { (b.transposed(), a) };
            self.pool.for_each_rows(out, 1, a.cols / 8 + 4, &|first, out| {
                let rows = rows.slice_rows(first..first + out.len());
                self.isa.run(Dots { rows, vector: &vector.data[..a.cols], out });
            });
            return Ok(());
        }
        let is_cheap = a.rows <= TILE_ROWS || b.rows.saturating_mul(b.row_stride) <= FITS_IN_L1;
        match Columns::in_place(b).filter(|_| is_cheap) {
            Some(columns) => self.multiply(a, columns, Epilogue::default(), out),
            None => self.gemm(a, &PackedMatrix::temporary(self.pool, b)?, Epilogue::default(), out),
        }
    }

    /// Computes `a × b` in double precision.
    pub fn matmul_f64(self, a: Matrix<f64>, b: Matrix<f64>, out: &mut [f64]) {
        check_shapes(a, b, out);
        // Each task packs all of `b`, so there are no more tasks than threads.
        let tasks = self.pool.task_count(product_cost(a.rows, a.cols, b.cols));
        let rows_per_task = a.rows.div_ceil(tasks.min(self.pool.threads()));
        self.pool.for_each_chunk(out, rows_per_task * b.cols, &|start, out| {
            let (first, rows) = (start / b.cols, out.len() / b.cols);
            let a = a.slice_rows(first..first + rows);
            // SAFETY: a `Matrix` lies inside its slice, and `out` has `rows` whole rows.
            unsafe {
                matrixmultiply::dgemm(
                    rows,
                    a.cols,
                    b.cols,
                    1.0,
                    a.data.as_ptr(),
                    a.row_stride as isize,
                    a.col_stride as isize,
                    b.data.as_ptr(),
                    b.row_stride as isize,
                    b.col_stride as isize,
                    0.0,
                    out.as_mut_ptr(),
                    b.cols as isize,
                    1,
                );
            }
        });
    }

    /// Calls `item` for each `rows` by `cols` matrix of `out`. The threads share out the matrices
    /// if there are enough of them, and are otherwise left for `item` to use.
    pub fn batch<T: Send>(
        self,
        [rows, depth, cols]: [usize; 3],
        out: &mut [T],
        item: &BatchItem<T>,
    ) -> Result<(), OutOfMemory> {
        const CALL_COST: usize = 100;
        let len = rows.saturating_mul(cols);
        let has_enough = out.len() / self.pool.threads() >= len;
        let cost = if has_enough { product_cost(rows, depth, cols) + CALL_COST } else { 0 };
        let failure = FirstFailure::default();
        self.pool.for_each_rows(out, len, cost, &|first, run| {
            let mut matrices = (first..).zip(run.chunks_exact_mut(len));
            failure.note(matrices.try_for_each(|(index, out)| item(index, out)));
        });
        failure.into_outcome()
    }

    fn multiply(
        self,
        a: Matrix,
        right: Columns,
        epilogue: Epilogue,
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        if a.col_stride != 1 {
            let copy = a.to_row_major()?;
            return self.multiply(Matrix::new(&copy, a.rows, a.cols), right, epilogue, out);
        }
        let output = Output::new(out, a.rows, right.cols, epilogue);
        let product =
            Product { left: &DenseRows::new(a), gate: None, right, output: &output, first_col: 0 };
        // SAFETY: the output has the product's shape, and `out` is borrowed exclusively.
        unsafe { product.compute(self) }
    }
}

fn check_shapes<T>(a: Matrix<T>, b: Matrix<T>, out: &[T]) {
    assert_eq!(a.cols, b.rows, "the inner dimensions differ");
    assert_eq!(out.len(), a.rows.saturating_mul(b.cols), "wrong output length");
}

/// A matrix each of whose rows is contiguous.
pub(crate) struct DenseRows<'a>(Matrix<'a>);

impl<'a> DenseRows<'a> {
    pub(crate) fn new(matrix: Matrix<'a>) -> Self {
        assert_eq!(matrix.col_stride, 1);
        Self(matrix)
    }
}

// SAFETY: a `Matrix` lies inside its slice, and `new` checked that its rows are contiguous.
unsafe impl Rows for DenseRows<'_> {
    fn shape(&self) -> [usize; 2] {
        [self.0.rows, self.0.cols]
    }

    fn locate(&self, rows: Range<usize>, depth: Range<usize>, segments: &mut Segments) -> Repeat {
        let Matrix { data, row_stride, .. } = self.0;
        let start = |row| data.as_ptr().wrapping_add((rows.start + row) * row_stride + depth.start);
        segments.push(Segment { rows: std::array::from_fn(start), len: depth.len() });
        Repeat { count: usize::MAX, pitch: rows.len() * row_stride }
    }
}

/// The product of contiguous rows with one vector, which would leave most of a tile's lanes idle.
struct Dots<'a> {
    rows: Matrix<'a>,
    vector: &'a [f32],
    out: &'a mut [f32],
}

impl Kernel for Dots<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        const CHAINS: usize = 4;
        let (vector, vector_tail) = self.vector.as_chunks::<{ CHAINS * LANES }>();
        for (index, out) in self.out.iter_mut().enumerate() {
            let row = &self.rows.data[index * self.rows.row_stride..][..self.vector.len()];
            let (row, row_tail) = row.as_chunks::<{ CHAINS * LANES }>();
            let mut sums = [V::splat(0.0); CHAINS];
            for (a, b) in row.iter().zip(vector) {
                for (chain, sum) in sums.iter_mut().enumerate() {
                    *sum = V::load(&a[chain * LANES..]).mul_add(V::load(&b[chain * LANES..]), *sum);
                }
            }
            let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            for (a, b) in row_tail.chunks(LANES).zip(vector_tail.chunks(LANES)) {
                sum = V::load(a).mul_add(V::load(b), sum);
            }
            *out = sum.sum();
        }
    }
}
