//! Batched matrix products of tensors, for every op that needs one.

use runnel_core::{DType, Element, Result, Shape, Tensor, ensure, invalid};
use runnel_cpu::{Cpu, Epilogue, Matrix, OutOfMemory};

use crate::support::packed::packed_matrix;
use crate::support::{Number, Strides, broadcast_strides, exhausted};

/// A tensor whose last two axes are matrices.
pub(super) struct Factor {
    tensor: Tensor,
    is_transposed: bool,
    /// The sizes after any transposition.
    rows: usize,
    cols: usize,
}

impl Factor {
    pub(super) fn new(tensor: Tensor, is_transposed: bool) -> Result<Self> {
        let [.., down, across] = tensor.shape()[..] else {
            return Err(invalid!("expected matrices, but got shape {}", tensor.shape()));
        };
        let (rows, cols) = if is_transposed { (across, down) } else { (down, across) };
        Ok(Self { tensor, is_transposed, rows, cols })
    }

    fn batch(&self) -> &[usize] {
        &self.tensor.shape()[..self.tensor.rank() - 2]
    }

    fn matrix<'a, T: Copy>(&self, values: &'a [T], index: usize) -> Matrix<'a, T> {
        let strides = if self.is_transposed { [1, self.rows] } else { [self.cols, 1] };
        Matrix::strided(&values[index * self.rows * self.cols..], [self.rows, self.cols], strides)
    }
}

/// Multiplies matrices, broadcasting their batch axes. Half and bfloat16 must be widened first.
pub(super) fn multiply(cpu: Cpu, mut a: Factor, b: Factor) -> Result<Tensor> {
    let cannot = || format!("cannot multiply {} by {}", a.tensor.shape(), b.tensor.shape());
    ensure!(a.cols == b.rows, "{}: inner dimensions {} and {} differ", cannot(), a.cols, b.rows);
    let batch = Shape::new(a.batch())?.broadcast(&Shape::new(b.batch())?);
    let mut batch = batch.map_err(|error| error.context(cannot()))?;
    let mut dims = batch.to_dims();
    dims.extend([a.rows, b.cols]);
    let dtype = a.tensor.dtype();
    if a.tensor.is_empty() || b.tensor.is_empty() {
        return Tensor::zeros(dtype, &dims);
    }
    let allocate = if dtype == DType::F32 { Tensor::for_overwrite } else { Tensor::zeros };
    let mut output = allocate(dtype, &dims)?;

    let has_one_b = b.tensor.len() == b.rows * b.cols;
    if has_one_b && !a.is_transposed {
        // Stacked, the matrices of `a` make one tall product.
        (a.rows, batch) = (a.tensor.len() / a.cols, Shape::default());
    }
    let strides = [&a, &b].map(|factor| broadcast_strides(factor.batch(), batch.rank()));
    let pairs = Pairs { cpu, a, b, batch, strides };
    let b = &pairs.b;
    match dtype {
        // Only what something else holds, such as a constant or a variable, can come again.
        DType::F32 if has_one_b && b.cols > 1 && !b.tensor.is_unique() => {
            let packed = packed_matrix(cpu, &b.tensor, [b.rows, b.cols], b.is_transposed)?;
            let (a, left) = (&pairs.a, pairs.a.tensor.as_slice()?);
            cpu.batch([a.rows, a.cols, b.cols], output.as_mut_slice()?, &|index, out| {
                cpu.gemm(a.matrix(left, index), &packed, Epilogue::default(), out)
            })
            .map_err(exhausted)
        }
        DType::F32 => pairs.multiply(&mut output, &|a, b, out| cpu.matmul(a, b, out)),
        DType::F64 => pairs.multiply(&mut output, &|a, b, out| {
            cpu.matmul_f64(a, b, out);
            Ok(())
        }),
        dtype => dispatch!(dtype, T in [i16, i32, i64] + complex => {
            pairs.multiply::<T>(&mut output, &|a, b, out| {
                add_product(cpu, a, b, out);
                Ok(())
            })
        }),
    }?;
    Ok(output)
}

/// The matrices of two factors, paired by broadcasting.
struct Pairs<'a> {
    cpu: Cpu<'a>,
    a: Factor,
    b: Factor,
    batch: Shape,
    /// For each factor, how many matrices apart neighbours are along each batch axis.
    strides: [Strides; 2],
}

type Multiply<'a, T> =
    dyn Fn(Matrix<T>, Matrix<T>, &mut [T]) -> Result<(), OutOfMemory> + Sync + 'a;

impl Pairs<'_> {
    fn multiply<T: Element + Copy>(&self, output: &mut Tensor, each: &Multiply<T>) -> Result<()> {
        let Self { cpu, a, b, .. } = self;
        let (left, right) = (a.tensor.as_slice::<T>()?, b.tensor.as_slice::<T>()?);
        cpu.batch([a.rows, a.cols, b.cols], output.as_mut_slice()?, &|index, out| {
            let [in_a, in_b] = self.locate(index);
            each(a.matrix(left, in_a), b.matrix(right, in_b), out)
        })
        .map_err(exhausted)
    }

    /// The number of the matrix in each factor that makes the output's matrix `index`.
    fn locate(&self, mut index: usize) -> [usize; 2] {
        let mut numbers = [0; 2];
        for (axis, size) in self.batch.iter().enumerate().rev() {
            for (number, strides) in numbers.iter_mut().zip(&self.strides) {
                *number += index % size * strides[axis] as usize;
            }
            index /= size;
        }
        numbers
    }
}

/// Adds `a × b` to `out`, in plain loops.
pub(crate) fn add_product<T: Number>(cpu: Cpu, a: Matrix<T>, b: Matrix<T>, out: &mut [T]) {
    cpu.pool.for_each_rows(out, b.cols(), b.rows() * b.cols(), &|first, rows| {
        for (row, sums) in (first..).zip(rows.chunks_mut(b.cols())) {
            for step in 0..a.cols() {
                let value = a.get(row, step);
                for (col, sum) in sums.iter_mut().enumerate() {
                    *sum = sum.plus(value.times(b.get(step, col)));
                }
            }
        }
    });
}
