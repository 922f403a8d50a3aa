//! Standing between the library and an optimizer, to see every graph that goes in or comes out.
//!
//! Only the library can make a `TF_GrapplerItem`, so it must be the one to call the optimizer. It
//! is given a stand-in, whose `TF_InitGraph` lets the plugin register and then swaps one function.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result, ensure};
use runnel_proto::{Bytes, GraphDef};

use super::{OPTIMIZER, PARAMS, shim, validate};
use crate::array::Array;
use crate::check::Subject;
use crate::check::plugin::{Kind, load_with};
use crate::check::step::during;
use crate::check::table::Table;
use crate::client::{Buffer, Code, Handle, Library, bytes_at};

/// One call of `optimize_func`.
pub struct Exchange {
    pub input: GraphDef,
    /// Or what is wrong with it.
    pub output: Result<GraphDef, String>,
}

impl Exchange {
    pub fn is_a_change(&self) -> bool {
        self.output.as_ref().is_ok_and(|output| output.node != self.input.node)
    }
}

struct Hook {
    library: &'static Library,
    entry_points: Table,
    /// Holds the plugin's own `optimize_func`.
    optimizer: Table,
    has_device: bool,
}

#[derive(Default)]
struct Recording {
    feeds: Vec<(String, Array)>,
    exchanges: Vec<Exchange>,
}

static HOOK: OnceLock<Hook> = OnceLock::new();

/// While there is none, graphs go back to the library as they came.
static RECORDING: Mutex<Option<Recording>> = Mutex::new(None);

fn recording() -> MutexGuard<'static, Option<Recording>> {
    RECORDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Loads the plugin, with its devices and kernels, and with its optimizer switched off.
pub fn install(Subject { library, plugin, .. }: Subject) -> Result<()> {
    let entry_points = plugin.entry_points()?;
    let has_device = plugin.kinds.contains(&Kind::Device);
    HOOK.get_or_init(|| Hook {
        library,
        entry_points,
        optimizer: Table::new("TP_Optimizer", OPTIMIZER),
        has_device,
    });
    let others = ["SE_InitPlugin", "TFNPD_InitPlugin", "GetPjrtApi", "TF_InitKernel"];
    let mut symbols = Vec::from_iter(others.map(|name| (name, entry_points.get(name))));
    symbols.retain(|&(_, address)| address != 0);
    symbols.push(("TF_InitGraph", (init as *const ()).expose_provenance()));
    let stand_in = shim::write(&symbols).context("cannot write a temporary file")?;
    load_with(library, "TF_LoadPluggableDeviceLibrary", stand_in.path())
}

/// Switches the optimizer on for the length of `work`.
pub fn with_plugin<T>(feeds: &[(String, Array)], work: impl FnOnce() -> T) -> (T, Vec<Exchange>) {
    *recording() = Some(Recording { feeds: feeds.into(), exchanges: Vec::new() });
    let result = work();
    (result, recording().take().unwrap_or_default().exchanges)
}

unsafe extern "C" fn init(params: usize, status: Handle) {
    let Some(hook) = HOOK.get() else { return };
    // SAFETY: the library passes the structs of grappler.h, which last until it has copied them.
    unsafe {
        _ = call!(hook.entry_points, "TF_InitGraph", (params, status));
        let params = Table::at("params", PARAMS, params, Table::size_of(PARAMS));
        let optimizer =
            Table::at("optimizer", OPTIMIZER, params.get("optimizer"), Table::size_of(OPTIMIZER));
        hook.optimizer.set("optimize_func", optimizer.get("optimize_func"));
        optimizer.set("optimize_func", (optimize as *const ()).expose_provenance());
        // An optimizer for a device that is not here would never be called.
        if !hook.has_device {
            params.set("device_type", c"CPU".as_ptr().expose_provenance());
        }
    }
}

unsafe extern "C" fn optimize(
    state: Handle,
    input: &Buffer,
    item: Handle,
    output: &mut Buffer,
    _: Handle,
) {
    // SAFETY: the buffer describes its bytes.
    let mut bytes = Bytes::copy_from_slice(unsafe { bytes_at(input.data, input.length) });
    if let (Some(hook), Some(recording)) = (HOOK.get(), &mut *recording())
        && let Ok(graph) = runnel_proto::decode::<GraphDef>(bytes.clone())
    {
        // SAFETY: the arguments are the library's own.
        let (answer, preserved) = unsafe { (hook.ask(state, &bytes, item), hook.preserved(item)) };
        let judged = answer.and_then(|answer| {
            let output = validate::output(&answer, &graph, &preserved?, &recording.feeds)?;
            // A faulty graph is kept from the library, which might not survive it.
            bytes = answer;
            Ok(output)
        });
        let output = judged.map_err(|fault| format!("{fault:#}"));
        recording.exchanges.push(Exchange { input: graph, output });
    }
    let bytes = Box::leak(Box::<[u8]>::from(&bytes[..]));
    *output = Buffer { data: bytes.as_ptr(), length: bytes.len(), deallocator: Some(release) };
}

unsafe extern "C" fn release(data: *mut c_void, length: usize) {
    // SAFETY: `optimize` leaked this box.
    drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(data.cast::<u8>(), length)) });
}

impl Hook {
    /// # Safety
    /// `state` and `item` are those of a call of `optimize_func` that is under way.
    unsafe fn ask(&self, state: Handle, graph: &Bytes, item: Handle) -> Result<Bytes> {
        let lent = graph.to_vec();
        let input = Buffer::borrowing(&lent);
        let mut output = Buffer { data: ptr::null(), length: 0, deallocator: None };
        // SAFETY: the signature is that of grappler.h, and the output is ours to release.
        unsafe {
            let (from, to) = (&raw const input, &raw mut output);
            let called =
                call!(self.library => self.optimizer, "optimize_func", (state, from, item, to));
            ensure!(lent == *graph, "optimize_func writes to its input, which is the library's");
            match called {
                // This is how TensorFlow's own optimizers say that there is nothing to do.
                Err(error) if Code::behind(&error) == Some(Code::ABORTED) => {
                    return Ok(graph.clone());
                }
                called => called?,
            }
            let answer = Bytes::copy_from_slice(bytes_at(output.data, output.length));
            if let Some(deallocate) = output.deallocator {
                let twice =
                    "optimize_func returns its input with a deallocator, so it is freed twice";
                ensure!(output.data != input.data, twice);
                let free = || deallocate(output.data.cast_mut().cast(), output.length);
                during("the output's data_deallocator", free);
            }
            Ok(answer)
        }
    }

    /// # Safety
    /// As for [`Self::ask`].
    unsafe fn preserved(&self, item: Handle) -> Result<Vec<String>> {
        type Measure = unsafe extern "C" fn(Handle, &mut c_int, &mut usize, Handle);
        type List =
            unsafe extern "C" fn(Handle, *mut *const u8, *mut usize, c_int, *mut u8, usize, Handle);
        let (library, mut count, mut size) = (self.library, 0, 0);
        // SAFETY: the signatures are those of grappler.h, and each array has the room it asked for.
        unsafe {
            let measure: Measure = library.function("TF_GetNodesToPreserveListSize")?;
            let list: List = library.function("TF_GetNodesToPreserveList")?;
            library.checked(|status| measure(item, &mut count, &mut size, status))?;
            let (mut names, mut lengths) =
                (vec![ptr::null(); count as usize], vec![0; count as usize]);
            let mut storage = vec![0; size];
            library.checked(|status| {
                list(
                    item,
                    names.as_mut_ptr(),
                    lengths.as_mut_ptr(),
                    count,
                    storage.as_mut_ptr(),
                    size,
                    status,
                )
            })?;
            let name =
                |(name, length)| String::from_utf8_lossy(bytes_at(name, length)).into_owned();
            Ok(names.into_iter().zip(lengths).map(name).collect())
        }
    }
}
