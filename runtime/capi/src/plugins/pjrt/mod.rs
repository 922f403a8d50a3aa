//! next_pluggable_device/c_api.h: PJRT clients, one for each type of device, and their buffers.

mod api;
mod device;
mod loading;

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::{Arc, Mutex};

use runnel::Result;
use runnel::internal::core::{Device, ensure, error, invalid};
use runnel::internal::registry;

use self::api::{Api, Buffer_Device, Client_AddressableDevices, Client_Create, Handle};
use self::device::Buffer;
pub(super) use self::device::PjRtDevice;
pub(super) use self::loading::initialize;
use super::device::claim_device_type;
use crate::boundary::{array, guard, lock, required, text_argument};
use crate::{TF_Status, TF_Tensor};

/// By type of device.
static PLUGINS: Mutex<BTreeMap<String, Plugin>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Plugin {
    api: Api,
    priority: i32,
    client: Option<Client>,
}

/// It is never destroyed, even once it is replaced, as sessions and tensors may still use it.
#[derive(Clone)]
struct Client {
    handle: Handle,
    devices: Vec<Arc<PjRtDevice>>,
}

// SAFETY: any thread may use a client.
unsafe impl Send for Client {}

fn add_plugin(device_type: String, api: Api, priority: i32) -> Result<()> {
    claim_device_type(&device_type)?;
    lock(&PLUGINS).insert(device_type, Plugin { api, priority, client: None });
    Ok(())
}

/// The plugin is not called from `body`, which holds the lock.
fn with_plugin<T>(device_type: &str, body: impl FnOnce(&mut Plugin) -> Result<T>) -> Result<T> {
    let mut plugins = lock(&PLUGINS);
    let known = Vec::from_iter(plugins.keys().cloned()).join(", ");
    body(plugins.get_mut(&device_type.to_ascii_uppercase()).ok_or_else(|| {
        error!(
            NotFound,
            "no PJRT plugin has the device type '{device_type}'; those loaded with \
             TF_LoadPluggableDeviceLibrary are [{known}]"
        )
    })?)
}

fn client_of(device_type: &str) -> Result<(Api, Client)> {
    with_plugin(device_type, |plugin| {
        let absent = || {
            error!(
                NotFound,
                "'{device_type}' has no PJRT client; call TF_CreateAndSetPjRtCApiClient"
            )
        };
        Ok((plugin.api, plugin.client.clone().ok_or_else(absent)?))
    })
}

/// # Safety
/// `options` points to `option_count` of `PJRT_NamedValue`.
unsafe fn create_client(
    device_type: &str,
    options: *const c_void,
    option_count: usize,
) -> Result<()> {
    let device_type = device_type.to_ascii_uppercase();
    let Plugin { api, priority, .. } = with_plugin(&device_type, |plugin| Ok(plugin.clone()))?;
    // SAFETY: the caller vouches for the options, and the list lasts as long as the client.
    let (client, handles) = unsafe {
        let client =
            api.call(Client_Create { options, option_count, ..Default::default() })?.client;
        let listed = api.call(Client_AddressableDevices { client, ..Default::default() })?;
        (client, array(listed.devices, listed.count, "addressable_devices")?)
    };
    let devices = handles.iter().zip(0..).map(|(&handle, ordinal)| {
        Arc::new_cyclic(|this| {
            let (this, device_type) = (this.clone(), device_type.clone());
            PjRtDevice { this, api, client, handle, device_type, ordinal, priority }
        })
    });
    let client = Client { handle: client, devices: devices.collect() };
    with_plugin(&device_type, |plugin| Ok(plugin.client.replace(client)))?;
    // Registered anew for each client, so that sessions which are open take notice.
    registry()?.register_devices(move |_| {
        let devices = client_of(&device_type).map(|(_, client)| client.devices).unwrap_or_default();
        Ok(devices.into_iter().map(|device| device as Arc<dyn Device>).collect())
    });
    Ok(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreateAndSetPjRtCApiClient(
    device_type: *const c_char,
    status: *mut TF_Status,
    options: *const c_void,
    option_count: c_int,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), (), || {
            let count = array(options.cast::<u8>(), option_count, "create_options")?.len();
            create_client(text_argument(device_type, "device_type")?, options, count)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetPjRtCClient(
    device_type: *const c_char,
    status: *mut TF_Status,
) -> Handle {
    // SAFETY: the caller vouches for non-null pointers.
    let (device_type, status) =
        unsafe { (text_argument(device_type, "device_type"), status.as_mut()) };
    guard(status, ptr::null_mut(), || Ok(client_of(device_type?)?.1.handle))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ResetPjRtCClient(device_type: *const c_char, status: *mut TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    let (device_type, status) =
        unsafe { (text_argument(device_type, "device_type"), status.as_mut()) };
    guard(status, (), || {
        let device_type = device_type?;
        client_of(device_type)?;
        with_plugin(device_type, |plugin| Ok(plugin.client.take())).map(drop)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetPjRtCBuffer(
    tensor: *mut TF_Tensor,
    status: *mut TF_Status,
) -> Handle {
    // SAFETY: the caller vouches for non-null pointers.
    let (tensor, status) = unsafe { (tensor.as_mut(), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        let tensor = required(tensor, "c_tensor")?;
        let value = tensor.to_kernel_tensor()?;
        let not_ours = || error!(Internal, "the tensor has no PJRT buffer");
        let buffer = Buffer::of(&value).ok_or_else(not_ours)?;
        // SAFETY: the tensor keeps its buffer alive.
        if unsafe { buffer.device.api.holds(buffer.handle()?, value.dtype(), value.shape()) }? {
            return buffer.handle();
        }
        // The tensor has been reshaped, which a buffer cannot be.
        let copy = value.clone().moved_to(None)?.moved_to(Some(&*buffer.device))?;
        *tensor = TF_Tensor::view_of(copy.clone())?;
        Buffer::of(&copy).ok_or_else(not_ours)?.handle()
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreatePjRtBuffer(
    tensor: *mut TF_Tensor,
    buffer: Handle,
    device_type: *const c_char,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and gives up the buffer on success.
    unsafe {
        guard(status.as_mut(), (), || {
            let tensor = required(tensor.as_mut(), "c_tensor")?;
            let device_type = text_argument(device_type, "device_type")?;
            let (value, (api, client)) = (tensor.to_kernel_tensor()?, client_of(device_type)?);
            ensure!(!buffer.is_null(), "`c_buffer` is null");
            let fits = value.dtype().size().is_some()
                && api.holds(buffer, value.dtype(), value.shape())?;
            ensure!(fits, "the buffer's type or shape is not the tensor's, {value:?}");
            if let Some(own) = Buffer::of(&value) {
                let own_type = &own.device.device_type;
                ensure!(own_type.eq_ignore_ascii_case(device_type), "the tensor is on {own_type}");
                own.replace(buffer);
                return Ok(());
            }
            let home = api.call(Buffer_Device { buffer, device: ptr::null_mut() })?.device;
            let device = client.devices.iter().find(|device| device.handle == home);
            let device = device.ok_or_else(|| invalid!("the buffer belongs to another client"))?;
            *tensor = TF_Tensor::view_of(device.wrap(buffer, value.dtype(), value.shape())?)?;
            Ok(())
        });
    }
}
