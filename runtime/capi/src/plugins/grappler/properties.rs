//! The types, shapes and values that an optimizer may ask about.

use std::ffi::{c_char, c_int, c_uchar};
use std::ptr;
use std::sync::Arc;

use runnel::Result;
use runnel::internal::core::{Graph, Port, TensorAttr};
use runnel::internal::exec::OptimizerItem;
use runnel::internal::proto::TensorProperties;

use super::item::TF_GrapplerItem;
use crate::boundary::{
    array, c_count, delete, guard, new_handle, required, text_argument, write_one,
};
use crate::messages::fill_buffer;
use crate::{TF_Buffer, TF_Status};

pub struct TF_GraphProperties {
    item: Arc<OptimizerItem>,
    /// Empty until `TF_InferStatically`.
    graph: Graph,
    has_input_values: bool,
    has_output_values: bool,
}

#[derive(Clone, Copy)]
enum Side {
    Inputs,
    Outputs,
}

impl TF_GraphProperties {
    /// As in TensorFlow, a node that does not exist has none.
    fn ports(&self, name: &str, side: Side) -> Vec<Port> {
        self.graph.find(name).map_or(vec![], |node| match side {
            Side::Inputs => node.inputs.clone(),
            Side::Outputs => {
                (0..node.op.output_types().len()).map(|index| node.id().output(index)).collect()
            }
        })
    }

    fn describe(&self, port: Port, side: Side) -> Result<TensorProperties> {
        let has_values = match side {
            Side::Inputs => self.has_input_values,
            Side::Outputs => self.has_output_values,
        };
        let facts = self.graph.facts(port);
        let weights = || {
            let op = Some(&self.graph[port.node].op).filter(|op| op.name() == "Const")?;
            op.attrs().get::<&TensorAttr>("value").ok().cloned()
        };
        let value = facts.value.clone().map(TensorAttr::from).or_else(weights);
        let value = value.filter(|_| has_values).map(|value| value.to_proto()).transpose()?;
        Ok(TensorProperties {
            dtype: self.graph.port_type(port).map_or(0, |it| it.number()),
            shape: facts.shape.to_proto().into(),
            value: value.map(Into::into).unwrap_or_default(),
            ..Default::default()
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewGraphProperties(
    item: *const TF_GrapplerItem,
) -> *mut TF_GraphProperties {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { item.as_ref() }.map_or(ptr::null_mut(), |item| {
        let (graph, has_input_values, has_output_values) = Default::default();
        let item = item.0.clone();
        new_handle(TF_GraphProperties { item, graph, has_input_values, has_output_values })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteGraphProperties(properties: *mut TF_GraphProperties) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(properties) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_InferStatically(
    properties: *mut TF_GraphProperties,
    assume_valid_feeds: c_uchar,
    _aggressive: c_uchar,
    include_input_values: c_uchar,
    include_output_values: c_uchar,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (properties, status) = unsafe { (properties.as_mut(), status.as_mut()) };
    guard(status, (), || {
        let properties = required(properties, "properties")?;
        properties.graph = properties.item.infer(assume_valid_feeds != 0)?;
        properties.has_input_values = include_input_values != 0;
        properties.has_output_values = include_output_values != 0;
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInputPropertiesListSize(
    properties: *mut TF_GraphProperties,
    name: *const c_char,
    count: *mut c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { measure(Side::Inputs, properties, name, count, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOutputPropertiesListSize(
    properties: *mut TF_GraphProperties,
    name: *const c_char,
    count: *mut c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { measure(Side::Outputs, properties, name, count, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInputPropertiesList(
    properties: *mut TF_GraphProperties,
    name: *const c_char,
    buffers: *mut *mut TF_Buffer,
    count: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers and for the count.
    unsafe { list(Side::Inputs, properties, name, buffers, count, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOutputPropertiesList(
    properties: *mut TF_GraphProperties,
    name: *const c_char,
    buffers: *mut *mut TF_Buffer,
    count: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers and for the count.
    unsafe { list(Side::Outputs, properties, name, buffers, count, status) }
}

/// # Safety
/// Each pointer is null or live.
unsafe fn measure(
    side: Side,
    properties: *const TF_GraphProperties,
    name: *const c_char,
    count: *mut c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the contract is the same.
    unsafe {
        guard(status.as_mut(), (), || {
            let properties = required(properties.as_ref(), "properties")?;
            write_one(count, c_count(properties.ports(text_argument(name, "name")?, side).len()));
            Ok(())
        });
    }
}

/// # Safety
/// Each pointer is null or live, and so are `count` pointers at `buffers`.
unsafe fn list(
    side: Side,
    properties: *const TF_GraphProperties,
    name: *const c_char,
    buffers: *const *mut TF_Buffer,
    count: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the contract is the same.
    unsafe {
        guard(status.as_mut(), (), || {
            let properties = required(properties.as_ref(), "properties")?;
            let ports = properties.ports(text_argument(name, "name")?, side);
            let mut pairs = array(buffers, count, "buffers")?.iter().zip(ports);
            pairs.try_for_each(|(&buffer, port)| {
                fill_buffer(buffer, &properties.describe(port, side)?)
            })
        });
    }
}
