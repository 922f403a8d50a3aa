//! Elementwise kernels. Each op adds only its innermost loops to the binary; allocation,
//! broadcasting and threading are compiled once for each element type.

use std::any::Any;

use runnel_core::{ByteString, DType, Element, KernelContext, Result, Tensor};
use runnel_cpu::Pool;

use super::{CpuDevice, Walk, broadcast_strides};

/// Nanoseconds for one element, roughly; it decides when threads are worth waking.
const ELEMENT_COST: usize = 1;

/// What CPU kernels can do with their context. The `map` methods read the first one or two
/// inputs and set the first output.
pub trait CpuContext<'a> {
    fn pool(&self) -> &'a Pool;

    /// Overwrites the input if nothing else holds it.
    fn map_unary<T: Element + Copy>(&mut self, f: impl Fn(T) -> T + Sync) -> Result<()> {
        self.map_slices::<T>(&|values| values.iter_mut().for_each(|x| *x = f(*x)))
    }

    /// Like [`Self::map_unary`], for routines that transform a slice in place.
    fn map_slices<T: Element + Copy>(&mut self, f: &(dyn Fn(&mut [T]) + Sync)) -> Result<()>;

    /// Like [`Self::map_unary`], for a result of another type.
    fn map_unary_to<T: Element + Copy, O: Element>(
        &mut self,
        f: impl Fn(T) -> O + Sync,
    ) -> Result<()>;

    /// Broadcasts. Overwrites the first input if it is f32 and nothing else holds it.
    fn map_binary<T: Element + Copy>(&mut self, f: impl Fn(T, T) -> T + Sync) -> Result<()>;

    /// Like [`Self::map_binary`], for a result of another type.
    fn map_binary_to<T: Element + Copy, O: Element>(
        &mut self,
        f: impl Fn(T, T) -> O + Sync,
    ) -> Result<()>;
}

impl<'a> CpuContext<'a> for KernelContext<'a> {
    fn pool(&self) -> &'a Pool {
        let device: &dyn Any = self.device();
        &device.downcast_ref::<CpuDevice>().expect("CPU kernels run on the CPU device").pool
    }

    fn map_slices<T: Element + Copy>(&mut self, f: &(dyn Fn(&mut [T]) + Sync)) -> Result<()> {
        let mut tensor = self.take_input(0);
        self.pool().for_each_rows(tensor.as_mut_slice()?, 1, ELEMENT_COST, &|_, chunk| f(chunk));
        self.set_output(0, tensor)
    }

    fn map_unary_to<T: Element + Copy, O: Element>(
        &mut self,
        f: impl Fn(T) -> O + Sync,
    ) -> Result<()> {
        let mut output = Tensor::zeros(O::DTYPE, self.input(0).shape())?;
        let input = self.input(0).as_slice::<T>()?;
        self.pool().for_each_rows(output.as_mut_slice()?, 1, ELEMENT_COST, &|start, chunk| {
            chunk.iter_mut().zip(&input[start..]).for_each(|(out, &x)| *out = f(x));
        });
        self.set_output(0, output)
    }

    fn map_binary<T: Element + Copy>(&mut self, f: impl Fn(T, T) -> T + Sync) -> Result<()> {
        // Two more loops for each op are worth their compile time only for the type that models use.
        if const { matches!(T::DTYPE, DType::F32) } && first_input_can_hold_result(self) {
            return zip_in_place::<T>(self, &|xs, ys| match ys {
                &[y] => xs.iter_mut().for_each(|x| *x = f(*x, y)),
                _ => xs.iter_mut().zip(ys).for_each(|(x, &y)| *x = f(*x, y)),
            });
        }
        self.map_binary_to(f)
    }

    fn map_binary_to<T: Element + Copy, O: Element>(
        &mut self,
        f: impl Fn(T, T) -> O + Sync,
    ) -> Result<()> {
        zip::<T, O>(self, &|xs, ys, out| match (xs, ys) {
            (_, &[y]) => out.iter_mut().zip(xs).for_each(|(out, &x)| *out = f(x, y)),
            (&[x], _) => out.iter_mut().zip(ys).for_each(|(out, &y)| *out = f(x, y)),
            _ => out.iter_mut().zip(xs).zip(ys).for_each(|((out, &x), &y)| *out = f(x, y)),
        })
    }
}

/// Like [`CpuContext::map_binary_to`], for string inputs.
pub fn map_string_pairs<O: Element>(
    cx: &mut KernelContext,
    f: impl Fn(&[u8], &[u8]) -> O + Sync,
) -> Result<()> {
    zip::<ByteString, O>(cx, &|xs, ys, out| {
        let pairs = xs.iter().cycle().zip(ys.iter().cycle());
        out.iter_mut().zip(pairs).for_each(|(out, (x, y))| *out = f(x, y));
    })
}

fn first_input_can_hold_result(cx: &KernelContext) -> bool {
    let (x, y) = (cx.input(0), cx.input(1));
    x.is_unique() && x.shape().broadcast(y.shape()).is_ok_and(|shape| shape == *x.shape())
}

/// The elements of one run: a single one if the operand is broadcast along it.
fn operand<T>(values: &[T], at: usize, step: isize, len: usize) -> &[T] {
    &values[at..at + if step == 0 { 1 } else { len }]
}

/// So few elements that one thread is always enough.
const TINY: usize = 256;

type ZipRun<'a, T, O> = dyn Fn(&[T], &[T], &mut [O]) + Sync + 'a;
type ZipRunInPlace<'a, T> = dyn Fn(&mut [T], &[T]) + Sync + 'a;

#[inline(never)]
fn zip<T: Element, O: Element>(cx: &mut KernelContext, f: &ZipRun<T, O>) -> Result<()> {
    let (x, y) = (cx.input(0), cx.input(1));
    // Setting up the walk and the pool would take longer than this much arithmetic.
    if x.len() <= TINY && (x.shape() == y.shape() || y.rank() == 0) {
        let mut output = Tensor::for_overwrite(O::DTYPE, x.shape())?;
        f(x.as_slice()?, y.as_slice()?, output.as_mut_slice()?);
        return cx.set_output(0, output);
    }
    let shape = x.shape().broadcast(y.shape())?;
    let [x_strides, y_strides] = [x, y].map(|input| broadcast_strides(input.shape(), shape.rank()));
    let walk = Walk::new(&shape, [&x_strides, &y_strides]);
    let (xs, ys, [x_step, y_step]) = (x.as_slice::<T>()?, y.as_slice::<T>()?, walk.steps());
    let mut output = Tensor::zeros(O::DTYPE, &shape)?;
    cx.pool().for_each_rows(output.as_mut_slice()?, 1, ELEMENT_COST, &|start, chunk| {
        walk.for_each_run(start..start + chunk.len(), [0, 0], &mut |run, [x_at, y_at]| {
            let len = run.len();
            f(operand(xs, x_at, x_step, len), operand(ys, y_at, y_step, len), &mut chunk[run]);
        });
    });
    cx.set_output(0, output)
}

#[inline(never)]
fn zip_in_place<T: Element>(cx: &mut KernelContext, f: &ZipRunInPlace<T>) -> Result<()> {
    let (mut x, y) = (cx.take_input(0), cx.input(1));
    let walk = Walk::new(x.shape(), [&broadcast_strides(y.shape(), x.rank())]);
    let (ys, [step]) = (y.as_slice::<T>()?, walk.steps());
    cx.pool().for_each_rows(x.as_mut_slice()?, 1, ELEMENT_COST, &|start, chunk| {
        walk.for_each_run(start..start + chunk.len(), [0], &mut |run, [at]| {
            f(&mut chunk[run.clone()], operand(ys, at, step, run.len()));
        });
    });
    cx.set_output(0, x)
}
