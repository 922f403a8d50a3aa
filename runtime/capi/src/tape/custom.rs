//! Gradient functions that are written in C.

use std::ffi::{c_char, c_int, c_uchar, c_void};
use std::ptr;
use std::sync::Arc;

use runnel::Result;
use runnel::internal::core::{AttrValue, FunctionRef, error, invalid};
use runnel::internal::exec::eager::TensorHandle;
use runnel::internal::exec::gradient::{BackwardCall, CustomGradient};

use crate::boundary::{c_count, c_string, guard, required, text_argument, write_some};
use crate::eager::with_context;
use crate::{TF_Status, TFE_Context, TFE_OpAttrs, TFE_TensorHandle};

#[repr(C)]
pub struct RNL_Backward {
    name: *const c_char,
    attrs: *const TFE_OpAttrs,
    num_inputs: c_int,
    num_outputs: c_int,
    inputs: *const *const TFE_TensorHandle,
    outputs: *const *const TFE_TensorHandle,
    upstream: *const *const TFE_TensorHandle,
    wanted: *const c_uchar,
}

pub type RNL_GradientFunction = unsafe extern "C" fn(
    *mut c_void,
    *const RNL_Backward,
    *mut *mut TFE_TensorHandle,
    *mut TF_Status,
);

struct UserData {
    pointer: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: the pointer is only handed back to its owner, on whichever thread asks for gradients.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the caller gave this function for this pointer, which is not used again.
            unsafe { release(self.pointer) };
        }
    }
}

fn ask(
    function: RNL_GradientFunction,
    data: &UserData,
    call: &BackwardCall,
) -> Result<Vec<Option<TensorHandle>>> {
    let pointers =
        |handles: &[TensorHandle]| Vec::from_iter(handles.iter().map(TensorHandle::as_ptr));
    let (inputs, outputs) = (pointers(call.inputs), pointers(call.outputs));
    let or_null = |it: &Option<TensorHandle>| it.as_ref().map_or(ptr::null(), TensorHandle::as_ptr);
    let upstream = Vec::from_iter(call.upstream.iter().map(or_null));
    let name = c_string(call.name);
    let attrs =
        TFE_OpAttrs::Fixed(FunctionRef { name: call.name.into(), attrs: call.attrs.clone() });
    let call = RNL_Backward {
        name: name.as_ptr(),
        attrs: &raw const attrs,
        num_inputs: c_count(inputs.len()),
        num_outputs: c_count(outputs.len()),
        inputs: inputs.as_ptr(),
        outputs: outputs.as_ptr(),
        upstream: upstream.as_ptr(),
        wanted: call.wanted.as_ptr().cast(),
    };
    let (mut gradients, mut status) = (vec![ptr::null_mut(); inputs.len()], TF_Status::default());
    // SAFETY: all that `call` points to outlives the function, and there is room for each input.
    unsafe { function(data.pointer, &raw const call, gradients.as_mut_ptr(), &raw mut status) };
    // SAFETY: the function has given up its share of each handle that it wrote.
    let own =
        |it: *mut TFE_TensorHandle| (!it.is_null()).then(|| unsafe { Arc::from_raw(it) }.into());
    let gradients = gradients.into_iter().map(own).collect();
    status.to_result().map(|()| gradients)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_ContextSetGradient(
    ctx: *mut TFE_Context,
    name: *const c_char,
    function: Option<RNL_GradientFunction>,
    user_data: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut c_void)>,
    status: *mut TF_Status,
) {
    let data = UserData { pointer: user_data, release };
    let gradient = function
        .map(|function| -> CustomGradient { Arc::new(move |call| ask(function, &data, call)) });
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, (), |context| {
            context.set_gradient(text_argument(name, "name")?, gradient)
        });
    }
}

/// The body of the attribute readers. `items` gives `None` for an attribute that is not `kind`.
///
/// # Safety
/// `name` is null or a string, and `values` is null or has room for `room` items.
unsafe fn read_attr<T>(
    (attrs, name): (Option<&TFE_OpAttrs>, *const c_char),
    (values, room): (*mut T, c_int),
    kind: &str,
    items: fn(&AttrValue) -> Option<Vec<T>>,
) -> Result<c_int> {
    // SAFETY: the contract is the same.
    let name = unsafe { text_argument(name, "name") }?;
    let FunctionRef { name: op, attrs } = required(attrs, "attrs")?.get();
    let value =
        attrs.value(name).ok_or_else(|| error!(NotFound, "{op} has no attribute '{name}'"))?;
    let items =
        items(value).ok_or_else(|| invalid!("attribute '{name}' is {value:?}, not {kind}"))?;
    // SAFETY: as above.
    Ok(unsafe { write_some(values, room, items) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_OpAttrsGetInts(
    attrs: Option<&TFE_OpAttrs>,
    name: *const c_char,
    values: *mut i64,
    room: c_int,
    status: Option<&mut TF_Status>,
) -> c_int {
    let ints = |value: &AttrValue| match value {
        AttrValue::Int(int) => Some(vec![*int]),
        AttrValue::Bool(flag) => Some(vec![(*flag).into()]),
        AttrValue::Type(dtype) => Some(vec![*dtype as i64]),
        AttrValue::Ints(ints) => Some(ints.clone()),
        AttrValue::Bools(flags) => Some(flags.iter().map(|&flag| flag.into()).collect()),
        AttrValue::Types(dtypes) => Some(dtypes.iter().map(|&dtype| dtype as i64).collect()),
        other => (other.list_len() == Some(0)).then(Vec::new),
    };
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    guard(status, -1, || unsafe { read_attr((attrs, name), (values, room), "ints", ints) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_OpAttrsGetFloats(
    attrs: Option<&TFE_OpAttrs>,
    name: *const c_char,
    values: *mut f32,
    room: c_int,
    status: Option<&mut TF_Status>,
) -> c_int {
    let floats = |value: &AttrValue| match value {
        AttrValue::Float(float) => Some(vec![*float]),
        AttrValue::Floats(floats) => Some(floats.clone()),
        other => (other.list_len() == Some(0)).then(Vec::new),
    };
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    guard(status, -1, || unsafe { read_attr((attrs, name), (values, room), "floats", floats) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_OpAttrsGetString(
    attrs: Option<&TFE_OpAttrs>,
    name: *const c_char,
    bytes: *mut u8,
    room: c_int,
    status: Option<&mut TF_Status>,
) -> c_int {
    let string = |value: &AttrValue| match value {
        AttrValue::String(bytes) => Some(bytes.clone()),
        _ => None,
    };
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    guard(status, -1, || unsafe { read_attr((attrs, name), (bytes, room), "a string", string) })
}
