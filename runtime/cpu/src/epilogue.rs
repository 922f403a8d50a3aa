//! What happens to sums between the registers and the output.

use std::ops::Range;
use std::slice;

use crate::Activation;
use crate::pool::SharedMut;
use crate::simd::{Isa, LANES, Vector};

/// Turns each sum of a product or convolution into `activation(sum * scale + bias + residual)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value for each column or channel of the output.
    pub scale: Option<&'a [f32]>,
    /// Likewise.
    pub bias: Option<&'a [f32]>,
    /// One value for each element of the output.
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
}

impl Epilogue<'_> {
    /// The epilogue for some `elements` of the output, which are whole rows.
    pub(crate) fn part(self, elements: Range<usize>) -> Self {
        Self { residual: self.residual.map(|residual| &residual[elements]), ..self }
    }
}

/// A row-major output that several tasks fill, tile by tile.
pub(crate) struct Output<'a> {
    data: SharedMut<f32>,
    width: usize,
    epilogue: Epilogue<'a>,
}

/// Where a tile goes, and which share of its sums it holds.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub row: usize,
    pub col: usize,
    /// The columns in the tile. Only its last vector may be partly filled.
    pub cols: usize,
    /// The output does not yet hold earlier terms of these sums.
    pub is_first: bool,
    /// No further terms follow.
    pub is_last: bool,
}

impl Place {
    /// For a tile that holds all the terms of its sums.
    #[inline(always)]
    pub(crate) fn whole(row: usize, col: usize, cols: usize) -> Self {
        Self { row, col, cols, is_first: true, is_last: true }
    }

    /// How many values are left for a tile's vector `index` of `VECTORS`; a constant for most.
    #[inline(always)]
    pub(crate) fn lanes<const VECTORS: usize>(self, index: usize) -> usize {
        if index + 1 < VECTORS { LANES } else { self.cols - index * LANES }
    }
}

impl<'a> Output<'a> {
    pub(crate) fn new(
        data: &'a mut [f32],
        rows: usize,
        width: usize,
        epilogue: Epilogue<'a>,
    ) -> Self {
        assert_eq!(data.len(), rows.saturating_mul(width), "wrong output length");
        let fits = |values: Option<&[f32]>, len| values.is_none_or(|values| values.len() == len);
        assert!(fits(epilogue.scale, width), "wrong scale length");
        assert!(fits(epilogue.bias, width), "wrong bias length");
        assert!(fits(epilogue.residual, data.len()), "wrong residual length");
        Self { data: SharedMut::new(data), width, epilogue }
    }

    /// Writes a tile of sums, with all of the epilogue but what [`Self::activate`] does.
    ///
    /// # Safety
    /// The tile lies inside the output, and no other thread accesses that part of it.
    #[inline(always)]
    pub(crate) unsafe fn write<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        sums: [[V; VECTORS]; ROWS],
        place: Place,
    ) {
        // SAFETY: the caller vouches for the tile.
        unsafe {
            if place.cols == VECTORS * LANES {
                // With the width a constant, no load or store asks how many lanes it has.
                self.finish(sums, Place { cols: VECTORS * LANES, ..place });
            } else {
                self.finish(sums, place);
            }
        }
    }

    /// # Safety
    /// As for `write`.
    #[inline(always)]
    unsafe fn finish<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        mut sums: [[V; VECTORS]; ROWS],
        place: Place,
    ) {
        let (width, start) = (self.width, place.row * self.width + place.col);
        // SAFETY: the caller vouches for the tile, and `new` checked the epilogue's lengths.
        unsafe {
            let target = self.data.get().add(start);
            if !place.is_first {
                add(&mut sums, target, width, place);
            }
            if place.is_last {
                self.scale_and_shift(&mut sums, place);
                if let Some(residual) = self.epilogue.residual {
                    add(&mut sums, residual.as_ptr().add(start), width, place);
                }
                self.rectify(sums.as_flattened_mut());
            }
            for (row, sums) in sums.iter().enumerate() {
                for (index, sum) in sums.iter().enumerate() {
                    let lanes = place.lanes::<VECTORS>(index);
                    sum.write(target.wrapping_add(row * width + index * LANES), lanes);
                }
            }
        }
    }

    /// # Safety
    /// The place's columns are the output's.
    #[inline(always)]
    unsafe fn scale_and_shift<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        sums: &mut [[V; VECTORS]; ROWS],
        place: Place,
    ) {
        let Epilogue { scale, bias, .. } = self.epilogue;
        if scale.is_none() && bias.is_none() {
            return;
        }
        for index in 0..VECTORS {
            let (col, lanes) = (place.col + index * LANES, place.lanes::<VECTORS>(index));
            // SAFETY: both have a value for each column.
            let (scale, bias) =
                unsafe { (read_or(scale, col, lanes, 1.0), read_or(bias, col, lanes, 0.0)) };
            for sums in sums.iter_mut() {
                sums[index] = sums[index].mul_add(scale, bias);
            }
        }
    }

    #[inline(always)]
    fn rectify<V: Vector>(&self, sums: &mut [V]) {
        match self.epilogue.activation {
            Activation::Relu => {
                for sum in sums {
                    *sum = sum.at_least(V::splat(0.0));
                }
            }
            Activation::Relu6 => {
                for sum in sums {
                    *sum = sum.at_least(V::splat(0.0)).at_most(V::splat(6.0));
                }
            }
            _ => {}
        }
    }

    /// Applies an activation that does not fit in a tile to `rows` rows at `place`, while they are
    /// still in cache.
    ///
    /// # Safety
    /// As for `write`.
    #[inline]
    pub(crate) unsafe fn activate(&self, isa: Isa, rows: usize, place: Place) {
        let activation = self.epilogue.activation;
        if activation.fits_in_tile() {
            return;
        }
        let (runs, len) =
            if place.cols == self.width { (1, rows * self.width) } else { (rows, place.cols) };
        for row in place.row..place.row + runs {
            let start = self.data.get().wrapping_add(row * self.width + place.col);
            // SAFETY: the caller vouches for this part of the output.
            activation.apply(isa, unsafe { slice::from_raw_parts_mut(start, len) });
        }
    }
}

/// # Safety
/// Any `values` have `lanes.min(LANES)` more from `col` on.
#[inline(always)]
unsafe fn read_or<V: Vector>(values: Option<&[f32]>, col: usize, lanes: usize, default: f32) -> V {
    match values {
        // SAFETY: the caller vouches for them.
        Some(values) => unsafe { V::read(values.as_ptr().add(col), lanes) },
        None => V::splat(default),
    }
}

/// # Safety
/// `place.cols` values are readable at `source` and at each further row, `stride` apart.
#[inline(always)]
unsafe fn add<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    source: *const f32,
    stride: usize,
    place: Place,
) {
    for (row, sums) in sums.iter_mut().enumerate() {
        for (index, sum) in sums.iter_mut().enumerate() {
            let source = source.wrapping_add(row * stride + index * LANES);
            // SAFETY: the caller vouches for these values.
            *sum = *sum + unsafe { V::read(source, place.lanes::<VECTORS>(index)) };
        }
    }
}
