//! Einsum, as transposes around one batched matrix product.

use runnel_core::{
    Backward, Dims, Emit, Gradients, KernelContext, Op, PartialShape, Result, ShapeContext, Tensor,
    Value, invalid,
};
use runnel_cpu::Cpu;

use super::equation::{ELLIPSIS, Equation, Label, distinct};
use super::product::{Factor, multiply};
use crate::support::gradient::{conjugate, unbroadcast};
use crate::support::movement::Region;
use crate::support::{CpuContext, Number, Strides, row_major, strided_copy, via_f32};

pub(super) const EINSUM: Op = Op::new("Einsum")
    .inputs(&["inputs: N * T"])
    .outputs(&["output: T"])
    .attrs(&["equation: string", "N: int >= 1", "T: type"])
    .shape(einsum_shape)
    .cpu(|cx| via_f32(cx, &einsum))
    .gradient(einsum_gradient);

fn einsum_shape(cx: &mut ShapeContext) -> Result<()> {
    let equation = Equation::parse(cx.attr("equation")?, cx.input_count())?;
    let shapes: Vec<_> = (0..cx.input_count()).map(|index| cx.input(index).clone()).collect();
    equation.axes(&shapes)?.map_or(Ok(()), |axes| cx.set_output(0, axes.output_shape()))
}

fn einsum(cx: &mut KernelContext) -> Result<()> {
    let (cpu, dtype) = (Cpu::new(cx.pool()), cx.input(0).dtype());
    let equation = Equation::parse(cx.attr("equation")?, cx.inputs().len())?;
    let shapes: Vec<PartialShape> = cx.inputs().iter().map(|input| input.shape().into()).collect();
    let (axes, shape) = (equation.axes(&shapes)?)
        .and_then(|axes| axes.output_shape().to_shape().map(|shape| (axes, shape)))
        .ok_or_else(|| invalid!("the output has too many elements"))?;
    if cx.inputs().iter().any(Tensor::is_empty) {
        return cx.set_output(0, Tensor::zeros(dtype, &shape)?);
    }
    let output = long_axes(&axes.output, &shape);
    let mut operand = |index: usize| {
        let tensor = cx.take_input(index);
        Operand { axes: long_axes(&axes.inputs[index], tensor.shape()), tensor }
    };
    let result = if axes.inputs.len() == 2 {
        let (a, b) = (operand(0), operand(1));
        let a = a.sum_all_but(cpu, &[&output[..], &b.axes].concat())?;
        let b = b.sum_all_but(cpu, &[&output[..], &a.axes].concat())?;
        contract(cpu, a, b, &output)?
    } else {
        operand(0).sum_all_but(cpu, &output)?
    };
    cx.set_output(0, result.spread(cpu, &output)?.reshape(&shape)?)
}

/// A label and its size.
type Axis = (Label, usize);

/// Leaves out axes of size one. An axis that is broadcast then belongs to the other operand alone,
/// and needs no treatment of its own.
fn long_axes(labels: &[Label], dims: &[usize]) -> Vec<Axis> {
    labels.iter().copied().zip(dims.iter().copied()).filter(|&(_, size)| size != 1).collect()
}

fn dims(axes: &[Axis]) -> Dims {
    axes.iter().map(|&(_, size)| size).collect()
}

fn volume(axes: &[Axis]) -> usize {
    axes.iter().map(|&(_, size)| size).product()
}

/// The strides with which `wanted` steps through a tensor of `axes`. Those of a repeated axis add
/// up, which follows its diagonal.
fn strides(axes: &[Axis], wanted: &[Axis]) -> Strides {
    let own = row_major(&dims(axes));
    let stride = |wanted| {
        axes.iter().zip(&own).filter(|(axis, _)| *axis == wanted).map(|(_, s)| s).sum::<isize>()
    };
    wanted.iter().map(stride).collect()
}

/// Elements in the row-major order of `axes`, whatever the tensor's own shape says.
struct Operand {
    tensor: Tensor,
    axes: Vec<Axis>,
}

impl Operand {
    /// The distinct axes that are among `others`, and those that are not.
    fn partition(&self, others: &[Axis]) -> (Vec<Axis>, Vec<Axis>) {
        distinct(self.axes.iter().copied()).into_iter().partition(|axis| others.contains(axis))
    }

    /// The elements in the order of `wanted`, which lists each axis once.
    fn arrange(self, cpu: Cpu, wanted: &[Axis]) -> Result<Tensor> {
        if self.axes == wanted {
            return Ok(self.tensor);
        }
        strided_copy(cpu.pool, &self.tensor, &dims(wanted), 0, &strides(&self.axes, wanted))
    }

    /// Views the operand as matrices, with no copy if it is laid out as they are or transposed.
    fn into_factor(self, cpu: Cpu, [batch, rows, cols]: [&[Axis]; 3]) -> Result<Factor> {
        let is_transposed =
            self.axes != [batch, rows, cols].concat() && self.axes == [batch, cols, rows].concat();
        let groups = if is_transposed { [batch, cols, rows] } else { [batch, rows, cols] };
        let tensor = self.arrange(cpu, &groups.concat())?.reshape(&groups.map(volume))?;
        Factor::new(tensor, is_transposed)
    }

    /// Sums over the axes that are not `needed`, as a product with ones.
    fn sum_all_but(self, cpu: Cpu, needed: &[Axis]) -> Result<Self> {
        let (kept, summed) = self.partition(needed);
        if summed.is_empty() {
            return Ok(self);
        }
        let mut ones = Tensor::zeros(self.tensor.dtype(), &[volume(&summed), 1])?;
        dispatch!(ones.dtype(), T in numbers => ones.as_mut_slice().map(|ones| ones.fill(T::ONE)))?;
        let terms = self.into_factor(cpu, [&[], &kept, &summed])?;
        Ok(Self { tensor: multiply(cpu, terms, Factor::new(ones, false)?)?, axes: kept })
    }

    /// Like [`Self::arrange`], but an axis that `output` repeats becomes a diagonal among zeros.
    fn spread(self, cpu: Cpu, output: &[Axis]) -> Result<Tensor> {
        let axes = distinct(output.iter().copied());
        let compact = self.arrange(cpu, &axes)?;
        if axes == output {
            return Ok(compact);
        }
        let mut full = Tensor::zeros(compact.dtype(), &dims(output))?;
        let diagonal = Region { origin: 0, dims: dims(&axes), strides: strides(output, &axes) };
        diagonal.write(&mut full, &compact)?;
        Ok(full)
    }
}

/// Multiplies two operands, each of whose axes is in the other or in `output`.
fn contract(cpu: Cpu, a: Operand, b: Operand, output: &[Axis]) -> Result<Operand> {
    // Shared axes keep the order that `b` has, so that weights need no copy and stay packed.
    let ((_, rows), (shared, cols)) = (a.partition(&b.axes), b.partition(&a.axes));
    let (batch, inner): (Vec<_>, Vec<_>) = shared.iter().partition(|axis| output.contains(axis));
    let a = a.into_factor(cpu, [&batch, &rows, &inner])?;
    let b = b.into_factor(cpu, [&batch, &inner, &cols])?;
    Ok(Operand { tensor: multiply(cpu, a, b)?, axes: [batch, rows, cols].concat() })
}

fn einsum_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let equation = Equation::parse(call.attr("equation")?, call.inputs.len())?;
    (0..call.inputs.len())
        .map(|index| input_gradient(emit, call, &equation, index).map(Some))
        .collect()
}

fn input_gradient(
    emit: &mut dyn Emit,
    call: &Backward,
    equation: &Equation,
    index: usize,
) -> Result<Value> {
    let (own, mut operands) =
        (equation.inputs[index], vec![(call.upstream(0), equation.output.text)]);
    if let Some(other) = equation.inputs.get(1 - index) {
        operands.push((conjugate(emit, call.input(1 - index))?, other.text));
    }
    let reaches = |letter: &char| operands.iter().any(|(_, term)| term.contains(*letter));
    let letters = distinct(own.letters());
    if letters.iter().all(reaches) && !equation.output.has_ellipsis() {
        return emit_einsum(emit, &operands, own.text);
    }

    // With the ellipsis in front, ordinary broadcasting rules apply to the gradient.
    let reached: String = ELLIPSIS.chars().chain(letters.iter().copied().filter(reaches)).collect();
    let all: String = ELLIPSIS.chars().chain(letters).collect();
    let input = emit_einsum(emit, &[(call.input(index), own.text)], &all)?;
    let mut gradient = emit_einsum(emit, &operands, &reached)?;
    if reached != all {
        // It is the same all along the axes that were summed away.
        let ones = emit.op("OnesLike", &[input])?;
        gradient = emit_einsum(emit, &[(gradient, &reached), (ones, &all)], &all)?;
    }
    let gradient = unbroadcast(emit, gradient, input)?;
    emit_einsum(emit, &[(gradient, &all)], own.text)
}

fn emit_einsum(emit: &mut dyn Emit, operands: &[(Value, &str)], output: &str) -> Result<Value> {
    let (values, terms): (Vec<_>, Vec<_>) = operands.iter().copied().unzip();
    let equation = format!("{}->{output}", terms.join(","));
    emit.op_with("Einsum", &values, &[("equation", equation.as_str().into())])
}
