//! Tensors of any differentiable type as lists of float64.

use runnel::internal::core::{Complex64, DType, Result, Tensor};

/// Numbers that never repeat, from the multiples of the golden ratio.
#[derive(Default)]
pub struct Sequence(f64);

impl Sequence {
    pub fn tensor(&mut self, dtype: DType, dims: &[usize], map: fn(f64) -> f64) -> Result<Tensor> {
        let zeros = Tensor::zeros(dtype, dims)?;
        let mut values = reals(&zeros)?;
        values.fill_with(|| {
            self.0 = (self.0 + 0.618_033_988_749_895).fract();
            let centred = self.0 * 2.0 - 1.0;
            map((0.1 + 0.8 * centred.abs()).copysign(centred))
        });
        with_reals(zeros, &values)
    }
}

/// The real numbers in a tensor: two for each complex one, and none for types not differentiated.
pub fn reals(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(match tensor.dtype() {
        DType::F32 => tensor.as_slice::<f32>()?.iter().map(|&x| x.into()).collect(),
        DType::F64 => tensor.as_slice()?.to_vec(),
        DType::Complex128 => {
            tensor.as_slice::<Complex64>()?.iter().flat_map(|z| [z.re, z.im]).collect()
        }
        _ => Vec::new(),
    })
}

/// Undoes [`reals`].
pub fn with_reals(like: Tensor, values: &[f64]) -> Result<Tensor> {
    let (dtype, dims) = (like.dtype(), like.shape());
    match dtype {
        DType::F32 => {
            Tensor::from_slice(dims, &values.iter().map(|&x| x as f32).collect::<Vec<_>>())
        }
        DType::F64 | DType::Complex128 => Tensor::vector(values)?.bitcast(dtype, dims),
        _ => Ok(like),
    }
}
