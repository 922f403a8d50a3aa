//! Sessions and their options.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::{Arc, Mutex, Weak};

use runnel::internal::RunOptions;
use runnel::internal::core::{NodeId, Port, Tensor, error};
use runnel::{Result, Session, SessionOptions, internal};

use crate::boundary::{array, blank_array, c_str, delete, guard, lock, new_handle, required, utf8};
use crate::partial_run::PartialRuns;
use crate::{TF_Buffer, TF_Graph, TF_Operation, TF_Output, TF_Status, TF_Tensor};

pub struct TF_SessionOptions {
    pub(crate) config: SessionOptions,
    target: String,
}

impl TF_SessionOptions {
    fn local_config(&self) -> Result<&SessionOptions> {
        match self.target.as_str() {
            "" => Ok(&self.config),
            target => Err(error!(
                Unimplemented,
                "cannot run on target '{target}': sessions run in this process, so leave it empty"
            )),
        }
    }
}

/// Every session of the process, for `TF_Reset`.
static SESSIONS: Mutex<Vec<Weak<Session>>> = Mutex::new(Vec::new());

pub struct TF_Session {
    pub(crate) inner: Arc<Session>,
    /// Keeps the operations alive after `TF_DeleteGraph`.
    pub(crate) graph: Arc<TF_Graph>,
    pub(crate) partial_runs: PartialRuns,
}

impl TF_Session {
    fn new_handle(inner: Session, graph: Arc<TF_Graph>) -> *mut Self {
        let (inner, mut sessions) = (Arc::new(inner), lock(&SESSIONS));
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(&inner));
        new_handle(Self { inner, graph, partial_runs: PartialRuns::default() })
    }

    /// Reads the array argument called `name`.
    ///
    /// # Safety
    /// `outputs` is null or has `count` items, whose operations are null or live.
    pub(crate) unsafe fn ports(
        &self,
        outputs: *const TF_Output,
        count: c_int,
        name: &str,
    ) -> Result<Vec<Port>> {
        // SAFETY: the caller vouches for the array and its handles.
        unsafe {
            convert(array(outputs, count, name)?, name.trim_end_matches('s'), |output| {
                self.graph.port(output.oper.as_ref(), output.index)
            })
        }
    }

    /// # Safety
    /// Each array is null or has `count` items, whose handles are null or live.
    pub(crate) unsafe fn feeds(
        &self,
        inputs: *const TF_Output,
        values: *const *mut TF_Tensor,
        count: c_int,
    ) -> Result<Vec<(Port, Tensor)>> {
        // SAFETY: the caller vouches for the arrays and their handles.
        unsafe {
            let values = convert(array(values, count, "input_values")?, "input", |value| {
                required(value.as_ref(), "input_values[i]")?.to_runtime()
            })?;
            Ok(self.ports(inputs, count, "inputs")?.into_iter().zip(values).collect())
        }
    }

    /// # Safety
    /// `targets` is null or has `count` items, which are null or live.
    pub(crate) unsafe fn targets(
        &self,
        targets: *const *const TF_Operation,
        count: c_int,
    ) -> Result<Vec<NodeId>> {
        // SAFETY: the caller vouches for the array and its handles.
        unsafe {
            convert(array(targets, count, "targets")?, "target", |target| {
                self.graph.node_id(required(target.as_ref(), "targets[i]")?)
            })
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewSessionOptions() -> *mut TF_SessionOptions {
    new_handle(TF_SessionOptions { config: internal::tensorflow_defaults(), target: String::new() })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteSessionOptions(options: *mut TF_SessionOptions) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(options) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetTarget(options: *mut TF_SessionOptions, target: *const c_char) {
    // SAFETY: the caller vouches for non-null pointers.
    if let (Some(options), target) = unsafe { (options.as_mut(), c_str(target)) } {
        options.target = target.map(CStr::to_string_lossy).unwrap_or_default().into();
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetConfig(
    options: *mut TF_SessionOptions,
    proto: *const c_void,
    proto_len: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (options, proto, status) =
        unsafe { (options.as_mut(), array(proto.cast(), proto_len, "proto"), status.as_mut()) };
    guard(status, (), || {
        required(options, "options")?.config = SessionOptions::from_config(proto?)?;
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewSession(
    graph: *mut TF_Graph,
    options: *const TF_SessionOptions,
    status: *mut TF_Status,
) -> *mut TF_Session {
    // SAFETY: the caller vouches for non-null pointers.
    let (graph, options, status) =
        unsafe { (TF_Graph::share(graph), options.as_ref(), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        let graph = required(graph, "graph")?;
        let session = Session::new(&graph.inner, required(options, "options")?.local_config()?)?;
        Ok(TF_Session::new_handle(session, graph))
    })
}

/// # Safety
/// `run_options` is null or live.
unsafe fn read_run_options(run_options: *const TF_Buffer) -> Result<RunOptions> {
    // SAFETY: the caller vouches for a non-null pointer.
    let bytes = unsafe { TF_Buffer::contents(run_options, "run_options") }?;
    bytes.map_or_else(|| Ok(RunOptions::default()), internal::run_options)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LoadSessionFromSavedModel(
    options: *const TF_SessionOptions,
    run_options: *const TF_Buffer,
    export_dir: *const c_char,
    tags: *const *const c_char,
    num_tags: c_int,
    graph: *mut TF_Graph,
    meta_graph_def: *mut TF_Buffer,
    status: *mut TF_Status,
) -> *mut TF_Session {
    // SAFETY: the caller vouches for non-null pointers.
    let (options, folder, graph, status) =
        unsafe { (options.as_ref(), c_str(export_dir), TF_Graph::share(graph), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        // SAFETY: as above, and for each of the tags.
        let (tags, meta_graph_def) = unsafe {
            read_run_options(run_options)?;
            let tags = array(tags, num_tags, "tags")?.iter().map(|&tag| utf8(c_str(tag), "tag"));
            (tags.collect::<Result<Vec<_>>>()?, meta_graph_def.as_mut())
        };
        let (options, graph) = (required(options, "options")?, required(graph, "graph")?);
        let folder = Path::new(OsStr::from_bytes(required(folder, "export_dir")?.to_bytes()));
        meta_graph_def.iter().try_for_each(|buffer| buffer.expect_empty("meta_graph_def"))?;

        let model =
            internal::load_saved_model(&graph.inner, folder, &tags, options.local_config()?)?;
        if let Some(buffer) = meta_graph_def {
            *buffer = TF_Buffer::copy_of(model.meta_graph_def())?;
        }
        Ok(TF_Session::new_handle(model.into_session(), graph))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CloseSession(session: *mut TF_Session, status: *mut TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    let (session, status) = unsafe { (session.as_ref(), status.as_mut()) };
    guard(status, (), || {
        internal::close(&required(session, "session")?.inner);
        Ok(())
    });
}

/// As in TensorFlow, it closes every session, so the choice of containers makes no difference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_Reset(
    options: *const TF_SessionOptions,
    _: *const *const c_char,
    _: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (options, status) = unsafe { (options.as_ref(), status.as_mut()) };
    guard(status, (), || {
        required(options, "options")?.local_config()?;
        let sessions = std::mem::take(&mut *lock(&SESSIONS));
        sessions.iter().filter_map(Weak::upgrade).for_each(|session| internal::close(&session));
        Ok(())
    });
}

/// A session always sees its graph's new operations, so there is nothing to send it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExtendSession(session: *mut TF_Session, status: *mut TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { guard(status.as_mut(), (), || required(session.as_ref(), "session").map(drop)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteSession(session: *mut TF_Session, status: *mut TF_Status) {
    // SAFETY: the caller gives up the session, and vouches for a non-null status.
    unsafe {
        delete(session);
        guard(status.as_mut(), (), || Ok(()));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionRun(
    session: *mut TF_Session,
    run_options: *const TF_Buffer,
    inputs: *const TF_Output,
    input_values: *const *mut TF_Tensor,
    num_inputs: c_int,
    outputs: *const TF_Output,
    output_values: *mut *mut TF_Tensor,
    num_outputs: c_int,
    targets: *const *const TF_Operation,
    num_targets: c_int,
    run_metadata: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (session, run_metadata, status) =
        unsafe { (session.as_ref(), run_metadata.as_mut(), status.as_mut()) };
    guard(status, (), || {
        // SAFETY: the caller vouches for the room. It comes first, to be blank on any failure.
        let results =
            unsafe { blank_array(output_values, num_outputs, ptr::null_mut(), "output_values") }?;
        let session = required(session, "session")?;
        run_metadata.iter().try_for_each(|buffer| buffer.expect_empty("run_metadata"))?;
        // SAFETY: the caller vouches for the arrays, and for the handles in them.
        let (options, feeds, fetches, targets) = unsafe {
            (
                read_run_options(run_options)?,
                session.feeds(inputs, input_values, num_inputs)?,
                session.ports(outputs, num_outputs, "outputs")?,
                session.targets(targets, num_targets)?,
            )
        };
        let (values, metadata) =
            internal::run_with(&session.inner, feeds, &fetches, &targets, &options)?;
        if let Some(buffer) = run_metadata {
            *buffer = TF_Buffer::copy_of(&internal::encode_metadata(&metadata)?)?;
        }
        hand_over(values, results)
    });
}

/// Gives the caller all of the tensors, or none.
pub(crate) fn hand_over(values: Vec<Tensor>, results: &mut [*mut TF_Tensor]) -> Result<()> {
    let values = values.into_iter().map(TF_Tensor::from_runtime).collect::<Result<Vec<_>>>()?;
    for (result, value) in results.iter_mut().zip(values) {
        *result = new_handle(value);
    }
    Ok(())
}

/// Converts each item of an array argument. An error says which one is at fault.
fn convert<T, U>(items: &[T], kind: &str, each: impl Fn(&T) -> Result<U>) -> Result<Vec<U>> {
    let located =
        |(index, item)| each(item).map_err(|error| error.context(format_args!("{kind} {index}")));
    items.iter().enumerate().map(located).collect()
}
