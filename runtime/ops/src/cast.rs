//! Conversions from one dtype to another.

use num_traits::AsPrimitive;
use runnel_core::{
    Complex, DType, Dim, Element, Op, PartialShape, Result, Tensor, bf16, ensure, error, f16,
    invalid,
};
use runnel_cpu::Pool;

use crate::support::gradient::cast_like;
use crate::support::{CpuContext, Float, Real, narrow, same_shape, widen};

pub(crate) const OPS: &[Op] = &[CAST, BITCAST];

const CAST: Op = Op::new("Cast")
    .inputs(&["x: SrcT"])
    .outputs(&["y: DstT"])
    .attrs(&["SrcT: type", "DstT: type", "Truncate: bool = false"])
    .shape(same_shape)
    .cpu(|cx| {
        let (mut input, target) = (cx.take_input(0), cx.output_dtype(0));
        if cx.attr("Truncate")? {
            input = drop_excess_bits(input, target)?;
        }
        cx.set_output(0, cast(cx.pool(), input, target)?)
    })
    .gradient(|emit, call| {
        let smooth = |dtype: DType| dtype.is_float() || dtype.is_complex();
        let flows = smooth(call.attr("SrcT")?) && smooth(call.attr("DstT")?);
        Ok([flows.then(|| cast_like(emit, call.upstream(0), call.input(0))).transpose()?].into())
    });

/// Converts the elements of `input` as the `Cast` op does.
pub(crate) fn cast(pool: &Pool, input: Tensor, target: DType) -> Result<Tensor> {
    let source = input.dtype();
    if source == target {
        return Ok(input);
    }
    if !is_castable(source) || !is_castable(target) {
        return Err(error!(Unimplemented, "cannot cast {source} to {target}"));
    }
    match (source, target) {
        (DType::F16 | DType::BF16, _) => cast(pool, widen(input)?, target),
        (_, DType::F16 | DType::BF16) => narrow(cast(pool, input, DType::F32)?, target),
        (DType::Bool, _) => {
            input.as_slice::<bool>()?;
            cast(pool, relabel(input, DType::U8)?, target)
        }
        _ if storage(source) != source => cast(pool, unquantized(input)?, target),
        _ if storage(target) != target => relabel(cast(pool, input, storage(target))?, target),
        _ if source.is_complex() && target.is_complex() => {
            let shape = input.shape().clone();
            cast(pool, parts(input)?, part_type(target))?.bitcast(target, &shape)
        }
        _ if source.is_complex() => {
            let real = dispatch!(part_type(source), T in floats => {
                map(pool, &input, |z: Complex<T>| z.re)
            });
            cast(pool, real?, target)
        }
        _ if target.is_complex() => {
            let real = cast(pool, input, part_type(target))?;
            dispatch!(real.dtype(), T in floats => map(pool, &real, |re: T| Complex::new(re, 0.0)))
        }
        (_, DType::Bool) => {
            dispatch!(source, T in reals => map(pool, &input, |x: T| x != T::default()))
        }
        _ => dispatch!(source, S in reals => {
            dispatch!(target, T in reals => map(pool, &input, convert::<S, T>))
        }),
    }
}

/// C++ leaves a float outside an integer's range undefined. These are the answers of
/// TensorFlow's x86 vector code: the minimum for int32 and int64, else the nearest value.
#[inline]
fn convert<S: Real + AsPrimitive<T>, T: Real>(x: S) -> T {
    let to_wide_integer = const {
        matches!((S::DTYPE, T::DTYPE), (DType::F32 | DType::F64, DType::I32 | DType::I64))
    };
    if !to_wide_integer || x < S::from_f64(-T::LOWEST.as_f64()) { x.as_() } else { T::LOWEST }
}

fn map<S: Element + Copy, T: Element>(
    pool: &Pool,
    input: &Tensor,
    f: impl Fn(S) -> T + Sync,
) -> Result<Tensor> {
    /// Kept apart so that it is compiled for each result type, not for each pair of types.
    #[inline(never)]
    fn fill<T: Element>(
        pool: &Pool,
        dims: &[usize],
        body: &(dyn Fn(usize, &mut [T]) + Sync),
    ) -> Result<Tensor> {
        let mut output = Tensor::zeros(T::DTYPE, dims)?;
        pool.for_each_rows(output.as_mut_slice()?, 1, 1, body);
        Ok(output)
    }
    let values = input.as_slice::<S>()?;
    fill(pool, input.shape(), &|start, chunk| {
        chunk.iter_mut().zip(&values[start..]).for_each(|(out, &x)| *out = f(x));
    })
}

fn is_castable(dtype: DType) -> bool {
    use DType::{Bool, I8, I16, I32, I64, U8, U16, U32, U64};
    dtype.is_float()
        || dtype.is_complex()
        || matches!(storage(dtype), Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
}

/// The integer type behind a quantized type, or else the type itself.
fn storage(dtype: DType) -> DType {
    match dtype {
        DType::QI8 => DType::I8,
        DType::QU8 => DType::U8,
        DType::QI16 => DType::I16,
        DType::QU16 => DType::U16,
        DType::QI32 => DType::I32,
        other => other,
    }
}

/// Views a quantized tensor as its integers, and leaves other tensors alone.
pub(crate) fn unquantized(tensor: Tensor) -> Result<Tensor> {
    match storage(tensor.dtype()) {
        dtype if dtype == tensor.dtype() => Ok(tensor),
        dtype => relabel(tensor, dtype),
    }
}

fn relabel(tensor: Tensor, dtype: DType) -> Result<Tensor> {
    let shape = tensor.shape().clone();
    tensor.bitcast(dtype, &shape)
}

/// The type of a complex type's two parts, or else the type itself.
fn part_type(dtype: DType) -> DType {
    match dtype {
        DType::Complex64 => DType::F32,
        DType::Complex128 => DType::F64,
        other => other,
    }
}

/// Views a complex tensor as a vector of its parts.
fn parts(tensor: Tensor) -> Result<Tensor> {
    let (dtype, len) = (part_type(tensor.dtype()), 2 * tensor.len());
    tensor.bitcast(dtype, &[len])
}

/// Clears the bits of precision that `target` lacks, so that casting rounds towards zero.
fn drop_excess_bits(input: Tensor, target: DType) -> Result<Tensor> {
    fn clear<T: Float>(tensor: &mut Tensor, kept: u32) -> Result<()> {
        let mask = u64::MAX << (f64::MANTISSA_DIGITS - kept);
        for x in tensor.as_mut_slice::<T>()?.iter_mut().filter(|x| !x.is_nan()) {
            *x = T::from_f64(f64::from_bits(x.as_f64().to_bits() & mask));
        }
        Ok(())
    }
    let (source, shape) = (input.dtype(), input.shape().clone());
    let kept = match (part_type(source), part_type(target)) {
        (DType::F64, DType::F32) => f32::MANTISSA_DIGITS,
        (DType::F64 | DType::F32, DType::F16) => f16::MANTISSA_DIGITS,
        (DType::F32, DType::BF16) => bf16::MANTISSA_DIGITS,
        _ => return Ok(input),
    };
    let mut floats = if source.is_complex() { parts(input)? } else { input };
    dispatch!(floats.dtype(), T in floats => clear::<T>(&mut floats, kept))?;
    floats.bitcast(source, &shape)
}

const BITCAST: Op = Op::new("Bitcast")
    .inputs(&["input: T"])
    .outputs(&["output: type"])
    .attrs(&["T: numbertype", "type: numbertype"])
    .shape(|cx| match cx.input(0).dims() {
        Some(dims) => cx.set_output(0, bitcast_dims(dims, cx.attr("T")?, cx.attr("type")?)?),
        None => Ok(()),
    })
    .cpu(|cx| {
        let (input, target) = (cx.take_input(0), cx.output_dtype(0));
        let shape = PartialShape::from(input.shape());
        let dims = bitcast_dims(shape.dims().unwrap_or_default(), input.dtype(), target)?;
        let dims: Vec<_> = dims.into_iter().flatten().collect();
        cx.set_output(0, input.bitcast(target, &dims)?)
    })
    .no_gradient();

/// A narrower type adds a last axis, and a wider one uses it up.
fn bitcast_dims(dims: &[Dim], source: DType, target: DType) -> Result<Vec<Dim>> {
    let (Some(from), Some(to)) = (source.size(), target.size()) else {
        return Err(invalid!("cannot bitcast {source} to {target}"));
    };
    let mut dims = dims.to_vec();
    if from > to {
        dims.push(Some(from / to));
    } else if from < to {
        let needed = to / from;
        ensure!(
            dims.pop().is_some_and(|last| last.is_none_or(|size| size == needed)),
            "to bitcast {source} to {target}, the last size must be {needed}"
        );
    }
    Ok(dims)
}
