//! What happens to sums between the registers and the output.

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
        let fits = |values: Option<&[f32]>| values.is_none_or(|values| values.len() == width);
        assert!(fits(epilogue.scale) && fits(epilogue.bias), "wrong scale or bias length");
        let residual_fits = epilogue.residual.is_none_or(|residual| residual.len() == data.len());
        assert!(residual_fits, "wrong residual length");
        Self { data: SharedMut::new(data), width, epilogue }
    }

    /// Writes a tile of sums, with all of the epilogue except an `Activation::Function`.
    ///
    /// # Safety
    /// The tile lies inside the output, and no other thread accesses that part of it.
    #[inline(always)]
    pub(crate) unsafe fn write<V: Vector, const ROWS: usize, const VECTORS: usize>(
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
                if let Some(scale) = self.epilogue.scale {
                    for index in 0..VECTORS {
                        let (col, lanes) =
                            (place.col + index * LANES, place.lanes::<VECTORS>(index));
                        let scale = V::read(scale.as_ptr().add(col), lanes);
                        for sums in &mut sums {
                            sums[index] = sums[index] * scale;
                        }
                    }
                }
                if let Some(bias) = self.epilogue.bias {
                    add(&mut sums, bias.as_ptr().add(place.col), 0, place);
                }
                if let Some(residual) = self.epilogue.residual {
                    add(&mut sums, residual.as_ptr().add(start), width, place);
                }
                match self.epilogue.activation {
                    Activation::Relu => rectify(&mut sums, f32::INFINITY),
                    Activation::Relu6 => rectify(&mut sums, 6.0),
                    _ => {}
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (index, sum) in sums.iter().enumerate() {
                    let lanes = place.lanes::<VECTORS>(index);
                    sum.write(target.wrapping_add(row * width + index * LANES), lanes);
                }
            }
        }
    }

    /// Applies an `Activation::Function` to `rows` rows at `place`, while they are still in cache.
    /// These functions need too many registers to run inside a tile.
    ///
    /// # Safety
    /// As for `write`.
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
            activation.apply(isa, unsafe { std::slice::from_raw_parts_mut(start, len) });
        }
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

#[inline(always)]
fn rectify<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    ceiling: f32,
) {
    for sum in sums.as_flattened_mut() {
        *sum = sum.at_least(V::splat(0.0)).at_most(V::splat(ceiling));
    }
}
