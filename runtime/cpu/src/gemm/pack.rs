//! The right operand of a product, laid out in the order that the microkernel reads it.

use std::mem::MaybeUninit;

use crate::memory::{self, OutOfMemory};
use crate::simd::LANES;
use crate::{Matrix, Pool};

pub(super) const PANEL_COLS: usize = 2 * LANES;

/// One row of a panel, which is one cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([f32; PANEL_COLS]);

/// A matrix cut into contiguous panels of 16 columns, the last one padded with zeros.
///
/// Pack weights once and keep the result: it suits every instruction set and thread count.
pub struct PackedMatrix {
    lines: Vec<Line>,
    rows: usize,
    cols: usize,
}

impl PackedMatrix {
    pub fn new(pool: &Pool, matrix: Matrix) -> Result<Self, OutOfMemory> {
        let Matrix { rows, cols, .. } = matrix;
        let len = rows.saturating_mul(cols.div_ceil(PANEL_COLS));
        let mut lines = memory::with_capacity(len)?;
        let panel_cost = rows.saturating_mul(4);
        pool.for_each_rows(
            &mut lines.spare_capacity_mut()[..len],
            rows,
            panel_cost,
            &|first, run| {
                fill_panels(matrix, first, run);
            },
        );
        // SAFETY: the runs cover all `len` lines, and `fill_panels` writes every line of its run.
        unsafe { lines.set_len(len) };
        Ok(Self { lines, rows, cols })
    }

    /// Writes the matrix back into `out`, with `strides` from one row and one column to the next.
    pub fn unpack(&self, out: &mut [f32], [row_stride, col_stride]: [usize; 2]) {
        for (panel, lines) in self.lines.chunks(self.rows.max(1)).enumerate() {
            for (row, Line(values)) in lines.iter().enumerate() {
                for (col, &value) in (panel * PANEL_COLS..self.cols).zip(values) {
                    out[row * row_stride + col * col_stride] = value;
                }
            }
        }
    }

    pub(crate) fn columns(&self) -> Columns<'_> {
        let (start, len) = (self.lines.as_ptr().cast(), self.lines.len() * PANEL_COLS);
        Columns {
            // SAFETY: a line is `PANEL_COLS` values with no padding.
            data: unsafe { std::slice::from_raw_parts(start, len) },
            rows: self.rows,
            cols: self.cols,
            row_stride: PANEL_COLS,
            panel_stride: self.rows.saturating_mul(PANEL_COLS),
        }
    }
}

fn fill_panels(matrix: Matrix, first_panel: usize, panels: &mut [MaybeUninit<Line>]) {
    // Neighbouring panels share the source's pages, so each band of rows goes to all of them.
    const BAND: usize = 16;
    for first_row in (0..matrix.rows).step_by(BAND) {
        for (panel, lines) in (first_panel..).zip(panels.chunks_mut(matrix.rows)) {
            for (row, line) in lines.iter_mut().enumerate().skip(first_row).take(BAND) {
                line.write(read_line(matrix, row, panel * PANEL_COLS));
            }
        }
    }
}

fn read_line(matrix: Matrix, row: usize, first_col: usize) -> Line {
    let mut line = [0.0; PANEL_COLS];
    if matrix.col_stride == 1 && first_col + PANEL_COLS <= matrix.cols {
        line.copy_from_slice(&matrix.data[row * matrix.row_stride + first_col..][..PANEL_COLS]);
    } else {
        for (value, col) in line.iter_mut().zip(first_col..matrix.cols) {
            *value = matrix.get(row, col);
        }
    }
    Line(line)
}

/// A right operand whose rows can be read in whole vectors, even at their end.
#[derive(Clone, Copy)]
pub(crate) struct Columns<'a> {
    pub(super) data: &'a [f32],
    pub(super) rows: usize,
    pub(super) cols: usize,
    pub(super) row_stride: usize,
    pub(super) panel_stride: usize,
}

impl<'a> Columns<'a> {
    /// Reads `matrix` where it lies, if its layout allows.
    pub(super) fn in_place(matrix: Matrix<'a>) -> Option<Self> {
        let Matrix { data, rows, cols, row_stride, col_stride } = matrix;
        let columns = Self { data, rows, cols, row_stride, panel_stride: PANEL_COLS };
        (col_stride == 1 && cols.is_multiple_of(LANES)).then_some(columns)
    }

    /// Drops leading rows and columns; the columns are whole panels or all that is left.
    pub(super) fn skip(self, rows: usize, cols: usize) -> Self {
        let start = rows * self.row_stride + cols / PANEL_COLS * self.panel_stride;
        let data = self.data.get(start..).unwrap_or_default();
        Self { data, rows: self.rows - rows, cols: self.cols - cols, ..self }
    }
}
