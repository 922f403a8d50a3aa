//! An eager op's attributes.

use std::ffi::{c_char, c_int, c_uchar, c_void};
use std::ptr;

use runnel::internal::core::{AttrValue, Attrs, FunctionRef, invalid};
use runnel::internal::exec::eager::Op;
use runnel::internal::proto::NameAttrList;
use runnel::{DType, Result};

use super::context::with_context;
use super::op::{change_op, with_op};
use crate::attr_values::{self, attr_value, partial_shape, tensor_attr};
use crate::boundary::{array, guard, required, text_argument, write_one};
use crate::graph::type_number;
use crate::messages::{decode_bytes, fill_buffer};
use crate::{TF_Buffer, TF_Status, TF_Tensor, TFE_Context, TFE_Op};

/// An op's name and attributes.
pub enum TFE_OpAttrs {
    /// Shows them as they are whenever it is read. The op owns it, and so outlives it.
    Of(*const TFE_Op),
    Fixed(FunctionRef),
}

// SAFETY: an op is used by one thread at a time, and so is the view that it owns.
unsafe impl Send for TFE_OpAttrs {}
// SAFETY: as above.
unsafe impl Sync for TFE_OpAttrs {}

impl TFE_OpAttrs {
    pub(crate) fn get(&self) -> FunctionRef {
        match self {
            // SAFETY: the op owns this view, and never moves.
            Self::Of(op) => as_function(unsafe { &(**op).op }),
            Self::Fixed(fixed) => fixed.clone(),
        }
    }
}

fn as_function(op: &Op) -> FunctionRef {
    FunctionRef { name: op.schema().name.clone(), attrs: op.inferred_attrs() }
}

/// Without a status, a bad value is reported when the op is executed.
///
/// # Safety
/// Each pointer is null or live.
unsafe fn set(
    op: *mut TFE_Op,
    name: *const c_char,
    status: *mut TF_Status,
    value: impl FnOnce() -> Result<AttrValue>,
) {
    // SAFETY: the caller vouches for non-null pointers. The value may come from the same op, so
    // it is read before the op is borrowed.
    unsafe {
        guard(status.as_mut(), (), || {
            let named = text_argument(name, "attr_name").and_then(|name| {
                let value = value().map_err(|it| it.context(format_args!("attribute '{name}'")));
                Ok((name, value?))
            });
            let op = required(op.as_mut(), "op")?;
            let result = named.map(|(name, value)| op.op.set_attr(name, value));
            if status.is_null() && op.mistake.is_none() {
                op.mistake = result.clone().err();
            }
            result
        });
    }
}

/// Exports setters, each as its parameters after the op and the name, and the value they make.
macro_rules! setters {
    ($($name:ident($($argument:ident: $type:ty),* $(; $status:ident)?) = $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            op: *mut TFE_Op,
            attr_name: *const c_char,
            $($argument: $type,)*
            $($status: *mut TF_Status)?
        ) {
            let status = [$($status,)? ptr::null_mut()][0];
            // SAFETY: the caller vouches for non-null pointers.
            unsafe { set(op, attr_name, status, || $value) }
        }
    )*};
}

setters! {
    TFE_OpSetAttrString(value: *const c_void, length: usize) =
        Ok(AttrValue::String(array(value.cast(), length, "value")?.to_vec()));
    TFE_OpSetAttrInt(value: i64) = Ok(value.into());
    TFE_OpSetAttrFloat(value: f32) = Ok(value.into());
    TFE_OpSetAttrBool(value: c_uchar) = Ok((value != 0).into());
    TFE_OpSetAttrType(value: c_int) = DType::try_from(value).map(AttrValue::Type);
    TFE_OpSetAttrShape(dims: *const i64, num_dims: c_int; status) =
        partial_shape(dims, num_dims).map(AttrValue::Shape);
    TFE_OpSetAttrTensor(value: *mut TF_Tensor; status) =
        tensor_attr(value.as_ref()).map(AttrValue::Tensor);
    TFE_OpSetAttrFunction(value: *const TFE_Op) = function(value).map(AttrValue::Function);
    TFE_OpSetAttrFunctionName(value: *const c_char, length: usize) =
        attr_values::function_name(value, length);
    TFE_OpSetAttrStringList(values: *const *const c_void, lengths: *const usize, count: c_int) =
        attr_values::strings(values, lengths, count);
    TFE_OpSetAttrIntList(values: *const i64, count: c_int) =
        Ok(array(values, count, "values")?.into());
    TFE_OpSetAttrFloatList(values: *const f32, count: c_int) =
        Ok(AttrValue::Floats(array(values, count, "values")?.to_vec()));
    TFE_OpSetAttrBoolList(values: *const c_uchar, count: c_int) = attr_values::bools(values, count);
    TFE_OpSetAttrTypeList(values: *const c_int, count: c_int) = attr_values::types(values, count);
    TFE_OpSetAttrShapeList(dims: *const *const i64, num_dims: *const c_int, count: c_int; status) =
        attr_values::shapes(dims, num_dims, count);
    TFE_OpSetAttrFunctionList(values: *const *const TFE_Op, count: c_int) = {
        let functions = array(values, count, "values")?.iter().map(|&op| function(op));
        functions.collect::<Result<_>>().map(AttrValue::Functions)
    };
    TFE_OpSetAttrValueProto(proto: *const c_void, proto_len: usize; status) =
        attr_value(&decode_bytes(proto, proto_len, "proto")?);
}

/// # Safety
/// `op` is null or live.
unsafe fn function(op: *const TFE_Op) -> Result<FunctionRef> {
    // SAFETY: the contract is the same.
    Ok(as_function(&required(unsafe { op.as_ref() }, "value")?.op))
}

/// # Safety
/// Each pointer is null or live.
unsafe fn attr_type(op: &Op, name: *const c_char, is_list: *mut c_uchar) -> Result<c_int> {
    // SAFETY: the contract is the same.
    let (name, schema) = (unsafe { text_argument(name, "attr_name") }?, op.schema());
    let spec = schema.attr(name);
    let spec = spec.ok_or_else(|| invalid!("{} has no attribute '{name}'", schema.name))?;
    // SAFETY: the contract is the same.
    unsafe { write_one(is_list, spec.is_list.into()) };
    Ok(type_number(Some(spec.kind)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetAttrType(
    op: *mut TFE_Op,
    attr_name: *const c_char,
    is_list: *mut c_uchar,
    status: *mut TF_Status,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_op(op, status, 0, |op| attr_type(op, attr_name, is_list)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpNameGetAttrType(
    ctx: *mut TFE_Context,
    name: *const c_char,
    attr_name: *const c_char,
    is_list: *mut c_uchar,
    status: *mut TF_Status,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, 0, |context| {
            attr_type(&context.new_op(text_argument(name, "name")?)?, attr_name, is_list)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetAttrs(op: *const TFE_Op) -> *const TFE_OpAttrs {
    // SAFETY: the caller vouches for a non-null pointer.
    let Some(owner) = (unsafe { op.as_ref() }) else { return ptr::null() };
    &raw const **owner.attrs_view.get_or_init(|| Box::new(TFE_OpAttrs::Of(op)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpAddAttrs(op: *mut TFE_Op, attrs: Option<&TFE_OpAttrs>) {
    let added = attrs.map_or_else(Attrs::default, |attrs| attrs.get().attrs);
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe {
        change_op(op, ptr::null_mut(), |op| {
            added.iter().for_each(|(name, value)| op.op.set_attr(name, value.clone()));
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpAttrsSerialize(
    attrs: Option<&TFE_OpAttrs>,
    output: *mut TF_Buffer,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        let FunctionRef { name, attrs } = required(attrs, "attrs")?.get();
        let list = NameAttrList { name, attr: attrs.to_proto()?, ..Default::default() };
        // SAFETY: the caller vouches for a non-null pointer.
        unsafe { fill_buffer(output, &list) }
    });
}
