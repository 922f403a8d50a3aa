//! What a plugin's kernels need of a plugin's device, whichever interface it came through.

use std::any::Any;
use std::ffi::{CStr, c_void};
use std::sync::Mutex;

use runnel::internal::core::{ANY_ACCELERATOR, CPU, Device, Shape, Tensor, error};
use runnel::{DType, Result};

use super::abi::provided;
use super::pjrt::PjRtDevice;
use super::stream_executor::ExecutorDevice;
use crate::boundary::lock;

/// TensorFlow prefers a plugin's device to a GPU, and so do we.
pub(super) const PLUGIN_PRIORITY: i32 = 220;

pub(super) trait PluginDevice {
    /// A tensor of numbers, not empty, whose elements are not yet set.
    fn allocate(&self, dtype: DType, shape: &Shape) -> Result<Tensor>;

    /// The `SP_Stream` on which kernels queue their work.
    fn stream_handle(&self) -> Option<*mut c_void> {
        None
    }
}

pub(super) fn plugin_device(device: &dyn Device) -> Option<&dyn PluginDevice> {
    let device: &dyn Any = device;
    let executor = device.downcast_ref::<ExecutorDevice>().map(|it| it as &dyn PluginDevice);
    executor.or_else(|| Some(device.downcast_ref::<PjRtDevice>()?))
}

/// Checks the name of a platform or of a type of device, which is in the plugin's `field`.
pub(super) fn checked_name(name: Option<&CStr>, field: &str) -> Result<String> {
    let name = provided(name, field)?.to_string_lossy();
    let is_valid = name.starts_with(|it: char| it.is_ascii_uppercase())
        && name.chars().all(|it| it.is_ascii_uppercase() || it == '_');
    match is_valid {
        true => Ok(name.into()),
        false => {
            Err(error!(FailedPrecondition, "{field} is '{name}', but must match [A-Z][A-Z_]*"))
        }
    }
}

/// Reserves a type of device for one plugin.
pub(super) fn claim_device_type(device_type: &str) -> Result<()> {
    static CLAIMED: Mutex<Vec<String>> = Mutex::new(vec![]);
    let mut claimed = lock(&CLAIMED);
    let is_reserved = [CPU, ANY_ACCELERATOR].contains(&device_type);
    if is_reserved || claimed.iter().any(|other| other == device_type) {
        return Err(error!(AlreadyExists, "the device type '{device_type}' is taken"));
    }
    claimed.push(device_type.into());
    Ok(())
}
