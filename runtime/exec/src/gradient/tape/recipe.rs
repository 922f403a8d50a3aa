//! The ops that a gradient asks for, written down before any of them runs.
//!
//! That shows which of the forward op's tensors are worth keeping, and which ops can be skipped
//! because they serve only inputs that nobody watches. The gradients themselves need know neither.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use runnel_core::{
    Attrs, BoundOp, DType, Emit, Facts, Gradient, Gradients, PartialShape, Registry, Result, Rows,
    Tensor, Value, error,
};

use super::entry::Operand;
use super::slots::Slots;
use crate::eager::{Context, Handles, TensorHandle};
use crate::gradient::rule::{Forward, MEASURES};

/// Values are numbered: the forward op's inputs, its outputs, their gradients, then what is made.
pub(super) struct Recipe {
    instructions: Vec<Instruction>,
    value_count: usize,
    results: Gradients,
}

struct Instruction {
    work: Work,
    inputs: Vec<Value>,
    outputs: Range<usize>,
}

enum Work {
    Constant(Tensor),
    /// An op that needs only the shapes of these operands.
    Measure(BoundOp, Vec<Value>),
    Op(BoundOp),
}

impl Recipe {
    /// The gradient of `op`, given whether one has `arrived` at each output.
    pub(super) fn of(
        context: &Context,
        op: &Arc<BoundOp>,
        operands: &[Operand],
        arrived: &[bool],
    ) -> Result<Arc<Self>> {
        let recipes = &context.tapes().recipes;
        if let Some(recipe) = recipes.get(op, arrived) {
            return Ok(recipe);
        }
        let (inputs, outputs) = (op.input_types(), op.output_types());
        let dtypes = Vec::from_iter([inputs, outputs, outputs].concat().iter().map(|it| it.dtype));
        let values = Vec::from_iter((0..dtypes.len()).map(Value));
        let (forward, upstream) = values.split_at(operands.len());
        let (inputs, outputs) = forward.split_at(inputs.len());
        let upstream =
            Vec::from_iter(upstream.iter().zip(arrived).map(|(&it, has)| has.then_some(it)));

        let (registry, has_looked) = (&**context.registry(), Cell::new(false));
        let mut writer = Writer { registry, operands, dtypes, instructions: vec![], has_looked };
        let results =
            Forward { op, inputs, outputs }.backward(&mut writer, &context.library(), &upstream)?;
        let Writer { instructions, dtypes, has_looked, .. } = writer;
        let recipe = Arc::new(Self { instructions, value_count: dtypes.len(), results });
        if !has_looked.get() {
            recipes.insert(op, arrived, recipe.clone());
        }
        Ok(recipe)
    }

    /// How often each value is read on the way to the gradients that are `wanted`.
    pub(super) fn uses(&self, wanted: &[bool]) -> Vec<usize> {
        let mut uses = vec![0; self.value_count];
        for gradient in self.wanted_results(wanted).flatten() {
            let parts = match gradient {
                Gradient::Dense(value) => &[value][..],
                Gradient::Rows(Rows { indices, values, count }) => &[indices, values, count],
            };
            parts.iter().for_each(|part| uses[part.0] += 1);
        }
        for instruction in self.instructions.iter().rev() {
            if instruction.is_needed(&uses) {
                instruction.inputs.iter().for_each(|input| uses[input.0] += 1);
            }
        }
        uses
    }

    fn wanted_results(&self, wanted: &[bool]) -> impl Iterator<Item = Option<Gradient>> {
        wanted
            .iter()
            .enumerate()
            .map(|(input, &is_wanted)| self.results.get(input).filter(|_| is_wanted))
    }

    pub(super) fn run(
        &self,
        context: &Context,
        operands: &[Operand],
        upstream: Vec<Option<TensorHandle>>,
        wanted: &[bool],
    ) -> Result<Vec<Option<Gradient<TensorHandle>>>> {
        let mut handles =
            Vec::from_iter(operands.iter().map(|it| it.handle.clone()).chain(upstream));
        handles.resize(self.value_count, None);
        let mut values = Slots { handles, uses: self.uses(wanted) };
        for instruction in &self.instructions {
            if instruction.is_needed(&values.uses) {
                let outputs = instruction.run(context, operands, &mut values)?;
                values.fill(instruction.outputs.start, outputs);
            }
        }
        let result = |it: Option<Gradient>| {
            it.map(|it| it.try_map(|value| values.read(value.0))).transpose()
        };
        self.wanted_results(wanted).map(result).collect()
    }
}

impl Instruction {
    fn is_needed(&self, uses: &[usize]) -> bool {
        uses[self.outputs.clone()].iter().any(|&count| count > 0)
    }

    fn run(&self, context: &Context, operands: &[Operand], values: &mut Slots) -> Result<Handles> {
        match &self.work {
            Work::Constant(tensor) => Ok(Handles::from_iter([TensorHandle::new(tensor.clone())])),
            Work::Measure(op, measured) => {
                let facts = |it: &Value| Facts {
                    shape: (&operands[it.0].shape).into(),
                    ..Facts::default()
                };
                let facts = Vec::from_iter(measured.iter().map(facts));
                let overflow = || error!(InvalidArgument, "{} overflows its type", op.name());
                let results = Facts::infer(op, &Vec::from_iter(&facts))?.into_iter();
                results.map(|it| it.value.map(TensorHandle::new).ok_or_else(overflow)).collect()
            }
            Work::Op(bound) => {
                let mut op = context.new_op(bound.name())?;
                op.attrs = bound.attrs().clone();
                for input in &self.inputs {
                    op.add_input(values.read(input.0)?);
                }
                context.execute(&mut op)
            }
        }
    }
}

struct Writer<'a> {
    registry: &'a Registry,
    operands: &'a [Operand],
    dtypes: Vec<DType>,
    instructions: Vec<Instruction>,
    /// Whether the gradient has asked about the operands, and so may differ for others.
    has_looked: Cell<bool>,
}

impl Writer<'_> {
    fn write(&mut self, work: Work, inputs: &[Value]) -> Vec<Value> {
        let first = self.dtypes.len();
        match &work {
            Work::Constant(tensor) => self.dtypes.push(tensor.dtype()),
            Work::Measure(op, _) | Work::Op(op) => {
                self.dtypes.extend(op.output_types().iter().map(|output| output.dtype));
            }
        }
        let outputs = first..self.dtypes.len();
        self.instructions.push(Instruction {
            work,
            inputs: inputs.into(),
            outputs: outputs.clone(),
        });
        outputs.map(Value).collect()
    }

    fn look_at(&self, value: Value) -> Option<&Operand> {
        self.has_looked.set(true);
        self.operands.get(value.0)
    }
}

impl Emit for Writer<'_> {
    fn apply(&mut self, op: &str, inputs: &[Value], mut attrs: Attrs) -> Result<Vec<Value>> {
        let dtypes = Vec::from_iter(inputs.iter().map(|&input| self.dtype(input)));
        let are_plain_operands = inputs.iter().all(|input| input.0 < self.operands.len())
            && !dtypes.iter().any(|dtype| matches!(dtype, DType::Variant | DType::Resource));
        if op == "ZerosLike" && are_plain_operands {
            let inputs =
                [self.op("Shape", inputs)?, self.constant(Tensor::zeros(dtypes[0], &[])?)?];
            return self.apply("Fill", &inputs, Attrs::default());
        }
        let bound = (self.registry.schema(op)?.infer_attrs(&dtypes, &mut attrs))
            .and_then(|()| self.registry.bind(op, attrs))
            .map_err(|error| error.context(op))?;
        if MEASURES.contains(&op) && are_plain_operands {
            return Ok(self.write(Work::Measure(bound, inputs.into()), &[]));
        }
        Ok(self.write(Work::Op(bound), inputs))
    }

    fn constant(&mut self, value: Tensor) -> Result<Value> {
        Ok(self.write(Work::Constant(value), &[])[0])
    }

    fn dtype(&self, value: Value) -> DType {
        self.dtypes[value.0]
    }

    fn shape(&self, value: Value) -> PartialShape {
        self.look_at(value).map_or(PartialShape::UNKNOWN, |operand| (&operand.shape).into())
    }

    fn known_int(&self, value: Value) -> Option<i64> {
        self.look_at(value)?.handle.as_ref()?.to_host().ok()?.to_int().ok()
    }
}
