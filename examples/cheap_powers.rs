//! A graph optimizer that replaces `Pow` by a cheaper op where the exponent is 2, 1 or -1.
//!
//!     rustc --edition 2024 -O --crate-type cdylib examples/cheap_powers.rs -o cheap_powers.so
//!
//! It asks the library for the exponent's value, and needs no crate: it edits the protobuf
//! encoding directly, and copies each field that it does not know.

use std::ffi::{CString, c_char, c_int, c_void};
use std::{iter, ptr, slice};

const GRAPH_NODE: u64 = 1;
const NODE_NAME: u64 = 1;
const NODE_OP: u64 = 2;
const NODE_INPUT: u64 = 3;
const PROPERTIES_VALUE: u64 = 3;
const TENSOR_DTYPE: u64 = 1;
const TENSOR_SHAPE: u64 = 2;
const TENSOR_CONTENT: u64 = 4;
const TENSOR_FLOATS: u64 = 5;
const FLOAT: &[u8] = &[1];

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    data: *mut u8,
    length: usize,
    deallocator: Option<unsafe extern "C" fn(*mut u8, usize)>,
}

#[repr(C)]
struct Optimizer {
    struct_size: usize,
    ext: Handle,
    create: Handle,
    optimize: Option<unsafe extern "C" fn(Handle, &Buffer, Handle, &mut Buffer, Handle)>,
    destroy: Handle,
}

#[repr(C)]
struct Params<'a> {
    struct_size: usize,
    ext: Handle,
    version: [i32; 3],
    device_type: *const c_char,
    configs: Handle,
    optimizer: &'a mut Optimizer,
}

unsafe extern "C" {
    fn TF_GetCode(status: Handle) -> c_int;
    fn TF_NewBuffer() -> *mut Buffer;
    fn TF_DeleteBuffer(buffer: *mut Buffer);
    fn TF_NewGraphProperties(item: Handle) -> Handle;
    fn TF_DeleteGraphProperties(properties: Handle);
    fn TF_InferStatically(
        properties: Handle,
        assume_valid_feeds: bool,
        aggressive: bool,
        include_input_values: bool,
        include_output_values: bool,
        status: Handle,
    );
    fn TF_GetInputPropertiesList(
        properties: Handle,
        node: *const c_char,
        buffers: *const *mut Buffer,
        count: c_int,
        status: Handle,
    );
}

#[unsafe(no_mangle)]
extern "C" fn TF_InitGraph(params: &mut Params, _status: Handle) {
    params.struct_size = size_of::<Params>();
    params.device_type = c"CPU".as_ptr();
    params.optimizer.struct_size = size_of::<Optimizer>();
    params.optimizer.optimize = Some(optimize);
}

unsafe extern "C" fn optimize(
    _: Handle,
    graph: &Buffer,
    item: Handle,
    out: &mut Buffer,
    status: Handle,
) {
    // SAFETY: the library vouches for the arguments, and `properties` is deleted once, at the end.
    unsafe {
        let properties = TF_NewGraphProperties(item);
        TF_InferStatically(properties, false, false, true, false, status);
        if TF_GetCode(status) == 0 {
            let bytes = rewritten(graph.bytes(), |name| exponent(properties, name, status));
            let (length, data) = (bytes.len(), Box::into_raw(bytes.into_boxed_slice()).cast());
            *out = Buffer { data, length, deallocator: Some(release) };
        }
        TF_DeleteGraphProperties(properties);
    }
}

unsafe extern "C" fn release(data: *mut u8, length: usize) {
    // SAFETY: these are the parts of the box that `optimize` gave away.
    drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(data, length)) });
}

impl Buffer {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the library's buffers describe their data.
        if self.length == 0 {
            &[]
        } else {
            unsafe { slice::from_raw_parts(self.data, self.length) }
        }
    }
}

/// The second input of a node, if it is a constant float scalar.
///
/// # Safety
/// Both handles are live.
unsafe fn exponent(properties: Handle, node: &[u8], status: Handle) -> Option<f32> {
    let node = CString::new(node).ok()?;
    // SAFETY: each buffer is deleted once, after it is read.
    let described = unsafe {
        let buffers = [TF_NewBuffer(), TF_NewBuffer()];
        TF_GetInputPropertiesList(properties, node.as_ptr(), buffers.as_ptr(), 2, status);
        let described = (*buffers[1]).bytes().to_vec();
        buffers.into_iter().for_each(|buffer| TF_DeleteBuffer(buffer));
        described
    };
    let tensor = find(&described, PROPERTIES_VALUE)?;
    let is_scalar = find(tensor, TENSOR_SHAPE).is_none_or(<[u8]>::is_empty);
    let bits = find(tensor, TENSOR_CONTENT).or(find(tensor, TENSOR_FLOATS))?;
    (is_scalar && find(tensor, TENSOR_DTYPE)? == FLOAT)
        .then_some(f32::from_le_bytes(bits.try_into().ok()?))
}

fn rewritten(graph: &[u8], exponent: impl Fn(&[u8]) -> Option<f32>) -> Vec<u8> {
    let cheaper_op = |node: &[u8]| {
        find(node, NODE_OP).filter(|op| op == b"Pow")?;
        match exponent(find(node, NODE_NAME)?)? {
            2.0 => Some("Square"),
            1.0 => Some("Identity"),
            -1.0 => Some("Reciprocal"),
            _ => None,
        }
    };
    let mut out = Vec::with_capacity(graph.len());
    for field in fields(graph) {
        match (field.number == GRAPH_NODE).then(|| cheaper_op(field.payload)).flatten() {
            Some(op) => put(&mut out, GRAPH_NODE, &with_op(field.payload, op)),
            None => out.extend(field.whole),
        }
    }
    out
}

/// The exponent becomes a control input, so that whatever it waits for still happens.
fn with_op(node: &[u8], op: &str) -> Vec<u8> {
    let (mut out, mut inputs) = (Vec::new(), 0);
    for field in fields(node) {
        inputs += usize::from(field.number == NODE_INPUT);
        match field.number {
            NODE_OP => put(&mut out, NODE_OP, op.as_bytes()),
            NODE_INPUT if inputs == 2 => {
                let source = field.payload.split(|&byte| byte == b':').next().unwrap_or_default();
                put(&mut out, NODE_INPUT, &[b"^", source].concat());
            }
            _ => out.extend(field.whole),
        }
    }
    out
}

struct Field<'a> {
    number: u64,
    whole: &'a [u8],
    payload: &'a [u8],
}

fn fields(mut message: &[u8]) -> impl Iterator<Item = Field<'_>> {
    iter::from_fn(move || {
        let start = message;
        let key = take_varint(&mut message)?;
        let length = match key & 7 {
            0 => message.iter().position(|&byte| byte < 128)? + 1,
            1 => 8,
            5 => 4,
            _ => usize::try_from(take_varint(&mut message)?).ok()?,
        };
        let payload = message.split_off(..length)?;
        Some(Field { number: key >> 3, whole: &start[..start.len() - message.len()], payload })
    })
}

fn find(message: &[u8], number: u64) -> Option<&[u8]> {
    fields(message).find(|field| field.number == number).map(|field| field.payload)
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let digits = bytes.split_off(..=bytes.iter().position(|&byte| byte < 128)?)?;
    Some(digits.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 127)))
}

fn put(out: &mut Vec<u8>, number: u64, payload: &[u8]) {
    for mut value in [number << 3 | 2, payload.len() as u64] {
        while value > 127 {
            out.push(value as u8 | 128);
            value >>= 7;
        }
        out.push(value as u8);
    }
    out.extend(payload);
}
