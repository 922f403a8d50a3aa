//! A borrowed matrix with any strides.

use std::ops::Range;

use crate::OutOfMemory;
use crate::scratch::Scratch;

/// A view of a slice as a matrix. Every element of the view lies inside the slice.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T = f32> {
    pub(crate) data: &'a [T],
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) row_stride: usize,
    pub(crate) col_stride: usize,
}

impl<'a, T: Copy> Matrix<'a, T> {
    /// Views the start of `data` as a row-major matrix.
    pub fn new(data: &'a [T], rows: usize, cols: usize) -> Self {
        Self::strided(data, [rows, cols], [cols, 1])
    }

    /// Views `data` with `strides`, in elements, from one row and from one column to the next.
    pub fn strided(data: &'a [T], [rows, cols]: [usize; 2], strides: [usize; 2]) -> Self {
        // A stride that is never taken is set to 1, so that vectors count as contiguous.
        let is_empty = rows == 0 || cols == 0;
        let row_stride = if is_empty || rows == 1 { 1 } else { strides[0] };
        let col_stride = if is_empty || cols == 1 { 1 } else { strides[1] };
        if !is_empty {
            let last_row = (rows - 1).saturating_mul(row_stride);
            let last = last_row.saturating_add((cols - 1).saturating_mul(col_stride));
            assert!(last < data.len(), "a {rows}x{cols} matrix overruns its slice");
        }
        Self { data, rows, cols, row_stride, col_stride }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn get(&self, row: usize, col: usize) -> T {
        self.data[row * self.row_stride + col * self.col_stride]
    }

    pub fn transposed(self) -> Self {
        Self::strided(self.data, [self.cols, self.rows], [self.col_stride, self.row_stride])
    }

    pub(crate) fn slice_rows(self, rows: Range<usize>) -> Self {
        let data = self.data.get(rows.start * self.row_stride..).unwrap_or_default();
        Self::strided(data, [rows.len(), self.cols], [self.row_stride, self.col_stride])
    }
}

impl Matrix<'_> {
    /// Copies the elements into row-major order.
    pub(crate) fn to_row_major(self) -> Result<Scratch, OutOfMemory> {
        // Reading a band of rows column by column uses whole cache lines of a transposed source.
        const BAND: usize = 16;
        let mut copy = Scratch::new(self.rows.saturating_mul(self.cols))?;
        for first in (0..self.rows).step_by(BAND) {
            for col in 0..self.cols {
                for row in first..self.rows.min(first + BAND) {
                    copy[row * self.cols + col] = self.get(row, col);
                }
            }
        }
        Ok(copy)
    }
}
