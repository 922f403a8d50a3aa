//! The right operand of a product, laid out in the order that the microkernel reads it.

use crate::memory::{Floats, OutOfMemory};
use crate::scratch::Scratch;
use crate::simd::{Isa, Kernel, LANES, Vector, prefetch};
use crate::{Matrix, Pool};

/// One row of a panel is one cache line.
pub(crate) const PANEL_COLS: usize = 2 * LANES;

/// Neighbouring panels share the source's pages, so this many rows go to all of them in turn.
const BAND: usize = 4 * LANES;

/// A matrix cut into contiguous panels of 16 columns, the last one padded with zeros.
///
/// Pack weights once and keep the result: it suits every instruction set and thread count.
pub struct PackedMatrix {
    storage: Storage,
    rows: usize,
    cols: usize,
}

enum Storage {
    Own(Floats),
    Lent(Scratch),
}

impl PackedMatrix {
    pub fn new(pool: &Pool, matrix: Matrix) -> Result<Self, OutOfMemory> {
        let mut panels = Floats::zeros(packed_len(matrix.rows, matrix.cols))?;
        fill_in_parallel(pool, matrix, &mut panels);
        Ok(Self { storage: Storage::Own(panels), rows: matrix.rows, cols: matrix.cols })
    }

    /// Packs into the thread's working memory, for a matrix that is dropped before the op ends.
    pub fn temporary(pool: &Pool, matrix: Matrix) -> Result<Self, OutOfMemory> {
        let mut panels = Scratch::new(packed_len(matrix.rows, matrix.cols))?;
        fill_in_parallel(pool, matrix, &mut panels);
        Ok(Self { storage: Storage::Lent(panels), rows: matrix.rows, cols: matrix.cols })
    }

    /// Writes the matrix back into `out`, with `strides` from one row and one column to the next.
    pub fn unpack(&self, out: &mut [f32], [row_stride, col_stride]: [usize; 2]) {
        let (lines, _) = self.columns().data.as_chunks::<PANEL_COLS>();
        for (panel, lines) in lines.chunks(self.rows.max(1)).enumerate() {
            for (row, line) in lines.iter().enumerate() {
                for (col, &value) in (panel * PANEL_COLS..self.cols).zip(line) {
                    out[row * row_stride + col * col_stride] = value;
                }
            }
        }
    }

    #[inline]
    pub(crate) fn columns(&self) -> Columns<'_> {
        let data: &[f32] = match &self.storage {
            Storage::Own(panels) => panels,
            Storage::Lent(panels) => panels,
        };
        Columns::packed(data, self.rows, self.cols)
    }
}

fn packed_len(rows: usize, cols: usize) -> usize {
    rows.saturating_mul(cols.div_ceil(PANEL_COLS)).saturating_mul(PANEL_COLS)
}

fn fill_in_parallel(pool: &Pool, matrix: Matrix, panels: &mut [f32]) {
    let (lines, _) = panels.as_chunks_mut();
    pool.for_each_rows(lines, matrix.rows, matrix.rows.saturating_mul(3), &|first_panel, lines| {
        Isa::active().run(Fill { matrix, first_panel, lines });
    });
}

/// Copies some whole panels out of a matrix.
struct Fill<'a> {
    matrix: Matrix<'a>,
    first_panel: usize,
    lines: &'a mut [[f32; PANEL_COLS]],
}

impl Kernel for Fill<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { matrix, first_panel, lines } = self;
        for first_row in (0..matrix.rows).step_by(BAND) {
            for (panel, lines) in (first_panel..).zip(lines.chunks_mut(matrix.rows)) {
                let band = &mut lines[first_row..matrix.rows.min(first_row + BAND)];
                for (row, lines) in (first_row..).step_by(LANES).zip(band.chunks_mut(LANES)) {
                    copy_lines::<V>(matrix, [row, panel * PANEL_COLS], lines);
                }
            }
        }
    }
}

/// Fills at most `LANES` lines with what starts at `row` and `col`.
#[inline(always)]
fn copy_lines<V: Vector>(matrix: Matrix, [row, col]: [usize; 2], lines: &mut [[f32; PANEL_COLS]]) {
    let is_whole = col + PANEL_COLS <= matrix.cols;
    if is_whole && matrix.col_stride == 1 {
        for (row, line) in (row..).zip(lines) {
            let source = &matrix.data[row * matrix.row_stride + col..][..PANEL_COLS];
            // The processor does not foresee reads in this order.
            prefetch(source.as_ptr().wrapping_add(BAND.wrapping_mul(matrix.row_stride)));
            line.copy_from_slice(source);
        }
    } else if is_whole && matrix.row_stride == 1 && lines.len() == LANES {
        for half in [0, LANES] {
            let mut square = [V::splat(0.0); LANES];
            for (col, vector) in (col + half..).zip(&mut square) {
                *vector = V::load(&matrix.data[col * matrix.col_stride + row..][..LANES]);
            }
            for (line, vector) in lines.iter_mut().zip(V::transpose(square)) {
                vector.store(&mut line[half..]);
            }
        }
    } else {
        for (row, line) in (row..).zip(lines) {
            *line = [0.0; PANEL_COLS];
            for (value, col) in line.iter_mut().zip(col..matrix.cols) {
                *value = matrix.get(row, col);
            }
        }
    }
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
    fn packed(data: &'a [f32], rows: usize, cols: usize) -> Self {
        let panel_stride = rows.saturating_mul(PANEL_COLS);
        Self { data, rows, cols, row_stride: PANEL_COLS, panel_stride }
    }

    /// Reads `matrix` where it lies, if its layout allows.
    pub(super) fn in_place(matrix: Matrix<'a>) -> Option<Self> {
        let Matrix { data, rows, cols, row_stride, col_stride } = matrix;
        let columns = Self { data, rows, cols, row_stride, panel_stride: PANEL_COLS };
        (col_stride == 1 && cols.is_multiple_of(LANES)).then_some(columns)
    }

    /// Drops leading rows and columns; the columns are whole panels or all that is left.
    #[inline]
    pub(super) fn skip(self, rows: usize, cols: usize) -> Self {
        let start = rows * self.row_stride + cols / PANEL_COLS * self.panel_stride;
        let data = self.data.get(start..).unwrap_or_default();
        Self { data, rows: self.rows - rows, cols: self.cols - cols, ..self }
    }

    /// Keeps only leading rows and columns.
    pub(super) fn take(self, rows: usize, cols: usize) -> Self {
        Self { rows: rows.min(self.rows), cols: cols.min(self.cols), ..self }
    }

    /// The rows of one panel of a packed matrix.
    pub(crate) fn panel(self, index: usize) -> &'a [[f32; PANEL_COLS]] {
        assert_eq!(self.row_stride, PANEL_COLS, "the matrix is not packed");
        self.skip(0, index * PANEL_COLS).data[..self.rows * PANEL_COLS].as_chunks().0
    }

    pub(super) fn packed_len(self) -> usize {
        packed_len(self.rows, self.cols)
    }

    /// A copy in `target` of a packed matrix, with each row multiplied by its factor.
    pub(super) fn scaled<'t>(
        self,
        isa: Isa,
        factors: &[f32],
        target: &'t mut [f32],
    ) -> Columns<'t> {
        assert_eq!((factors.len(), target.len()), (self.rows, self.packed_len()));
        isa.run(Scale { source: self, factors, target });
        Columns::packed(target, self.rows, self.cols)
    }
}

struct Scale<'a> {
    source: Columns<'a>,
    factors: &'a [f32],
    target: &'a mut [f32],
}

impl Kernel for Scale<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { source, factors, target } = self;
        let (lines, _) = target.as_chunks_mut::<PANEL_COLS>();
        for (panel, lines) in lines.chunks_mut(source.rows.max(1)).enumerate() {
            for ((line, weights), &factor) in lines.iter_mut().zip(source.panel(panel)).zip(factors)
            {
                for half in [0, LANES] {
                    (V::load(&weights[half..]) * V::splat(factor)).store(&mut line[half..]);
                }
            }
        }
    }
}
