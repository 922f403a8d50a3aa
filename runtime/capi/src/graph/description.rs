//! Describing a new operation, and adding it to its graph.

use std::collections::BTreeSet;
use std::ffi::{c_char, c_int, c_uchar, c_void};
use std::ptr;
use std::sync::Arc;

use runnel::internal::core::{AttrValue, Attrs, ByteString, PartialShape, invalid};
use runnel::internal::exec::building::{Draft, Input};
use runnel::internal::exec::{COLOCATION_ATTR, COLOCATION_MARK};
use runnel::internal::registry;
use runnel::{DType, Error, Result};

use crate::attr_values::{self, attr_value, partial_shape, tensor_attr};
use crate::boundary::{array, guard, new_handle, required, text_argument};
use crate::messages::decode_bytes;
use crate::{TF_Graph, TF_Operation, TF_Output, TF_Status, TF_Tensor};

pub struct TF_OperationDescription {
    graph: Arc<TF_Graph>,
    draft: Draft,
    colocation: BTreeSet<ByteString>,
    /// Most setters have no status, so finishing reports their first bad argument.
    mistake: Option<Error>,
}

impl TF_OperationDescription {
    fn set(&mut self, name: &str, value: AttrValue) {
        if name != COLOCATION_ATTR {
            return self.record(|it| it.draft.set_attr(name, value));
        }
        self.record(|it| {
            let attrs = Attrs::from_iter([(name, value)]);
            it.colocation = attrs.get::<&[ByteString]>(name)?.iter().cloned().collect();
            Ok(())
        });
    }

    fn record(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(mistake) = change(self) {
            self.mistake.get_or_insert(mistake);
        }
    }

    fn finish(self) -> Result<*mut TF_Operation> {
        let Self { graph, mut draft, colocation, mistake } = self;
        if let Some(mistake) = mistake {
            return Err(invalid!("node '{}' ({}): {}", draft.name, draft.op, mistake.message()));
        }
        if !colocation.is_empty() {
            draft.attrs.set(COLOCATION_ATTR, AttrValue::Strings(Vec::from_iter(colocation)));
        }
        let mut nodes = graph.write();
        let id = draft.add_to(&mut nodes, &*registry()?)?;
        Ok(graph.operation(&nodes[id]))
    }
}

/// The guard of the setters that have no status.
///
/// # Safety
/// `desc` is null or live.
unsafe fn describe(
    desc: *mut TF_OperationDescription,
    change: impl FnOnce(&mut TF_OperationDescription) -> Result<()>,
) {
    // SAFETY: the caller vouches for a non-null pointer.
    let desc = unsafe { desc.as_mut() };
    guard(None, (), || required(desc, "desc").map(|desc| desc.record(change)));
}

/// # Safety
/// Each pointer is null or live.
unsafe fn set_attr(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    value: impl FnOnce() -> Result<AttrValue>,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        describe(desc, |desc| {
            let name = text_argument(name, "attr_name")?;
            let value = value().map_err(|error| error.context(format_args!("attribute '{name}'")));
            value.map(|value| desc.set(name, value))
        });
    }
}

/// Like [`set_attr`], where a bad value is reported at once and leaves the description usable.
///
/// # Safety
/// Each pointer is null or live.
unsafe fn try_set_attr(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    status: *mut TF_Status,
    value: impl FnOnce() -> Result<AttrValue>,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (desc, name, status) =
        unsafe { (desc.as_mut(), text_argument(name, "attr_name"), status.as_mut()) };
    guard(status, (), || {
        required(desc, "desc")?.set(name?, value()?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewOperation(
    graph: *mut TF_Graph,
    op_type: *const c_char,
    name: *const c_char,
) -> *mut TF_OperationDescription {
    // SAFETY: the caller vouches for non-null pointers.
    let (graph, op_type, name) = unsafe {
        (TF_Graph::share(graph), text_argument(op_type, "op_type"), text_argument(name, "name"))
    };
    guard(None, ptr::null_mut(), || {
        let mistake = op_type.as_ref().and(name.as_ref()).err().cloned();
        let draft = Draft::new(op_type.unwrap_or_default(), name.unwrap_or_default());
        let (graph, colocation) = (required(graph, "graph")?, BTreeSet::new());
        Ok(new_handle(TF_OperationDescription { graph, draft, colocation, mistake }))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FinishOperation(
    desc: *mut TF_OperationDescription,
    status: *mut TF_Status,
) -> *mut TF_Operation {
    // SAFETY: the caller gives up the description, and vouches for a non-null status.
    let (desc, status) =
        unsafe { ((!desc.is_null()).then(|| Box::from_raw(desc)), status.as_mut()) };
    guard(status, ptr::null_mut(), || required(desc, "desc")?.finish())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewOperationLocked(
    graph: *mut TF_Graph,
    op_type: *const c_char,
    name: *const c_char,
) -> *mut TF_OperationDescription {
    // SAFETY: the contract is the same, since no caller can hold the graph's lock.
    unsafe { TF_NewOperation(graph, op_type, name) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FinishOperationLocked(
    desc: *mut TF_OperationDescription,
    status: *mut TF_Status,
) -> *mut TF_Operation {
    // SAFETY: the contract is the same, since no caller can hold the graph's lock.
    unsafe { TF_FinishOperation(desc, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetDevice(desc: *mut TF_OperationDescription, device: *const c_char) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        describe(desc, |it| {
            text_argument(device, "device").map(|name| it.draft.device = name.into())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddInput(desc: *mut TF_OperationDescription, input: TF_Output) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        describe(desc, |it| {
            it.graph.own_port(input).map(|port| it.draft.inputs.push(Input::One(port)))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddInputList(
    desc: *mut TF_OperationDescription,
    inputs: *const TF_Output,
    count: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        describe(desc, |it| {
            it.draft.inputs.push(Input::List(it.graph.own_ports(inputs, count, "inputs")?));
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddControlInput(
    desc: *mut TF_OperationDescription,
    input: *mut TF_Operation,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { describe(desc, |it| it.graph.own_node(input).map(|id| it.draft.controls.push(id))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ColocateWith(
    desc: *mut TF_OperationDescription,
    oper: *mut TF_Operation,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        describe(desc, |it| {
            let name = required(oper.as_ref(), "oper")?.name();
            it.colocation.insert(format!("{COLOCATION_MARK}{name}").into_bytes());
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrString(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    value: *const c_void,
    length: usize,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        set_attr(desc, name, || {
            Ok(AttrValue::String(array(value.cast(), length, "value")?.to_vec()))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrStringList(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    values: *const *const c_void,
    lengths: *const usize,
    count: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || attr_values::strings(values, lengths, count)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrInt(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    value: i64,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || Ok(value.into())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrIntList(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    values: *const i64,
    count: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || Ok(array(values, count, "values")?.into())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrFloat(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    value: f32,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || Ok(value.into())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrFloatList(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    values: *const f32,
    count: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        set_attr(desc, name, || Ok(AttrValue::Floats(array(values, count, "values")?.to_vec())))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrBool(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    value: c_uchar,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || Ok((value != 0).into())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrBoolList(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    values: *const c_uchar,
    count: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || attr_values::bools(values, count)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrType(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    value: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || DType::try_from(value).map(AttrValue::Type)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTypeList(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    values: *const c_int,
    count: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || attr_values::types(values, count)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrPlaceholder(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    placeholder: *const c_char,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        set_attr(desc, name, || {
            Ok(AttrValue::Placeholder(text_argument(placeholder, "placeholder")?.into()))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrFuncName(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    value: *const c_char,
    length: usize,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || attr_values::function_name(value, length)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrShape(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    dims: *const i64,
    num_dims: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || partial_shape(dims, num_dims).map(AttrValue::Shape)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrShapeList(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    dims: *const *const i64,
    num_dims: *const c_int,
    count: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { set_attr(desc, name, || attr_values::shapes(dims, num_dims, count)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensorShapeProto(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    proto: *const c_void,
    proto_len: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        try_set_attr(desc, name, status, || {
            PartialShape::from_proto(&decode_bytes(proto, proto_len, "proto")?)
                .map(AttrValue::Shape)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensorShapeProtoList(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    protos: *const *const c_void,
    lengths: *const usize,
    count: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        try_set_attr(desc, name, status, || {
            let pairs =
                array(protos, count, "protos")?.iter().zip(array(lengths, count, "lengths")?);
            let shape =
                |(&it, &len)| PartialShape::from_proto(&decode_bytes(it, len, "protos[i]")?);
            pairs.map(shape).collect::<Result<_>>().map(AttrValue::Shapes)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensor(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    value: *mut TF_Tensor,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        try_set_attr(desc, name, status, || tensor_attr(value.as_ref()).map(AttrValue::Tensor))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensorList(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    values: *const *mut TF_Tensor,
    count: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        try_set_attr(desc, name, status, || {
            let tensors = array(values, count, "values")?.iter().map(|it| tensor_attr(it.as_ref()));
            tensors.collect::<Result<_>>().map(AttrValue::Tensors)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrValueProto(
    desc: *mut TF_OperationDescription,
    name: *const c_char,
    proto: *const c_void,
    proto_len: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        try_set_attr(desc, name, status, || attr_value(&decode_bytes(proto, proto_len, "proto")?))
    }
}
