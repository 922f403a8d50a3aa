//! next_pluggable_device/c_api.h: a plugin's own objects, which live as long as the session.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, OnceLock};

use runnel::Result;
use runnel::internal::core::error;

use super::facts::DEFAULT_CONTAINER;
use super::{Delete, TF_OpKernelContext, with_kernel_context};
use crate::TF_Status;
use crate::boundary::{required, text_argument, write_results};

struct PluginResource {
    object: *mut c_void,
    delete: Option<Delete>,
}

// SAFETY: TensorFlow, too, hands the object to kernels on any thread.
unsafe impl Send for PluginResource {}
// SAFETY: as above.
unsafe impl Sync for PluginResource {}

impl Drop for PluginResource {
    fn drop(&mut self) {
        if let Some(delete) = self.delete {
            // SAFETY: the plugin gave up the object, and vouched for its function.
            unsafe { delete(self.object) }
        }
    }
}

/// Each device has its own resources.
///
/// # Safety
/// Each name is null or a string.
unsafe fn slot(
    ctx: &TF_OpKernelContext,
    container: *const c_char,
    name: *const c_char,
) -> Result<Arc<OnceLock<PluginResource>>> {
    // SAFETY: the caller vouches for non-null pointers.
    let (container, name) = unsafe {
        (text_argument(container, "container_name")?, text_argument(name, "plugin_resource_name")?)
    };
    let container = if container.is_empty() { DEFAULT_CONTAINER } else { container };
    let container = format!("{}/{container}", ctx.kernel.device_name);
    ctx.setup.environment.resources.get_or_create(&container, name, OnceLock::new)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreatePluginResource(
    ctx: *mut TF_OpKernelContext,
    container: *const c_char,
    name: *const c_char,
    object: *mut c_void,
    delete: Option<Delete>,
    status: *mut TF_Status,
) {
    let resource = PluginResource { object, delete };
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let stored = slot(ctx, container, name)?.set(resource);
            stored.map_err(|_| error!(AlreadyExists, "there is already a resource of that name"))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LookupOrCreatePluginResource(
    ctx: *mut TF_OpKernelContext,
    container: *const c_char,
    name: *const c_char,
    result: *mut *mut c_void,
    create: Option<unsafe extern "C" fn(*mut c_void) -> *mut c_void>,
    argument: *mut c_void,
    delete: Option<Delete>,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for its function.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let (slot, create) = (slot(ctx, container, name)?, required(create, "create_func")?);
            let resource = slot.get_or_init(|| PluginResource { object: create(argument), delete });
            write_results(result, vec![resource.object], "result_plugin_resource")
        });
    }
}
