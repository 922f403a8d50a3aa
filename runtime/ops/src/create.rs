//! Ops that make tensors from nothing but sizes and scalars.

use runnel_core::{
    Backward, DType, Emit, Facts, Gradients, Kernel, KernelContext, KernelSetup, Op, Result, Shape,
    ShapeContext, Tensor, TensorAttr, ensure, invalid,
};

use crate::support::build::tabulate;
use crate::support::operands::Operands;
use crate::support::{CpuContext, Number, Real, broadcast_to, narrow, same_shape, widen};

pub(crate) const OPS: &[Op] = &[CONST, FILL, ZEROS_LIKE, ONES_LIKE, RANGE, LIN_SPACE];

const CONST: Op = Op::new("Const")
    .outputs(&["output: dtype"])
    .attrs(&["value: tensor", "dtype: type"])
    .shape(const_shape)
    .cpu_with(Constant::build)
    .no_gradient();

fn const_shape(cx: &mut ShapeContext) -> Result<()> {
    let value = cx.attr::<&TensorAttr>("value")?;
    if value.shape().element_count() <= Facts::MAX_VALUE_LEN
        && value.dtype().size().is_some()
        && value.dtype() == cx.output_dtype(0)
    {
        return cx.set_constant(0, value.tensor()?.clone());
    }
    cx.set_output(0, value.shape())
}

struct Constant(Tensor);

impl Constant {
    fn build(setup: &KernelSetup) -> Result<Box<dyn Kernel>> {
        let (value, dtype) = (setup.attr::<&TensorAttr>("value")?, setup.attr::<DType>("dtype")?);
        ensure!(value.dtype() == dtype, "the value is {}, but 'dtype' is {dtype}", value.dtype());
        Ok(Box::new(Self(value.tensor()?.clone())))
    }
}

impl Kernel for Constant {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        cx.set_output(0, self.0.clone())
    }
}

const FILL: Op = Op::new("Fill")
    .inputs(&["dims: index_type", "value: T"])
    .outputs(&["output: T"])
    .attrs(&["T: type", "index_type: {int32, int64} = int32"])
    .shape(|cx| {
        cx.input(0).with_rank(1)?;
        cx.input(1).with_rank(0)?;
        cx.constant_ints(0).map(|sizes| Shape::from_signed(&sizes)).transpose()?;
        cx.set_output(0, cx.input_as_shape(0)?)
    })
    .cpu(fill)
    .gradient(fill_gradient);

fn fill(cx: &mut KernelContext) -> Result<()> {
    let (sizes, value) = (cx.input(0), cx.input(1));
    // Old graphs have a scalar for a vector of one size, and a vector of one for a scalar.
    ensure!(sizes.rank() <= 1, "dims must be a vector, but has shape {}", sizes.shape());
    ensure!(matches!(value.shape()[..], [] | [1]), "value must be a scalar, not {}", value.shape());
    let shape = Shape::from_signed(&sizes.to_ints()?)?;
    cx.set_output(0, broadcast_to(cx.pool(), &value.clone().reshape(&[])?, &shape)?)
}

fn fill_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (flat_shape, axis) = (Tensor::vector(&[-1_i32])?, Tensor::scalar(0_i32)?);
    let (flat_shape, axis) = (emit.constant(flat_shape)?, emit.constant(axis)?);
    let flat = emit.op("Reshape", &[call.upstream(0), flat_shape])?;
    Ok([None, Some(emit.op("Sum", &[flat, axis])?)].into())
}

const ZEROS_LIKE: Op = Op::new("ZerosLike")
    .inputs(&["x: T"])
    .outputs(&["y: T"])
    .attrs(&["T: type"])
    .shape(same_shape)
    .cpu(|cx| cx.set_output(0, crate::lists::zeros_like(cx.input(0))?))
    .no_gradient();

const ONES_LIKE: Op = ZEROS_LIKE
    .renamed("OnesLike")
    .attrs(&["T: {realnumbertype, complex64, complex128, bool}"])
    .cpu(|cx| {
        let one = match cx.output_dtype(0) {
            DType::Bool => Tensor::scalar(true),
            dtype @ (DType::F16 | DType::BF16) => narrow(Tensor::scalar(1_f32)?, dtype),
            dtype => dispatch!(dtype, T in numbers => Tensor::scalar(T::ONE)),
        };
        cx.set_output(0, broadcast_to(cx.pool(), &one?, cx.input(0).shape())?)
    });

const RANGE: Op = Op::new("Range")
    .inputs(&["start: Tidx", "limit: Tidx", "delta: Tidx"])
    .outputs(&["output: Tidx"])
    .attrs(&[
        "Tidx: {bfloat16, half, float, double, int8, int16, int32, int64, uint16, uint32, uint64} = int32",
    ])
    .shape(range_shape)
    .cpu(kernels!(range for reals))
    .no_gradient();

fn range_shape(cx: &mut ShapeContext) -> Result<()> {
    (0..3).try_for_each(|index| cx.input(index).with_rank(0).map(drop))?;
    let (Some(start), Some(limit), Some(delta)) = (cx.constant(0), cx.constant(1), cx.constant(2))
    else {
        return cx.set_output(0, [None]);
    };
    let bounds = [widen(start.clone())?, widen(limit.clone())?, widen(delta.clone())?];
    cx.set_output(0, [Some(range_len(&bounds)?)])
}

fn range<T: Real>(cx: &mut KernelContext) -> Result<()> {
    let mut output = Tensor::zeros(T::DTYPE, &[range_len(cx.inputs())?])?;
    let (start, delta) = (cx.input(0).to_scalar::<T>()?, cx.input(2).to_scalar::<T>()?);
    let mut next = start;
    for (index, value) in output.as_mut_slice::<T>()?.iter_mut().enumerate() {
        // Floats multiply, so that rounding errors do not pile up; integers add, which is exact.
        *value = if T::DTYPE.is_float() { start + T::from_f64(index as f64) * delta } else { next };
        next = next.plus(delta);
    }
    cx.set_output(0, output)
}

/// The number of elements, given the start, limit and delta.
fn range_len(bounds: &[Tensor]) -> Result<usize> {
    fn scalars<T: Real + std::fmt::Display>(bounds: &[Tensor]) -> Result<[T; 3]> {
        let [start, limit, delta] = [0, 1, 2].map(|index| bounds[index].to_scalar::<T>());
        let (start, limit, delta) = (start?, limit?, delta?);
        ensure!(delta != T::ZERO, "delta must not be 0");
        let reaches = if delta > T::ZERO { start <= limit } else { start >= limit };
        ensure!(reaches, "steps of {delta} from {start} never reach {limit}");
        Ok([start, limit, delta])
    }
    let len = if bounds[0].dtype().is_float() {
        dispatch!(bounds[0].dtype(), T in floats => {
            scalars::<T>(bounds).map(|[start, limit, delta]| ((limit - start) / delta).ceil() as u128)
        })
    } else {
        dispatch!(bounds[0].dtype(), T in integers => scalars::<T>(bounds).map(|bounds| {
            let [start, limit, delta] = bounds.map(i128::from);
            start.abs_diff(limit).div_ceil(delta.unsigned_abs())
        }))
    }?;
    let len = isize::try_from(len).map_err(|_| invalid!("the range is too long"))?;
    Ok(len.unsigned_abs())
}

const LIN_SPACE: Op = Op::new("LinSpace")
    .inputs(&["start: T", "stop: T", "num: Tidx"])
    .outputs(&["output: T"])
    .attrs(&["T: {half, bfloat16, float, double}", "Tidx: {int32, int64} = int32"])
    .shape(|cx| cx.set_output(0, [point_count(cx)?]))
    .cpu(kernels!(lin_space for floats))
    .no_gradient();

fn point_count(cx: &dyn Operands) -> Result<Option<usize>> {
    cx.ranked(0, 0, "start")?;
    cx.ranked(1, 0, "stop")?;
    let count = cx.size(2, "num")?;
    ensure!(count != Some(0), "num must be positive");
    Ok(count)
}

fn lin_space<T: Number>(cx: &mut KernelContext) -> Result<()> {
    let last = point_count(cx)?.map_or(0, |count| count - 1);
    let (start, stop): (T, T) = (cx.input(0).to_scalar()?, cx.input(1).to_scalar()?);
    let step = (stop - start) / T::from_f64(last as f64);
    let point = |at| match at {
        0 => Ok(start),
        _ if at == last => Ok(stop),
        _ => Ok(start + step * T::from_f64(at as f64)),
    };
    cx.set_output(0, tabulate(&[last + 1], point)?)
}
