//! An eager context, driven through the C functions alone.

use std::collections::HashMap;
use std::ffi::{c_char, c_int};
use std::ptr;

use runnel_cases::{Input, Node};
use serde_json::Value;
use tensorflow::*;

use crate::client::{Failure, Owned, c_string, checked, read, write};
use crate::tensor::Tensor;

type Handles = HashMap<String, Owned<TFE_TensorHandle>>;

pub struct Context(Owned<TFE_Context>);

impl Context {
    pub fn new(as_functions: bool) -> Self {
        let options = Owned(TFE_NewContextOptions(), TFE_DeleteContextOptions);
        // SAFETY: the handles are live, and a status may be null.
        unsafe {
            let context = Owned(TFE_NewContext(options.0, ptr::null_mut()), TFE_DeleteContext);
            TFE_ContextSetRunEagerOpAsFunction(context.0, as_functions.into(), ptr::null_mut());
            Self(context)
        }
    }

    pub fn run(
        &self,
        nodes: &[Node],
        feeds: &[(&str, Tensor)],
        fetches: &[&str],
    ) -> Result<Vec<Tensor>, Failure> {
        let mut handles = Handles::new();
        for (name, tensor) in feeds {
            let tensor = write(tensor);
            // SAFETY: the tensor and the status are live.
            let handle = checked(|status| unsafe {
                TFE_NewTensorHandle(tensor.0.as_ref(), status.as_mut())
            })?;
            handles.insert((*name).into(), Owned(handle, TFE_DeleteTensorHandle));
        }
        nodes.iter().try_for_each(|node| self.execute(node, &mut handles))?;
        let fetch = |name: &&str| {
            // SAFETY: the handle is live.
            let tensor =
                checked(|status| unsafe { TFE_TensorHandleResolve(handles[*name].0, status) });
            Ok(read(&Owned(tensor?, TF_DeleteTensor)))
        };
        fetches.iter().map(fetch).collect()
    }

    fn execute(&self, node: &Node, handles: &mut Handles) -> Result<(), Failure> {
        let (mut outputs, mut count) = (vec![ptr::null_mut(); node.outputs], node.outputs as c_int);
        // SAFETY: the handles and strings are live, and each array is as long as its count.
        unsafe {
            let op = checked(|status| TFE_NewOp(self.0.0, c_string(&node.op).as_ptr(), status))?;
            let op = Owned(op, TFE_DeleteOp);
            for input in &node.inputs {
                checked(|status| match input {
                    Input::One(name) => TFE_OpAddInput(op.0, handles[name].0, status),
                    Input::List(names) => {
                        let mut list = Vec::from_iter(names.iter().map(|name| handles[name].0));
                        TFE_OpAddInputList(op.0, list.as_mut_ptr(), list.len() as c_int, status);
                    }
                })?;
            }
            for (name, (kind, value)) in &node.attrs {
                checked(|status| set_attr(op.0, c_string(name).as_ptr(), kind, value, status))?;
            }
            checked(|status| TFE_Execute(op.0, outputs.as_mut_ptr(), &raw mut count, status))?;
        }
        assert_eq!(count as usize, node.outputs, "the number of {}'s outputs", node.op);
        for (index, output) in outputs.into_iter().enumerate() {
            handles.insert(format!("{}:{index}", node.name), Owned(output, TFE_DeleteTensorHandle));
        }
        Ok(())
    }
}

/// # Safety
/// Each pointer is live.
unsafe fn set_attr(
    op: *mut TFE_Op,
    name: *const c_char,
    kind: &str,
    value: &Value,
    status: *mut TF_Status,
) {
    fn parse<T: serde::de::DeserializeOwned>(value: &Value) -> T {
        T::deserialize(value).expect("an attribute of its kind")
    }
    let count = value.as_array().map_or(-1, |list| list.len() as c_int);
    // SAFETY: the caller vouches for the pointers, and each array has `count` items.
    unsafe {
        match kind {
            "int" => TFE_OpSetAttrInt(op, name, parse(value)),
            "float" => TFE_OpSetAttrFloat(op, name, parse(value)),
            "bool" => TFE_OpSetAttrBool(op, name, parse::<bool>(value).into()),
            "type" => TFE_OpSetAttrType(op, name, parse(value)),
            "string" => {
                let text: String = parse(value);
                TFE_OpSetAttrString(op, name, text.as_ptr().cast(), text.len());
            }
            "shape" => {
                let dims = parse::<Option<Vec<i64>>>(value).unwrap_or_default();
                TFE_OpSetAttrShape(op, name, dims.as_ptr(), count, status);
            }
            "list(int)" => TFE_OpSetAttrIntList(op, name, parse::<Vec<_>>(value).as_ptr(), count),
            "list(float)" => {
                TFE_OpSetAttrFloatList(op, name, parse::<Vec<_>>(value).as_ptr(), count);
            }
            "list(type)" => TFE_OpSetAttrTypeList(op, name, parse::<Vec<_>>(value).as_ptr(), count),
            "list(string)" => {
                let texts: Vec<String> = parse(value);
                let (starts, lengths): (Vec<_>, Vec<_>) =
                    texts.iter().map(|text| (text.as_ptr().cast(), text.len())).unzip();
                TFE_OpSetAttrStringList(op, name, starts.as_ptr(), lengths.as_ptr(), count);
            }
            "list(shape)" => {
                let shapes: Vec<Vec<i64>> = parse(value);
                let (dims, ranks): (Vec<_>, Vec<_>) =
                    shapes.iter().map(|shape| (shape.as_ptr(), shape.len() as c_int)).unzip();
                TFE_OpSetAttrShapeList(op, name, dims.as_ptr(), ranks.as_ptr(), count, status);
            }
            _ => panic!("no case had an attribute of kind {kind}"),
        }
    }
}
