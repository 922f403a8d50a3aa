//! The band around a matrix's diagonal.

use runnel_core::{Item, KernelContext, Op, Result, Tensor, ensure, invalid};

use crate::support::same_shape;

pub(super) const MATRIX_BAND_PART: Op = Op::new("MatrixBandPart")
    .inputs(&["input: T", "num_lower: Tindex", "num_upper: Tindex"])
    .outputs(&["band: T"])
    .attrs(&["T: type", "Tindex: {int32, int64} = int64"])
    .shape(same_shape)
    .cpu(band_part)
    .gradient(|emit, call| {
        let inputs = [call.upstream(0), call.input(1), call.input(2)];
        Ok([Some(emit.op("MatrixBandPart", &inputs)?)].into())
    });

fn band_part(cx: &mut KernelContext) -> Result<()> {
    let mut matrices = cx.take_input(0);
    let [.., rows, cols] = matrices.shape()[..] else {
        return Err(invalid!("input must have rank 2 or more, but has shape {}", matrices.shape()));
    };
    let band = [width(cx.input(1), "num_lower", rows)?, width(cx.input(2), "num_upper", cols)?];
    by_width!(matrices.dtype(), T => clear_outside::<T>(matrices.items_mut()?, [rows, cols], band));
    cx.set_output(0, matrices)
}

/// How many diagonals to keep on one side. A negative count keeps them all.
fn width(count: &Tensor, name: &str, size: usize) -> Result<usize> {
    count.dims::<0>(name)?;
    let width = usize::try_from(count.to_int()?).unwrap_or(size);
    ensure!(width <= size, "{name} must be negative or at most {size}, not {width}");
    Ok(width)
}

fn clear_outside<T: Item>(items: &mut [T], [rows, cols]: [usize; 2], [lower, upper]: [usize; 2]) {
    for (line, row) in items.chunks_mut(cols.max(1)).zip((0..rows).cycle()) {
        line[..cols.min(row.saturating_sub(lower))].fill(T::default());
        line[cols.min(row + upper + 1)..].fill(T::default());
    }
}
