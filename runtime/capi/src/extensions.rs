//! runnel/runnel.h: signatures, thread counts and CUDA, for callers without a protobuf library.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use runnel::internal::core::{ensure, split_port_name};
use runnel::{Signature, TensorSpec, internal};

use crate::boundary::{c_count, c_str, c_string, delete, guard, new_handle, required, utf8};
use crate::{TF_Buffer, TF_SessionOptions, TF_Status};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SetThreadCounts(
    options: *mut TF_SessionOptions,
    intra_op: c_int,
    inter_op: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (options, status) = unsafe { (options.as_mut(), status.as_mut()) };
    guard(status, (), || {
        let lowest = intra_op.min(inter_op);
        ensure!(lowest >= 0, "a thread count cannot be {lowest}; 0 asks for the default");
        internal::set_thread_counts(&mut required(options, "options")?.config, intra_op, inter_op);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_DescribeCuda(status: *mut TF_Status) -> *mut TF_Buffer {
    // SAFETY: the caller vouches for a non-null pointer.
    guard(unsafe { status.as_mut() }, ptr::null_mut(), || {
        TF_Buffer::copy_of(internal::cuda_report().as_bytes()).map(new_handle)
    })
}

pub struct RNL_SignatureList {
    signatures: Vec<Signature>,
    /// The same, in the same order, as C reads them.
    for_c: Vec<RNL_Signature>,
}

pub struct RNL_Signature {
    name: CString,
    inputs: Vec<RNL_TensorSpec>,
    outputs: Vec<RNL_TensorSpec>,
}

#[repr(C)]
pub struct RNL_TensorSpec {
    name: *const c_char,
    tensor_name: *const c_char,
    operation_name: *const c_char,
    output_index: c_int,
    dtype: c_int,
    num_dims: c_int,
    dims: *const i64,
    /// What the pointers point to. C sees only the fields before this.
    storage: ([CString; 3], Vec<i64>),
}

impl RNL_TensorSpec {
    fn new(spec: &TensorSpec) -> Self {
        let (operation, index) = split_port_name(spec.tensor_name());
        let names = [spec.name(), spec.tensor_name(), operation].map(c_string);
        let signed = |size: &Option<usize>| size.map_or(-1, |size| size as i64);
        let dims = Vec::from_iter(spec.shape().unwrap_or_default().iter().map(signed));
        let [name, tensor_name, operation_name] = names.each_ref().map(|name| name.as_ptr());
        Self {
            name,
            tensor_name,
            operation_name,
            output_index: c_count(index),
            dtype: spec.dtype().map_or(0, |dtype| dtype as c_int),
            num_dims: spec.shape().map_or(-1, |dims| c_count(dims.len())),
            dims: if dims.is_empty() { ptr::null() } else { dims.as_ptr() },
            storage: (names, dims),
        }
    }
}

fn item<T>(items: Option<&Vec<T>>, index: c_int) -> *const T {
    let item = items.and_then(|items| items.get(usize::try_from(index).ok()?));
    item.map_or(ptr::null(), ptr::from_ref)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_NewSignatureList(
    meta_graph_def: *const TF_Buffer,
    status: *mut TF_Status,
) -> *mut RNL_SignatureList {
    // SAFETY: the caller vouches for non-null pointers.
    let (bytes, status) =
        unsafe { (TF_Buffer::contents(meta_graph_def, "meta_graph_def"), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        let bytes = required(bytes?, "meta_graph_def")?;
        ensure!(
            !bytes.is_empty(),
            "`meta_graph_def` is empty: have TF_LoadSessionFromSavedModel fill it"
        );
        let signatures = internal::signatures(bytes)?;
        let for_c = signatures.iter().map(|signature| RNL_Signature {
            name: c_string(signature.name()),
            inputs: signature.inputs().iter().map(RNL_TensorSpec::new).collect(),
            outputs: signature.outputs().iter().map(RNL_TensorSpec::new).collect(),
        });
        Ok(new_handle(RNL_SignatureList { for_c: for_c.collect(), signatures }))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_DeleteSignatureList(list: *mut RNL_SignatureList) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(list) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SignatureListCount(list: *const RNL_SignatureList) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { list.as_ref() }.map_or(0, |list| c_count(list.for_c.len()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SignatureListGet(
    list: *const RNL_SignatureList,
    index: c_int,
) -> *const RNL_Signature {
    // SAFETY: the caller vouches for a non-null pointer.
    item(unsafe { list.as_ref() }.map(|list| &list.for_c), index)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SignatureListFind(
    list: *const RNL_SignatureList,
    name: *const c_char,
    status: *mut TF_Status,
) -> *const RNL_Signature {
    // SAFETY: the caller vouches for non-null pointers.
    let (list, name, status) = unsafe { (list.as_ref(), c_str(name), status.as_mut()) };
    guard(status, ptr::null(), || {
        let list = required(list, "list")?;
        let index = internal::signature_position(&list.signatures, utf8(name, "name")?)?;
        Ok(ptr::from_ref(&list.for_c[index]))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SignatureName(signature: *const RNL_Signature) -> *const c_char {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { signature.as_ref() }.map_or(c"", |signature| &signature.name).as_ptr()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SignatureNumInputs(signature: *const RNL_Signature) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { signature.as_ref() }.map_or(0, |signature| c_count(signature.inputs.len()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SignatureNumOutputs(signature: *const RNL_Signature) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { signature.as_ref() }.map_or(0, |signature| c_count(signature.outputs.len()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SignatureInput(
    signature: *const RNL_Signature,
    index: c_int,
) -> *const RNL_TensorSpec {
    // SAFETY: the caller vouches for a non-null pointer.
    item(unsafe { signature.as_ref() }.map(|signature| &signature.inputs), index)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SignatureOutput(
    signature: *const RNL_Signature,
    index: c_int,
) -> *const RNL_TensorSpec {
    // SAFETY: the caller vouches for a non-null pointer.
    item(unsafe { signature.as_ref() }.map(|signature| &signature.outputs), index)
}
