//! grappler.h: registering a graph optimizer, and calling it.

mod functions;
mod item;
mod properties;
mod switches;

use std::ffi::{c_char, c_void};
use std::mem;
use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex};

use item::TF_GrapplerItem;
use runnel::Result;
use runnel::internal::core::ensure;
use runnel::internal::exec::{Optimizer, OptimizerItem, Switch, register_optimizer};
use runnel::internal::proto::GraphDef;
use switches::TP_OptimizerConfigs;

use super::SharedLibrary;
use super::abi::{provided, read_sized, with_status};
use crate::boundary::{c_str, guard, lock, required};
use crate::buffer::{TF_DeleteBuffer, TF_NewBuffer};
use crate::messages::{decode_buffer, encode};
use crate::{TF_Buffer, TF_Status};

/// `GO_MAJOR`, `GO_MINOR` and `GO_PATCH`.
const VERSION: [i32; 3] = [0, 0, 1];

type Init = unsafe extern "C" fn(*mut TP_OptimizerRegistrationParams, *mut TF_Status);
type Optimize = unsafe extern "C" fn(
    *mut c_void,
    *const TF_Buffer,
    *const TF_GrapplerItem,
    *mut TF_Buffer,
    *mut TF_Status,
);

#[repr(C)]
pub struct TP_OptimizerRegistrationParams {
    struct_size: usize,
    ext: *mut c_void,
    version: [i32; 3],
    device_type: *const c_char,
    optimizer_configs: *mut TP_OptimizerConfigs,
    optimizer: *mut TP_Optimizer,
}

#[repr(C)]
struct TP_Optimizer {
    struct_size: usize,
    ext: *mut c_void,
    create_func: Option<unsafe extern "C" fn() -> *mut c_void>,
    optimize_func: Option<Optimize>,
    destroy_func: Option<unsafe extern "C" fn(*mut c_void)>,
}

/// A struct for a plugin to fill, with room for the fields that a later header may add.
#[repr(C)]
struct Roomy<T>(T, [usize; 32]);

struct Plugin {
    device_type: String,
    disabled_passes: Vec<Switch>,
    create: Option<unsafe extern "C" fn() -> *mut c_void>,
    optimize: Optimize,
    destroy: Option<unsafe extern "C" fn(*mut c_void)>,
}

/// Registers the library's optimizer, if it has one.
///
/// # Safety
/// The entry point, and the functions that it names, do what grappler.h asks of them.
pub(super) unsafe fn initialize(library: SharedLibrary) -> Result<()> {
    // SAFETY: the caller vouches for the entry point. Early samples gave it the second name.
    unsafe {
        let names = [c"TF_InitGraph", c"TF_InitGraphPlugin"];
        let init = names.into_iter().find_map(|name| library.function::<Init>(name));
        init.map_or(Ok(()), |init| register(init))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_RegisterGraphOptimizer(init: Option<Init>, status: *mut TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { guard(status.as_mut(), (), || register(required(init, "init")?)) }
}

/// # Safety
/// As for [`initialize`].
unsafe fn register(init: Init) -> Result<()> {
    static REGISTERED: Mutex<Vec<usize>> = Mutex::new(vec![]);
    let address = init as usize;
    if lock(&REGISTERED).contains(&address) {
        return Ok(());
    }
    // SAFETY: the contract is the same. No lock is held, since `init` may register another.
    let plugin =
        unsafe { Plugin::describe(init) }.map_err(|error| error.context("TF_InitGraph"))?;
    let mut registered = lock(&REGISTERED);
    if !registered.contains(&address) {
        registered.push(address);
        register_optimizer(Arc::new(plugin));
    }
    Ok(())
}

impl Plugin {
    /// # Safety
    /// As for [`initialize`].
    unsafe fn describe(init: Init) -> Result<Self> {
        let mut configs = Roomy(TP_OptimizerConfigs::DEFAULT, [0; _]);
        // SAFETY: every field is a number or may be null.
        let mut optimizer: Roomy<TP_Optimizer> = unsafe { mem::zeroed() };
        optimizer.0.struct_size = size_of::<TP_Optimizer>();
        let params = TP_OptimizerRegistrationParams {
            struct_size: size_of::<TP_OptimizerRegistrationParams>(),
            ext: ptr::null_mut(),
            version: VERSION,
            device_type: ptr::null(),
            optimizer_configs: (&raw mut configs).cast(),
            optimizer: (&raw mut optimizer).cast(),
        };
        let mut params = Roomy(params, [0; _]);
        let params = (&raw mut params).cast();
        // SAFETY: the structs outlive the call, and the plugin vouches for pointers that it sets.
        unsafe {
            with_status(|status| init(params, status))?;
            let params = read_sized(params, "TP_OptimizerRegistrationParams")?;
            let beyond = |field| format!("{field}, within the struct_size that it reports");
            let device_type = c_str(params.device_type).filter(|name| !name.is_empty());
            let device_type = provided(device_type, &beyond("device_type"))?;
            let configs = NonNull::new(params.optimizer_configs);
            let configs = provided(configs, &beyond("optimizer_configs"))?.as_ptr();
            let optimizer = provided(NonNull::new(params.optimizer), &beyond("optimizer"))?;
            let optimizer = read_sized(optimizer.as_ptr(), "TP_Optimizer")?;
            Ok(Self {
                device_type: device_type.to_string_lossy().into(),
                disabled_passes: TP_OptimizerConfigs::disabled_passes(configs)?,
                create: optimizer.create_func,
                optimize: provided(optimizer.optimize_func, &beyond("optimize_func"))?,
                destroy: optimizer.destroy_func,
            })
        }
    }
}

impl Optimizer for Plugin {
    fn device_type(&self) -> &str {
        &self.device_type
    }

    fn disabled_passes(&self) -> &[Switch] {
        &self.disabled_passes
    }

    /// Each call has a state of its own, so sessions may call one plugin at once.
    fn optimize(&self, graph: &GraphDef, item: &Arc<OptimizerItem>) -> Result<GraphDef> {
        let (bytes, item) = (encode(graph)?, TF_GrapplerItem(item.clone()));
        let input =
            TF_Buffer { data: bytes.as_ptr().cast(), length: bytes.len(), ..TF_Buffer::EMPTY };
        let output = TF_NewBuffer();
        // SAFETY: the plugin's functions do what the header asks, and the arguments outlive them.
        unsafe {
            let state = self.create.map_or(ptr::null_mut(), |create| create());
            let optimize = |status| (self.optimize)(state, &input, &item, output, status);
            let optimized = with_status(optimize).and_then(|()| {
                ensure!((*output).length > 0, "optimize_func returned no graph");
                decode_buffer(output, "optimized_graph")
            });
            TF_DeleteBuffer(output);
            if let Some(destroy) = self.destroy {
                destroy(state);
            }
            optimized
        }
    }
}
