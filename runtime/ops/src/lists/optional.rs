//! Optionals, in which a branch hands what it computed to its gradient.

use runnel_core::{Op, PartialShape, Tensor, ensure, invalid};

use super::variant::Optional;
use crate::support::scalar_shape;

pub(super) const NONE: Op = Op::new("OptionalNone")
    .outputs(&["optional: variant"])
    .shape(scalar_shape)
    .cpu(|cx| cx.set_output(0, Tensor::variant(Optional::default())));

pub(super) const FROM_VALUE: Op = NONE
    .renamed("OptionalFromValue")
    .inputs(&["components: Toutput_types"])
    .attrs(&["Toutput_types: list(type) >= 1"])
    .cpu(|cx| cx.set_output(0, Tensor::variant(Optional::of(cx.inputs().to_vec())?)));

pub(super) const HAS_VALUE: Op = Op::new("OptionalHasValue")
    .inputs(&["optional: variant"])
    .outputs(&["has_value: bool"])
    .shape(scalar_shape)
    .cpu(|cx| {
        cx.set_output(0, Tensor::scalar(cx.input(0).to_resource::<Optional>()?.values.is_some())?)
    });

pub(super) const GET_VALUE: Op = HAS_VALUE
    .renamed("OptionalGetValue")
    .outputs(&["components: output_types"])
    .attrs(&["output_types: list(type) >= 1", "output_shapes: list(shape) >= 1"])
    .shape(|cx| {
        let (shapes, count) = (cx.attr::<&[PartialShape]>("output_shapes")?, cx.output_count());
        ensure!(shapes.len() == count, "got {} shapes for {count} types", shapes.len());
        shapes.iter().enumerate().try_for_each(|(index, shape)| cx.set_output(index, shape))
    })
    .cpu(|cx| {
        let values = cx.input(0).to_resource::<Optional>()?.values.clone();
        let values = values.ok_or_else(|| invalid!("the optional has no value"))?;
        let (shapes, count) = (cx.attr::<&[PartialShape]>("output_shapes")?, cx.output_count());
        ensure!(values.len() == count, "the optional has {} values, not {count}", values.len());
        for (index, (value, shape)) in values.into_iter().zip(shapes).enumerate() {
            let dtype = cx.output_dtype(index);
            let fits = value.dtype() == dtype && shape.admits(value.shape());
            ensure!(fits, "value {index} is {value:?}, not {dtype}{shape}");
            cx.set_output(index, value)?;
        }
        Ok(())
    });
