//! The older session API, in which a session has its own graph and tensors go by name.

use std::collections::HashSet;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use runnel::internal::core::{Port, split_port_name};
use runnel::internal::proto::GraphDef;
use runnel::internal::{ImportOptions, Source, exec, registry};
use runnel::{Error, Result};

use crate::boundary::{array, blank_array, guard, required, text_argument, write_one};
use crate::messages::decode_bytes;
use crate::*;

#[repr(transparent)]
pub struct TF_DeprecatedSession(TF_Session);

/// A list of names and its length.
type Names = (*const *const c_char, c_int);

/// What the names of one run stand for.
struct Request {
    inputs: Vec<TF_Output>,
    outputs: Vec<TF_Output>,
    targets: Vec<*const TF_Operation>,
}

impl Request {
    /// # Safety
    /// The session is null or live, and each list is as long as it says.
    unsafe fn new(
        session: *mut TF_DeprecatedSession,
        inputs: Names,
        outputs: Names,
        targets: Names,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for a non-null pointer.
        let graph = &required(unsafe { session.as_ref() }, "session")?.0.graph;
        let nodes = graph.read();
        let find = |&name: &*const c_char| {
            // SAFETY: the caller vouches for each string.
            let (node, index) = split_port_name(unsafe { text_argument(name, "names[i]") }?);
            Ok::<_, Error>(graph.output(&nodes, Port { node: nodes.find_node(node)?, index }))
        };
        let find_all = |(names, count): Names| -> Result<Vec<_>> {
            // SAFETY: the caller vouches for the length.
            unsafe { array(names, count, "names") }?.iter().map(find).collect()
        };
        let targets = find_all(targets)?.iter().map(|target| target.oper.cast_const()).collect();
        Ok(Self { inputs: find_all(inputs)?, outputs: find_all(outputs)?, targets })
    }
}

/// Blanks the results and looks up the names. On failure, `status` has the error.
///
/// # Safety
/// As for [`Request::new`], and `results` is null or has room for the outputs.
unsafe fn prepare(
    session: *mut TF_DeprecatedSession,
    [inputs, outputs, targets]: [Names; 3],
    results: Option<*mut *mut TF_Tensor>,
    status: *mut TF_Status,
) -> Option<Request> {
    // SAFETY: the contract is the same.
    unsafe {
        guard(status.as_mut(), None, || {
            if let Some(results) = results {
                blank_array(results, outputs.1, ptr::null_mut(), "outputs")?;
            }
            Request::new(session, inputs, outputs, targets).map(Some)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewDeprecatedSession(
    options: *const TF_SessionOptions,
    status: *mut TF_Status,
) -> *mut TF_DeprecatedSession {
    let graph = TF_NewGraph();
    // SAFETY: the caller vouches for non-null pointers, and the session keeps the graph alive.
    unsafe {
        let session = TF_NewSession(graph, options, status);
        TF_DeleteGraph(graph);
        session.cast()
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CloseDeprecatedSession(
    session: *mut TF_DeprecatedSession,
    status: *mut TF_Status,
) {
    // SAFETY: the contract is the same.
    unsafe { TF_CloseSession(session.cast(), status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteDeprecatedSession(
    session: *mut TF_DeprecatedSession,
    status: *mut TF_Status,
) {
    // SAFETY: the contract is the same.
    unsafe { TF_DeleteSession(session.cast(), status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeprecatedSessionListDevices(
    session: *mut TF_DeprecatedSession,
    status: *mut TF_Status,
) -> *mut TF_DeviceList {
    // SAFETY: the contract is the same.
    unsafe { TF_SessionListDevices(session.cast(), status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExtendGraph(
    session: *mut TF_DeprecatedSession,
    proto: *const c_void,
    proto_len: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (session, status) = unsafe { (session.as_ref(), status.as_mut()) };
    guard(status, (), || {
        // SAFETY: as above.
        let def: GraphDef = unsafe { decode_bytes(proto, proto_len, "proto") }?;
        let mut nodes = required(session, "session")?.0.graph.write();
        // The new nodes may read the old ones.
        let new: HashSet<_> = def.node.iter().map(|node| &node.name).collect();
        let sources =
            def.node.iter().flat_map(|node| &node.input).map(|input| Source::parse(input));
        let old = sources.filter(|it| !new.contains(&it.node) && nodes.find(&it.node).is_some());
        let input_map = old.map(|source| (source.clone(), source)).collect();
        let options = ImportOptions { input_map, ..Default::default() };
        exec::import_with(&mut nodes, &*registry()?, def, &options).map(drop)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_Run(
    session: *mut TF_DeprecatedSession,
    run_options: *const TF_Buffer,
    input_names: *const *const c_char,
    values: *const *mut TF_Tensor,
    num_inputs: c_int,
    output_names: *const *const c_char,
    results: *mut *mut TF_Tensor,
    num_outputs: c_int,
    target_names: *const *const c_char,
    num_targets: c_int,
    run_metadata: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    let names =
        [(input_names, num_inputs), (output_names, num_outputs), (target_names, num_targets)];
    // SAFETY: the contract is the same, and the request's lists are as long as the caller's.
    unsafe {
        let Some(it) = prepare(session, names, Some(results), status) else { return };
        TF_SessionRun(
            session.cast(),
            run_options,
            it.inputs.as_ptr(),
            values,
            num_inputs,
            it.outputs.as_ptr(),
            results,
            num_outputs,
            it.targets.as_ptr(),
            num_targets,
            run_metadata,
            status,
        );
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_PRunSetup(
    session: *mut TF_DeprecatedSession,
    input_names: *const *const c_char,
    num_inputs: c_int,
    output_names: *const *const c_char,
    num_outputs: c_int,
    target_names: *const *const c_char,
    num_targets: c_int,
    handle: *mut *const c_char,
    status: *mut TF_Status,
) {
    let names =
        [(input_names, num_inputs), (output_names, num_outputs), (target_names, num_targets)];
    // SAFETY: the contract is the same, and the request's lists are as long as the caller's.
    unsafe {
        write_one(handle, ptr::null());
        let Some(it) = prepare(session, names, None, status) else { return };
        TF_SessionPRunSetup(
            session.cast(),
            it.inputs.as_ptr(),
            num_inputs,
            it.outputs.as_ptr(),
            num_outputs,
            it.targets.as_ptr(),
            num_targets,
            handle,
            status,
        );
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_PRun(
    session: *mut TF_DeprecatedSession,
    handle: *const c_char,
    input_names: *const *const c_char,
    values: *const *mut TF_Tensor,
    num_inputs: c_int,
    output_names: *const *const c_char,
    results: *mut *mut TF_Tensor,
    num_outputs: c_int,
    target_names: *const *const c_char,
    num_targets: c_int,
    status: *mut TF_Status,
) {
    let names =
        [(input_names, num_inputs), (output_names, num_outputs), (target_names, num_targets)];
    // SAFETY: the contract is the same, and the request's lists are as long as the caller's.
    unsafe {
        let Some(it) = prepare(session, names, Some(results), status) else { return };
        TF_SessionPRun(
            session.cast(),
            handle,
            it.inputs.as_ptr(),
            values,
            num_inputs,
            it.outputs.as_ptr(),
            results,
            num_outputs,
            it.targets.as_ptr(),
            num_targets,
            status,
        );
    }
}
