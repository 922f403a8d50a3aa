//! An elementwise [`Program`], in one pass over memory.

use std::ops::Range;

use runnel_core::program::Program;
use runnel_core::{DType, Kernel, KernelContext, Op, Result, Shape, Tensor, ensure, invalid};
use runnel_cpu::{Cpu, Routine, Sources};
use smallvec::SmallVec;

use super::routine::{Read, compile};
use crate::support::{CpuContext, Walk, broadcast_strides, exhausted};

pub(super) const ELEMENTWISE: Op = Op::new("_RunnelElementwise")
    .inputs(&["inputs: Tin"])
    .outputs(&["outputs: N * float"])
    .attrs(&["Tin: list({float, bool})", "N: int >= 1 = 1", "program: string"])
    .shape(|cx| {
        let program = Program::for_op(cx.attr("program")?, cx.input_count(), cx.output_count())?;
        let shape = program.shape(|input| cx.input(input).clone())?;
        (0..cx.output_count()).try_for_each(|output| cx.set_output(output, &shape))
    })
    .cpu_with(|setup| {
        let (inputs, outputs) = (setup.op.input_types().len(), setup.op.output_types().len());
        let (routine, reads) = compile(&Program::for_op(setup.attr("program")?, inputs, outputs)?)?;
        Ok(Box::new(Elementwise { routine, reads }))
    });

struct Elementwise {
    routine: Routine,
    reads: Vec<Read>,
}

impl Kernel for Elementwise {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        let mut shape = Shape::default();
        for read in &self.reads {
            let whole = cx.input(read.input).shape();
            shape = match read.columns {
                None if *whole == shape => continue,
                None => shape.broadcast(whole)?,
                Some(columns) => shape.broadcast(&narrowed(whole, columns)?)?,
            };
        }
        let mut outputs = SmallVec::<[Tensor; 4]>::new();
        for _ in 0..cx.output_count() {
            outputs.push(Tensor::for_overwrite(DType::F32, &shape)?);
        }
        self.fill(cx, &shape, &mut outputs)?;
        outputs.into_iter().enumerate().try_for_each(|(index, output)| cx.set_output(index, output))
    }
}

impl Elementwise {
    fn fill(&self, cx: &KernelContext, shape: &Shape, outputs: &mut [Tensor]) -> Result<()> {
        let mut inputs = Inputs(SmallVec::new());
        for read in &self.reads {
            inputs.0.push(Input::new(cx.input(read.input), read.columns, shape)?);
        }
        let outputs = outputs.iter_mut().map(Tensor::as_mut_slice);
        let mut outputs = outputs.collect::<Result<SmallVec<[_; Routine::MAX_OUTPUTS]>>>()?;
        Cpu::new(cx.pool()).evaluate(&self.routine, &inputs, &mut outputs).map_err(exhausted)
    }
}

fn narrowed(whole: &Shape, (start, len): (usize, usize)) -> Result<Shape> {
    let mut dims = whole.to_dims();
    let width = dims.last_mut().ok_or_else(|| invalid!("a scalar has no columns"))?;
    ensure!(
        start.saturating_add(len) <= *width,
        "shape {whole} has no {len} columns from column {start} on"
    );
    *width = len;
    Shape::new(&dims)
}

struct Inputs<'a>(SmallVec<[Input<'a>; 12]>);

/// A tensor, as it lines up with the outputs.
enum Input<'a> {
    Single(f32),
    Aligned(&'a [f32]),
    Floats(&'a [f32], Walk<1>),
    Bools(&'a [bool], Walk<1>),
}

impl<'a> Input<'a> {
    fn new(tensor: &'a Tensor, columns: Option<(usize, usize)>, shape: &Shape) -> Result<Self> {
        if tensor.dtype() == DType::F32 && columns.is_none() {
            match tensor.as_slice()? {
                &[value] => return Ok(Self::Single(value)),
                values if values.len() == shape.element_count() => {
                    return Ok(Self::Aligned(values));
                }
                _ => {}
            }
        }
        let mut strides = broadcast_strides(tensor.shape(), shape.rank());
        if let (Some((_, 1)), Some(stride)) = (columns, strides.last_mut()) {
            *stride = 0;
        }
        let start = columns.map_or(0, |(start, _)| start.min(tensor.len()));
        let walk = Walk::new(shape, [&strides]);
        Ok(match tensor.dtype() {
            DType::Bool => Self::Bools(&tensor.as_slice()?[start..], walk),
            _ => Self::Floats(&tensor.as_slice()?[start..], walk),
        })
    }
}

impl Sources for Inputs<'_> {
    fn read<'a>(&'a self, source: usize, range: Range<usize>, spare: &'a mut [f32]) -> &'a [f32] {
        match &self.0[source] {
            Input::Single(value) => return std::slice::from_ref(value),
            Input::Aligned(values) => return &values[range],
            Input::Floats(values, walk) => {
                let ([step], mut whole) = (walk.steps(), None);
                walk.for_each_run(range, [0], &mut |run, [at]| match step {
                    0 | 1 if run.len() == spare.len() => {
                        whole = Some(&values[at..][..if step == 0 { 1 } else { run.len() }]);
                    }
                    1 => spare[run.clone()].copy_from_slice(&values[at..][..run.len()]),
                    _ => spread(&values[at..], step, &mut spare[run]),
                });
                if let Some(whole) = whole {
                    return whole;
                }
            }
            Input::Bools(values, walk) => walk.for_each_run(range, [0], &mut |run, [at]| {
                spread(&values[at..], walk.steps()[0], &mut spare[run]);
            }),
        }
        spare
    }
}

/// Fills `target` from values that are `step` apart.
fn spread<T: Copy + Into<f32>>(values: &[T], step: isize, target: &mut [f32]) {
    match step.unsigned_abs() {
        0 => target.fill(values[0].into()),
        1 => target.iter_mut().zip(values).for_each(|(to, &from)| *to = from.into()),
        step => (target.iter_mut().zip(values.iter().step_by(step)))
            .for_each(|(to, &from)| *to = from.into()),
    }
}
