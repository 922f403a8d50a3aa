//! A convolution and its gradients as matrix products. The patches that the window covers are
//! laid out as rows, for one block of pixels and one group of channels at a time.

use runnel_core::{DType, Result, Tensor};
use runnel_cpu::{Cpu, Matrix};

use super::{Convolution, Unknown};
use crate::linalg::add_product;
use crate::support::{Number, exhausted};

/// Elements in a block of patches: few enough to stay in cache.
const BLOCK_LEN: usize = 1 << 18;
/// Fewer pixels than this would not repay packing the other operand for each block.
const MIN_BLOCK_PIXELS: usize = 192;

/// Overwrites the slice with the product of the matrices.
type Multiply<'a, T> = dyn Fn(Matrix<T>, Matrix<T>, &mut [T]) -> Result<()> + 'a;

/// As [`Convolution::solve`], for tensors that are not empty.
pub(super) fn solve(
    cpu: Cpu,
    conv: &Convolution,
    unknown: Unknown,
    known: [&Tensor; 2],
    result: &mut Tensor,
) -> Result<()> {
    let problem = Problem { cpu, conv, unknown, known };
    match result.dtype() {
        DType::F32 => problem.solve(result, &|a, b, out| cpu.matmul(a, b, out).map_err(exhausted)),
        DType::F64 => problem.solve(result, &|a, b, out| {
            cpu.matmul_f64(a, b, out);
            Ok(())
        }),
        _ => problem.solve::<i32>(result, &|a, b, out| {
            out.fill(0);
            add_product(cpu, a, b, out);
            Ok(())
        }),
    }
}

struct Problem<'a> {
    cpu: Cpu<'a>,
    conv: &'a Convolution,
    unknown: Unknown,
    known: [&'a Tensor; 2],
}

impl Problem<'_> {
    fn solve<T: Number>(&self, result: &mut Tensor, multiply: &Multiply<T>) -> Result<()> {
        let &Convolution { ref volume, inputs, outputs } = self.conv;
        let (depth, width) = (volume.taps() * inputs, outputs / self.conv.groups());
        let pixels: usize = volume.output_dims::<5>(1).iter().product();
        let block = (BLOCK_LEN / depth).max(MIN_BLOCK_PIXELS).min(pixels);
        let product_rows = match self.unknown {
            Unknown::Input => 0,
            Unknown::Filter => depth,
            Unknown::Output => block,
        };
        let mut patches = Tensor::zeros(T::DTYPE, &[block, depth])?;
        let mut product = Tensor::zeros(T::DTYPE, &[product_rows, width])?;
        let (patches, product) = (patches.as_mut_slice::<T>()?, product.as_mut_slice::<T>()?);
        let (a, b) = (self.known[0].as_slice::<T>()?, self.known[1].as_slice::<T>()?);
        let result = result.as_mut_slice::<T>()?;
        // One group's part of some rows of the filter or the output.
        let columns = |values, rows| Matrix::strided(values, [rows, width], [outputs, 1]);

        for first in (0..pixels).step_by(block) {
            let count = block.min(pixels - first);
            let patches = &mut patches[..count * depth];
            for group in 0..self.conv.groups() {
                let (in_input, in_filter) = (group * inputs, group * width);
                let in_output = first * outputs + in_filter;
                if self.unknown != Unknown::Input {
                    volume.gather(self.cpu.pool, &a[in_input..], [first, inputs], patches);
                }
                match self.unknown {
                    Unknown::Input => {
                        let filter = columns(&a[in_filter..], depth).transposed();
                        multiply(columns(&b[in_output..], count), filter, patches)?;
                        for (pixel, patch) in (first..).zip(patches.chunks(depth)) {
                            volume.sources(pixel).for_each(|(offset, tap)| {
                                add(
                                    &mut result[in_input + offset..],
                                    &patch[tap * inputs..][..inputs],
                                );
                            });
                        }
                    }
                    Unknown::Filter => {
                        let patches = Matrix::new(patches, count, depth).transposed();
                        multiply(patches, columns(&b[in_output..], count), product)?;
                        add_rows(&mut result[in_filter..], outputs, product, width);
                    }
                    Unknown::Output => {
                        let (patches, product) =
                            (Matrix::new(patches, count, depth), &mut product[..count * width]);
                        multiply(patches, columns(&b[in_filter..], depth), product)?;
                        add_rows(&mut result[in_output..], outputs, product, width);
                    }
                }
            }
        }
        Ok(())
    }
}

fn add<T: Number>(sums: &mut [T], terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(term));
}

fn add_rows<T: Number>(sums: &mut [T], stride: usize, terms: &[T], width: usize) {
    sums.chunks_mut(stride).zip(terms.chunks(width)).for_each(|(sums, terms)| add(sums, terms));
}
