//! Reduction as a tree: each pass folds short blocks, and the next pass folds their results.
//!
//! The rounding error of a sum thus grows with the logarithm of its length, and the result does
//! not depend on the number of threads.

use runnel_core::{Element, Result, Tensor};
use runnel_cpu::Pool;

use super::Layout;

/// The most values that one accumulator takes in one pass.
const BLOCK: usize = 128;
/// Independent accumulators along a contiguous run, which the compiler turns into vectors.
const LANES: usize = 16;

/// Folds some rows, each as long as the result, into the result.
type FoldRows<'a, T> = dyn Fn(&[T], &mut [T]) + Sync + 'a;

/// Folds the axes of `input` that `reduced` marks into a tensor of shape `dims`.
pub(super) fn fold<T: Element + Copy>(
    pool: &Pool,
    input: Tensor,
    reduced: &[bool],
    dims: &[usize],
    identity: T,
    f: impl Fn(T, T) -> T + Sync,
) -> Result<Tensor> {
    fold_axes(pool, input, reduced, dims, identity, &|rows, result| match result {
        [result] => *result = fold_run(rows, identity, &f),
        _ => {
            let (first, rest) = rows.split_at(result.len());
            result.copy_from_slice(first);
            for row in rest.chunks_exact(result.len()) {
                result.iter_mut().zip(row).for_each(|(total, &x)| *total = f(*total, x));
            }
        }
    })
}

#[inline]
fn fold_run<T: Copy>(run: &[T], identity: T, f: impl Fn(T, T) -> T) -> T {
    let (groups, rest) = run.as_chunks::<LANES>();
    let total = rest.iter().fold(identity, |total, &x| f(total, x));
    let Some((&first, groups)) = groups.split_first() else { return total };
    let mut lanes = first;
    for group in groups {
        lanes.iter_mut().zip(group).for_each(|(lane, &x)| *lane = f(*lane, x));
    }
    lanes.into_iter().fold(total, f)
}

#[inline(never)]
fn fold_axes<T: Element + Copy>(
    pool: &Pool,
    mut values: Tensor,
    reduced: &[bool],
    dims: &[usize],
    identity: T,
    fold_rows: &FoldRows<T>,
) -> Result<Tensor> {
    if values.is_empty() {
        let mut output = Tensor::zeros(T::DTYPE, dims)?;
        output.as_mut_slice()?.fill(identity);
        return Ok(output);
    }
    for Layout { outer, mut len, inner } in layouts(values.shape(), reduced) {
        let block = if inner == 1 { BLOCK * LANES } else { BLOCK };
        while len > 1 {
            let blocks = len.div_ceil(block);
            let mut folded = Tensor::zeros(T::DTYPE, &[outer, blocks, inner])?;
            let (source, cost) = (values.as_slice::<T>()?, (len.min(block) * inner).div_ceil(4));
            pool.for_each_rows(folded.as_mut_slice()?, inner, cost, &|first, results| {
                let (mut row, mut start) = (first / blocks, first % blocks * block);
                for result in results.chunks_exact_mut(inner) {
                    let end = len.min(start + block);
                    fold_rows(&source[row * len * inner..][start * inner..end * inner], result);
                    (row, start) = if end == len { (row + 1, 0) } else { (row, end) };
                }
            });
            (values, len) = (folded, blocks);
        }
    }
    values.reshape(dims)
}

/// One layout for each stretch of reduced axes, given that the earlier ones have been folded.
fn layouts(dims: &[usize], reduced: &[bool]) -> Vec<Layout> {
    let (mut dims, mut layouts, mut start) = (dims.to_vec(), Vec::new(), 0);
    while start < dims.len() {
        let is_kept = |&axis: &usize| !reduced[axis] && dims[axis] != 1;
        let end = (start..dims.len()).find(is_kept).unwrap_or(dims.len());
        if end > start {
            layouts.push(Layout::around(&dims, start..end));
            dims[start..end].fill(1);
        }
        start = end + 1;
    }
    layouts
}
