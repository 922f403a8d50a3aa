//! While loops, whose condition and body the caller builds in graphs of their own.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::Arc;

use runnel::internal::core::{Port, ensure};
use runnel::internal::exec::building::{Draft, LoopPart, add_while_loop, dtype_of};
use runnel::internal::registry;
use runnel::{DType, Result};

use crate::boundary::{blank_array, c_count, guard, lock, required, text_argument};
use crate::{TF_Graph, TF_Output, TF_Status};

#[repr(C)]
pub struct TF_WhileParams {
    pub ninputs: c_int,
    pub cond_graph: *mut TF_Graph,
    pub cond_inputs: *const TF_Output,
    pub cond_output: TF_Output,
    pub body_graph: *mut TF_Graph,
    pub body_inputs: *const TF_Output,
    pub body_outputs: *mut TF_Output,
    pub name: *const c_char,
}

impl TF_WhileParams {
    const BLANK: Self = Self {
        ninputs: 0,
        cond_graph: ptr::null_mut(),
        cond_inputs: ptr::null(),
        cond_output: TF_Output::NONE,
        body_graph: ptr::null_mut(),
        body_inputs: ptr::null(),
        body_outputs: ptr::null_mut(),
        name: ptr::null(),
    };
}

/// All that the parameters point to. They have no field for it, so the condition's graph holds it.
pub(super) struct OpenLoop {
    parent: Arc<TF_Graph>,
    initial: Vec<Port>,
    body: Arc<TF_Graph>,
    cond_inputs: Vec<TF_Output>,
    body_inputs: Vec<TF_Output>,
    body_outputs: Vec<TF_Output>,
}

// SAFETY: the outputs point to operations, which any thread may use.
unsafe impl Send for OpenLoop {}

fn add_inputs(graph: &TF_Graph, stem: &str, types: &[DType]) -> Result<Vec<TF_Output>> {
    let (mut nodes, registry) = (graph.write(), registry()?);
    let add = |(index, &dtype): (usize, &DType)| {
        let mut draft = Draft::new("Placeholder", format!("{stem}{index}"));
        draft.attrs.set("dtype", dtype);
        let id = draft.add_to(&mut nodes, &registry)?;
        Ok(graph.output(&nodes, id.output(0)))
    };
    types.iter().enumerate().map(add).collect()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewWhile(
    graph: *mut TF_Graph,
    inputs: *mut TF_Output,
    ninputs: c_int,
    status: *mut TF_Status,
) -> TF_WhileParams {
    // SAFETY: the caller vouches for non-null pointers.
    let (parent, status) = unsafe { (TF_Graph::share(graph), status.as_mut()) };
    guard(status, TF_WhileParams::BLANK, || {
        let parent = required(parent, "graph")?;
        // SAFETY: the caller vouches for the array.
        let initial = unsafe { parent.own_ports(inputs, ninputs, "inputs") }?;
        ensure!(!initial.is_empty(), "a loop needs at least one input");
        let types = initial.iter().map(|&port| dtype_of(&parent.read(), port));
        let types = types.collect::<Result<Vec<_>>>()?;

        let (condition, body) = (Arc::<TF_Graph>::default(), Arc::<TF_Graph>::default());
        let mut open = OpenLoop {
            cond_inputs: add_inputs(&condition, "cond_input", &types)?,
            body_inputs: add_inputs(&body, "body_input", &types)?,
            body_outputs: vec![TF_Output::NONE; types.len()],
            parent,
            initial,
            body,
        };
        let params = TF_WhileParams {
            ninputs,
            cond_inputs: open.cond_inputs.as_ptr(),
            body_graph: Arc::as_ptr(&open.body).cast_mut(),
            body_inputs: open.body_inputs.as_ptr(),
            body_outputs: open.body_outputs.as_mut_ptr(),
            ..TF_WhileParams::BLANK
        };
        *lock(&condition.open_loop) = Some(open);
        Ok(TF_WhileParams { cond_graph: Arc::into_raw(condition).cast_mut(), ..params })
    })
}

/// # Safety
/// `params` came from `TF_NewWhile`, and is not used again.
unsafe fn take_back(params: &TF_WhileParams) -> Result<(Arc<TF_Graph>, OpenLoop)> {
    ensure!(!params.cond_graph.is_null(), "`params` come from a TF_NewWhile that failed");
    // SAFETY: the pointer came from `Arc::into_raw`, and the caller gives up its count.
    let condition = unsafe { Arc::from_raw(params.cond_graph) };
    let open = lock(&condition.open_loop).take();
    Ok((condition, required(open, "the loop")?))
}

/// # Safety
/// Each operation is null or live.
unsafe fn part(
    graph: &TF_Graph,
    inputs: &[TF_Output],
    outputs: &[TF_Output],
    name: &str,
) -> Result<LoopPart> {
    // SAFETY: the contract is the same.
    let ports =
        |all: &[TF_Output]| unsafe { graph.own_ports(all.as_ptr(), c_count(all.len()), name) };
    let (inputs, outputs) = (ports(inputs)?, ports(outputs)?);
    LoopPart::new(&graph.read(), &inputs, &outputs)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FinishWhile(
    params: *const TF_WhileParams,
    status: *mut TF_Status,
    outputs: *mut TF_Output,
) {
    // SAFETY: the caller gives up the parameters, and vouches for what it has put in them and for
    // room for the outputs.
    unsafe {
        guard(status.as_mut(), (), || {
            let params = required(params.as_ref(), "params")?;
            let (condition, open) = take_back(params)?;
            let condition =
                part(&condition, &open.cond_inputs, &[params.cond_output], "cond_output")?;
            let body = part(&open.body, &open.body_inputs, &open.body_outputs, "body_outputs")?;
            let name = text_argument(params.name, "name")?;
            let results = blank_array(outputs, params.ninputs, TF_Output::NONE, "outputs")?;

            let mut nodes = open.parent.write();
            let ports =
                add_while_loop(&mut nodes, &*registry()?, name, &open.initial, condition, body)?;
            for (result, port) in results.iter_mut().zip(ports) {
                *result = open.parent.output(&nodes, port);
            }
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbortWhile(params: *const TF_WhileParams) {
    // SAFETY: the caller gives up the parameters.
    guard(None, (), || unsafe { take_back(required(params.as_ref(), "params")?) }.map(drop));
}
