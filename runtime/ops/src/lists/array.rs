//! TensorFlow 1's `TensorArray`: a resource whose elements are each written once.
//!
//! The `flow` scalars carry no data. They only put the ops in order.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use runnel_core::{
    ByteString, DType, KernelContext, Op, PartialShape, Result, Shape, ShapeContext, StepResource,
    Steps, Tensor, ensure, error, invalid,
};

use super::list_blocks::stacked;
use super::{count, expect_dtype, position, resize, rows, scalar, variant};
use crate::support::scalar_shape;

struct TensorArray(Mutex<State>);

impl StepResource for TensorArray {
    fn end(&self) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (state.has_ended, state.cells, state.gradients) = (true, vec![], HashMap::new());
    }
}

struct State {
    dtype: DType,
    element_shape: PartialShape,
    grows: bool,
    clears_after_read: bool,
    has_identical_shapes: bool,
    /// A gradient's array sums what is written to an element.
    accumulates: bool,
    is_closed: bool,
    has_ended: bool,
    cells: Vec<Cell>,
    /// Handles, by the name of the gradient computation.
    gradients: HashMap<ByteString, Tensor>,
}

#[derive(Default)]
struct Cell {
    value: Option<Tensor>,
    /// Outlasts the value, since the gradient needs zeros of this shape.
    shape: Option<Shape>,
    was_read: bool,
}

impl State {
    fn into_handle(self, steps: &Steps) -> Tensor {
        Tensor::resource(steps.adopt(TensorArray(Mutex::new(self))))
    }

    fn write(&mut self, index: usize, value: Tensor) -> Result<()> {
        expect_dtype(self.dtype, value.dtype())?;
        if self.grows && index >= self.cells.len() {
            resize(&mut self.cells, index + 1)?;
        }
        let (expected, shape) = (&self.element_shape, value.shape().clone());
        ensure!(expected.admits(&shape), "the elements have shape {expected}, not {shape}");
        if self.has_identical_shapes {
            self.element_shape = (&shape).into();
        }
        let index = position(index as i64, self.cells.len())?;
        let cell = &mut self.cells[index];
        ensure!(!cell.was_read, "element {index} cannot be written after it was read");
        ensure!(self.accumulates || cell.value.is_none(), "element {index} is already written");
        cell.value = Some(match cell.value.take() {
            Some(earlier) => variant::add(earlier, &value)?,
            None => value.into_private()?,
        });
        cell.shape = Some(shape);
        Ok(())
    }

    fn read(&mut self, index: i64) -> Result<Tensor> {
        let index = position(index, self.cells.len())?;
        let cell = &mut self.cells[index];
        ensure!(
            !(cell.was_read && self.clears_after_read),
            "element {index} was cleared by an earlier read; set clear_after_read to false"
        );
        let value = if self.clears_after_read { cell.value.take() } else { cell.value.clone() };
        let value = match (value, cell.shape.clone().or_else(|| self.element_shape.to_shape())) {
            (Some(value), _) => value,
            (None, Some(shape)) => Tensor::zeros(self.dtype, &shape)?,
            _ => {
                return Err(invalid!(
                    "element {index} was never written, and its shape is unknown"
                ));
            }
        };
        cell.was_read = true;
        Ok(value)
    }

    fn read_all(&mut self, indices: impl IntoIterator<Item = i64>) -> Result<Vec<Tensor>> {
        indices.into_iter().map(|index| self.read(index)).collect()
    }

    fn gradient(&mut self, source: &[u8], steps: &Steps) -> Tensor {
        // The gradient has one element for each of ours.
        self.grows = false;
        let blank = |cell: &Cell| Cell { shape: cell.shape.clone(), ..Cell::default() };
        let create = || Self {
            element_shape: self.element_shape.clone(),
            clears_after_read: true,
            accumulates: true,
            cells: self.cells.iter().map(blank).collect(),
            gradients: HashMap::new(),
            ..*self
        };
        let handle =
            self.gradients.get(source).cloned().unwrap_or_else(|| create().into_handle(steps));
        self.gradients.insert(source.into(), handle.clone());
        handle
    }
}

/// The array in input 0.
fn lock<'a>(cx: &'a KernelContext) -> Result<MutexGuard<'a, State>> {
    let array = cx.input(0).to_resource::<TensorArray>()?;
    let state = array.0.lock().unwrap_or_else(PoisonError::into_inner);
    if state.has_ended {
        return Err(error!(NotFound, "the TensorArray ended with the step that made it"));
    }
    ensure!(!state.is_closed, "the TensorArray has been closed");
    Ok(state)
}

/// The same, for an op whose first output has the elements' type.
fn lock_typed<'a>(cx: &'a KernelContext) -> Result<MutexGuard<'a, State>> {
    let state = lock(cx)?;
    expect_dtype(state.dtype, cx.output_dtype(0))?;
    Ok(state)
}

fn write_all(
    cx: &mut KernelContext,
    items: impl IntoIterator<Item = (usize, Tensor)>,
) -> Result<()> {
    let mut state = lock(cx)?;
    expect_dtype(state.dtype, cx.attr("T")?)?;
    items.into_iter().try_for_each(|(index, item)| state.write(index, item))?;
    drop(state);
    let flow = cx.take_input(3);
    cx.set_output(0, flow)
}

/// The shape of a result's elements or rows: that of the first, or else as an attribute says.
fn known_shape(first: Option<&[usize]>, declared: &PartialShape) -> Result<Shape> {
    let Some(dims) = first else {
        return declared.to_shape().ok_or_else(|| {
            error!(Unimplemented, "there are no elements, and shape {declared} is not fully known")
        });
    };
    ensure!(declared.admits(dims), "expected shape {declared}, but got {dims:?}");
    Shape::new(dims)
}

/// TensorFlow's handles to arrays are pairs, and graphs record that shape.
fn handle_and_flow(cx: &mut ShapeContext) -> Result<()> {
    cx.set_output(0, [Some(2)])?;
    cx.set_output(1, PartialShape::scalar())
}

pub(super) const ARRAY: Op = Op::new("TensorArrayV3")
    .inputs(&["size: int32"])
    .outputs(&["handle: resource", "flow: float"])
    .attrs(&[
        "dtype: type",
        "element_shape: shape = ?",
        "dynamic_size: bool = false",
        "clear_after_read: bool = true",
        "identical_element_shapes: bool = false",
        "tensor_array_name: string = ''",
    ])
    .stateful()
    .shape(handle_and_flow)
    .cpu(|cx| {
        let mut state = State {
            dtype: cx.attr("dtype")?,
            element_shape: cx.attr::<&PartialShape>("element_shape")?.clone(),
            grows: cx.attr("dynamic_size")?,
            clears_after_read: cx.attr("clear_after_read")?,
            has_identical_shapes: cx.attr("identical_element_shapes")?,
            accumulates: false,
            is_closed: false,
            has_ended: false,
            cells: vec![],
            gradients: HashMap::new(),
        };
        resize(&mut state.cells, count(cx.input(0), "the size")?)?;
        cx.set_output(0, state.into_handle(&*Steps::of(cx.environment())?))?;
        cx.set_output(1, Tensor::scalar(0.0_f32)?)
    });

pub(super) const GRADIENT: Op = ARRAY
    .renamed("TensorArrayGradV3")
    .inputs(&["handle: resource", "flow_in: float"])
    .outputs(&["grad_handle: resource", "flow_out: float"])
    .attrs(&["source: string"])
    .cpu(|cx| {
        let handle = lock(cx)?.gradient(cx.attr("source")?, &*Steps::of(cx.environment())?);
        cx.set_output(0, handle)?;
        cx.set_output(1, cx.input(1).clone())
    });

pub(super) const SIZE: Op = Op::new("TensorArraySizeV3")
    .inputs(&["handle: resource", "flow_in: float"])
    .outputs(&["size: int32"])
    .stateful()
    .shape(scalar_shape)
    .cpu(|cx| {
        let len = lock(cx)?.cells.len();
        cx.set_output(0, Tensor::scalar(len as i32)?)
    });

pub(super) const CLOSE: Op =
    Op::new("TensorArrayCloseV3").inputs(&["handle: resource"]).stateful().cpu(|cx| {
        let mut state = lock(cx)?;
        (state.is_closed, state.cells) = (true, vec![]);
        Ok(())
    });

pub(super) const READ: Op = Op::new("TensorArrayReadV3")
    .inputs(&["handle: resource", "index: int32", "flow_in: float"])
    .outputs(&["value: dtype"])
    .attrs(&["dtype: type"])
    .stateful()
    .cpu(|cx| {
        let value = lock_typed(cx)?.read(scalar(cx.input(1), "the index")?)?;
        cx.set_output(0, value)
    });

pub(super) const WRITE: Op = Op::new("TensorArrayWriteV3")
    .inputs(&["handle: resource", "index: int32", "value: T", "flow_in: float"])
    .outputs(&["flow_out: float"])
    .attrs(&["T: type"])
    .stateful()
    .shape(scalar_shape)
    .cpu(|cx| {
        let item = (count(cx.input(1), "the index")?, cx.take_input(2));
        write_all(cx, [item])
    });

pub(super) const SCATTER: Op = WRITE
    .renamed("TensorArrayScatterV3")
    .inputs(&["handle: resource", "indices: int32", "value: T", "flow_in: float"])
    .cpu(|cx| write_all(cx, rows::scatter(cx.input(2), cx.input(1))?));

pub(super) const SPLIT: Op = WRITE
    .renamed("TensorArraySplitV3")
    .inputs(&["handle: resource", "value: T", "lengths: int64", "flow_in: float"])
    .cpu(|cx| {
        let parts = rows::split(cx.input(1), cx.input(2))?;
        let len = lock(cx)?.cells.len();
        ensure!(len <= parts.len(), "got {} lengths for {len} elements", parts.len());
        write_all(cx, parts.into_iter().enumerate())
    });

pub(super) const GATHER: Op = READ
    .renamed("TensorArrayGatherV3")
    .inputs(&["handle: resource", "indices: int32", "flow_in: float"])
    .attrs(&["dtype: type", "element_shape: shape = ?"])
    .shape(|cx| {
        cx.set_output(0, stacked(cx.input(1).with_rank(1)?.dim(0), cx.attr("element_shape")?))
    })
    .cpu(|cx| {
        let (mut state, declared) = (lock_typed(cx)?, cx.attr("element_shape")?);
        state.element_shape = state.element_shape.merge(declared)?;
        cx.input(1).dims::<1>("the indices")?;
        let items = state.read_all(cx.input(1).to_ints()?)?;
        drop(state);
        let shape = known_shape(items.first().map(|first| &first.shape()[..]), declared)?;
        let items = Vec::from_iter(items.iter().map(Some));
        cx.set_output(0, rows::stack(cx.output_dtype(0), &shape, &items)?)
    });

pub(super) const CONCAT: Op = SIZE
    .renamed("TensorArrayConcatV3")
    .outputs(&["value: dtype", "lengths: int64"])
    .attrs(&["dtype: type", "element_shape_except0: shape = ?"])
    .shape(|cx| cx.set_output(1, [None]))
    .cpu(|cx| {
        let mut state = lock_typed(cx)?;
        let len = state.cells.len() as i64;
        let items = state.read_all(0..len)?;
        drop(state);
        let (lengths, row_shapes): (Vec<_>, Vec<_>) =
            items.iter().map(rows::first_and_rest).collect::<Result<_>>()?;
        let row = known_shape(row_shapes.first().copied(), cx.attr("element_shape_except0")?)?;
        let items = Vec::from_iter(items.iter().map(Some));
        let [joined, lengths] = rows::concat(cx.output_dtype(0), &row, &items, &lengths)?;
        cx.set_output(0, joined)?;
        cx.set_output(1, lengths)
    });
