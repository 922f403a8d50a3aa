//! The entry points of a PJRT plugin.

use std::ffi::{CString, c_char, c_void};

use runnel::Result;
use runnel::internal::core::CPU;

use super::add_plugin;
use super::api::{Api, Client_Create, Client_Destroy, Client_PlatformName, PJRT_Api};
use crate::TF_Status;
use crate::boundary::{array, c_str};
use crate::plugins::SharedLibrary;
use crate::plugins::abi::{for_plugin_to_fill, provided, read_sized, with_status};
use crate::plugins::device::{PLUGIN_PRIORITY, checked_name};

type Init = unsafe extern "C" fn(*mut TFNPD_PluginParams, *mut TF_Status) -> *const TFNPD_Api;
type GetApi = unsafe extern "C" fn() -> *const PJRT_Api;

#[repr(C)]
struct TFNPD_PluginParams {
    struct_size: usize,
    ext: *mut c_void,
    device_type: *const c_char,
    compilation_device_name: *const c_char,
    priority: i32,
    is_pluggable_device: u8,
    use_pjrt_on_demand_compile: u8,
}

#[repr(C)]
struct TFNPD_Api {
    struct_size: usize,
    private: *mut c_void,
    /// PJRT does all that these would.
    unused: [*const c_void; 19],
    init_device_states: Option<unsafe extern "C" fn(*mut TF_Status)>,
}

/// Registers the library's PJRT plugin, if it is one.
///
/// # Safety
/// The entry points, and the functions that they name, do what their headers ask of them.
pub(in crate::plugins) unsafe fn initialize(library: SharedLibrary) -> Result<()> {
    // SAFETY: the contract is the same.
    unsafe {
        let get_api = library.function::<GetApi>(c"GetPjrtApi");
        let api = |get: GetApi| Api::new(get()).map_err(|error| error.context("GetPjrtApi"));
        match (library.function::<Init>(c"TFNPD_InitPlugin"), get_api) {
            (None, None) => Ok(()),
            (None, Some(get)) => {
                let api = api(get)?;
                add_plugin(type_from_platform(api)?, api, PLUGIN_PRIORITY)
            }
            (Some(init), _) => register(init, || api(provided(get_api, "GetPjrtApi too")?))
                .map_err(|error| error.context("TFNPD_InitPlugin")),
        }
    }
}

/// # Safety
/// As for [`initialize`].
unsafe fn register(init: Init, api: impl FnOnce() -> Result<Api>) -> Result<()> {
    let params = for_plugin_to_fill::<TFNPD_PluginParams>();
    // SAFETY: zeros are valid for these structs, and the plugin vouches for what it sets.
    unsafe {
        let table = with_status(|status| init(params, status))?;
        let field = "TFNPD_PluginParams.device_type";
        let device_type = checked_name(c_str((*params).device_type), field)?;
        let priority = Some((*params).priority).filter(|&it| it != 0).unwrap_or(PLUGIN_PRIORITY);
        let table = (!table.is_null()).then(|| read_sized(table, "TFNPD_Api")).transpose()?;
        add_plugin(device_type, api()?, priority)?;
        // This is where most plugins create their client.
        let prepare = table.and_then(|table| table.init_device_states);
        prepare.map_or(Ok(()), |prepare| with_status(|status| prepare(status)))
    }
}

/// A plugin that was not written for TensorFlow gives no type, so its platform's name serves.
fn type_from_platform(api: Api) -> Result<String> {
    // SAFETY: the name is copied while its client lives.
    let name = unsafe {
        let client = api.call(Client_Create::default())?.client;
        let name =
            api.call(Client_PlatformName { client, ..Default::default() }).and_then(|found| {
                Ok(array(found.name, found.len, "platform_name")?.to_ascii_uppercase())
            });
        api.call(Client_Destroy { client })?;
        name?
    };
    let prefix: &[u8] = if [CPU.as_bytes(), b"GPU"].contains(&&name[..]) { b"PJRT_" } else { b"" };
    let letters = name.iter().map(|&it| if it.is_ascii_uppercase() { it } else { b'_' });
    let name = CString::new(Vec::from_iter(prefix.iter().copied().chain(letters))).ok();
    checked_name(name.as_deref(), "the platform's name")
}
