//! Importing a `GraphDef`: the options, the call and its results.

use std::ffi::{CStr, CString, c_char, c_int, c_uchar};
use std::ptr;

use runnel::internal::core::{Graph, ensure, error, invalid};
use runnel::internal::{ImportOptions, Imported, Source};
use runnel::{Error, Result};

use crate::boundary::{
    c_count, c_str, c_string, delete, guard, new_handle, required, utf8, write_one, write_some,
};
use crate::{TF_Buffer, TF_Graph, TF_Operation, TF_Output, TF_Status};

/// The index that stands for a control edge.
const CONTROL_INDEX: c_int = -1;

/// Operations are kept by name, so the options hold no pointer into a graph.
#[derive(Default)]
pub struct TF_ImportGraphDefOptions {
    inner: ImportOptions,
    /// The setters have no status, so the import reports their first bad argument.
    mistake: Option<Error>,
}

pub struct TF_ImportGraphDefResults {
    outputs: Vec<TF_Output>,
    operations: Vec<*mut TF_Operation>,
    /// What `missing_names` points into.
    _missing_strings: Vec<CString>,
    missing_names: Vec<*const c_char>,
    missing_indexes: Vec<c_int>,
}

impl TF_ImportGraphDefResults {
    fn new(graph: &TF_Graph, nodes: &Graph, imported: &Imported) -> Self {
        let missing = || imported.missing_mappings.iter();
        let strings: Vec<_> = missing().map(|source| c_string(&source.node)).collect();
        Self {
            outputs: imported.outputs.iter().map(|&port| graph.output(nodes, port)).collect(),
            operations: imported.nodes.iter().map(|&id| graph.operation(&nodes[id])).collect(),
            missing_names: strings.iter().map(|name| name.as_ptr()).collect(),
            missing_indexes: missing().map(|it| it.output.map_or(CONTROL_INDEX, c_count)).collect(),
            _missing_strings: strings,
        }
    }
}

fn source(node: impl Into<String>, index: c_int) -> Result<Source> {
    let node = node.into();
    ensure!(index >= CONTROL_INDEX, "'{node}' has no output {index}");
    Ok(Source { node, output: index.try_into().ok() })
}

fn text(text: Option<&CStr>, name: &str) -> Result<String> {
    utf8(text, name).map(String::from)
}

/// The guard of the setters.
///
/// # Safety
/// `options` is null or live.
unsafe fn edit(
    options: *mut TF_ImportGraphDefOptions,
    change: impl FnOnce(&mut ImportOptions) -> Result<()>,
) {
    // SAFETY: the caller vouches for a non-null pointer.
    let options = unsafe { options.as_mut() };
    guard(None, (), || {
        let options = required(options, "options")?;
        if let Err(mistake) = change(&mut options.inner) {
            options.mistake.get_or_insert(mistake);
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewImportGraphDefOptions() -> *mut TF_ImportGraphDefOptions {
    new_handle(TF_ImportGraphDefOptions::default())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteImportGraphDefOptions(options: *mut TF_ImportGraphDefOptions) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(options) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsSetPrefix(
    options: *mut TF_ImportGraphDefOptions,
    prefix: *const c_char,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { edit(options, |it| text(c_str(prefix), "prefix").map(|prefix| it.prefix = prefix)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsSetDefaultDevice(
    options: *mut TF_ImportGraphDefOptions,
    device: *const c_char,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        edit(options, |it| text(c_str(device), "device").map(|name| it.default_device = name))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsSetUniquifyNames(
    options: *mut TF_ImportGraphDefOptions,
    uniquify: c_uchar,
) {
    // SAFETY: the caller vouches for a non-null pointer.
    if let Some(options) = unsafe { options.as_mut() } {
        options.inner.uniquify_names = uniquify != 0;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsSetUniquifyPrefix(
    options: *mut TF_ImportGraphDefOptions,
    uniquify: c_uchar,
) {
    // SAFETY: the caller vouches for a non-null pointer.
    if let Some(options) = unsafe { options.as_mut() } {
        options.inner.uniquify_prefix = uniquify != 0;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsAddInputMapping(
    options: *mut TF_ImportGraphDefOptions,
    src_name: *const c_char,
    src_index: c_int,
    dst: TF_Output,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        edit(options, |options| {
            let from = source(utf8(c_str(src_name), "src_name")?, src_index)?;
            let to = source(required(dst.oper.as_ref(), "dst")?.name(), dst.index)?;
            options.input_map.insert(from, to);
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsRemapControlDependency(
    options: *mut TF_ImportGraphDefOptions,
    src_name: *const c_char,
    dst: *mut TF_Operation,
) {
    let dst = TF_Output { oper: dst, index: CONTROL_INDEX };
    // SAFETY: the contract is the same.
    unsafe { TF_ImportGraphDefOptionsAddInputMapping(options, src_name, CONTROL_INDEX, dst) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsAddControlDependency(
    options: *mut TF_ImportGraphDefOptions,
    oper: *mut TF_Operation,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        edit(options, |options| {
            options.control_dependencies.push(required(oper.as_ref(), "oper")?.name().into());
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsAddReturnOutput(
    options: *mut TF_ImportGraphDefOptions,
    oper_name: *const c_char,
    index: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        edit(options, |options| {
            let name = text(c_str(oper_name), "oper_name")?;
            let index = index.try_into().map_err(|_| invalid!("'{name}' has no output {index}"))?;
            options.return_outputs.push((name, index));
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsAddReturnOperation(
    options: *mut TF_ImportGraphDefOptions,
    oper_name: *const c_char,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        edit(options, |it| {
            text(c_str(oper_name), "oper_name").map(|name| it.return_nodes.push(name))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsNumReturnOutputs(
    options: *const TF_ImportGraphDefOptions,
) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { options.as_ref() }.map_or(0, |options| c_count(options.inner.return_outputs.len()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsNumReturnOperations(
    options: *const TF_ImportGraphDefOptions,
) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { options.as_ref() }.map_or(0, |options| c_count(options.inner.return_nodes.len()))
}

/// # Safety
/// Each pointer is null or live.
unsafe fn import(
    graph: *const TF_Graph,
    graph_def: *const TF_Buffer,
    options: *const TF_ImportGraphDefOptions,
) -> Result<TF_ImportGraphDefResults> {
    // SAFETY: the caller vouches for non-null pointers.
    let (graph, graph_def, options) =
        unsafe { (graph.as_ref(), TF_Buffer::contents(graph_def, "graph_def")?, options.as_ref()) };
    let (graph, options) = (required(graph, "graph")?, required(options, "options")?);
    if let Some(mistake) = &options.mistake {
        return Err(mistake.clone().context("in the import options"));
    }
    let graph_def = required(graph_def, "graph_def")?;
    let imported = runnel::internal::import(&graph.inner, graph_def, &options.inner)?;
    Ok(TF_ImportGraphDefResults::new(graph, &graph.read(), &imported))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphImportGraphDef(
    graph: *mut TF_Graph,
    graph_def: *const TF_Buffer,
    options: *const TF_ImportGraphDefOptions,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { guard(status.as_mut(), (), || import(graph, graph_def, options).map(drop)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphImportGraphDefWithResults(
    graph: *mut TF_Graph,
    graph_def: *const TF_Buffer,
    options: *const TF_ImportGraphDefOptions,
    status: *mut TF_Status,
) -> *mut TF_ImportGraphDefResults {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), ptr::null_mut(), || {
            import(graph, graph_def, options).map(new_handle)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphImportGraphDefWithResultsNoSerialization(
    _: *mut TF_Graph,
    _: *const TF_Buffer,
    _: *const TF_ImportGraphDefOptions,
    status: *mut TF_Status,
) -> *mut TF_ImportGraphDefResults {
    // SAFETY: the caller vouches for a non-null pointer.
    guard(unsafe { status.as_mut() }, ptr::null_mut(), || {
        let cure = "serialize it and call TF_GraphImportGraphDefWithResults";
        Err(error!(Unimplemented, "a C++ GraphDef object cannot be read: {cure}"))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphImportGraphDefWithReturnOutputs(
    graph: *mut TF_Graph,
    graph_def: *const TF_Buffer,
    options: *const TF_ImportGraphDefOptions,
    outputs: *mut TF_Output,
    num_outputs: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for room for the outputs.
    unsafe {
        guard(status.as_mut(), (), || {
            let asked = TF_ImportGraphDefOptionsNumReturnOutputs(options);
            ensure!(asked == num_outputs, "the options ask for {asked} outputs, not {num_outputs}");
            ensure!(asked == 0 || !outputs.is_null(), "`outputs` is null");
            write_some(outputs, num_outputs, import(graph, graph_def, options)?.outputs);
            Ok(())
        });
    }
}

/// Points the caller at `items`, or at nothing.
///
/// # Safety
/// Each pointer is null or may be written.
unsafe fn lend<T>(items: Option<&mut Vec<T>>, count: *mut c_int, start: *mut *mut T) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        write_one(count, items.as_ref().map_or(0, |items| c_count(items.len())));
        write_one(start, items.map_or(ptr::null_mut(), Vec::as_mut_ptr));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefResultsReturnOutputs(
    results: *mut TF_ImportGraphDefResults,
    count: *mut c_int,
    outputs: *mut *mut TF_Output,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { lend(results.as_mut().map(|results| &mut results.outputs), count, outputs) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefResultsReturnOperations(
    results: *mut TF_ImportGraphDefResults,
    count: *mut c_int,
    opers: *mut *mut *mut TF_Operation,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { lend(results.as_mut().map(|results| &mut results.operations), count, opers) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefResultsMissingUnusedInputMappings(
    results: *mut TF_ImportGraphDefResults,
    count: *mut c_int,
    src_names: *mut *mut *const c_char,
    src_indexes: *mut *mut c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        lend(results.as_mut().map(|results| &mut results.missing_names), count, src_names);
        lend(results.as_mut().map(|results| &mut results.missing_indexes), count, src_indexes);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteImportGraphDefResults(results: *mut TF_ImportGraphDefResults) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(results) }
}
