//! Lists of a session's devices.

use std::ffi::{CString, c_char, c_int};
use std::hash::{BuildHasher, RandomState};
use std::ptr;
use std::sync::{Arc, LazyLock};

use runnel::internal;
use runnel::internal::core::{Device, invalid};

use crate::boundary::{c_count, c_string, delete, guard, new_handle, required};
use crate::{TF_Session, TF_Status};

/// What TensorFlow reports for a CPU. It limits nothing, there or here.
const NOMINAL_MEMORY_BYTES: i64 = 256 << 20;

pub struct TF_DeviceList(Vec<Entry>);

struct Entry {
    name: CString,
    device_type: CString,
    incarnation: u64,
    memory_bytes: i64,
}

impl TF_DeviceList {
    pub(crate) fn of(devices: &[Arc<dyn Device>]) -> *mut Self {
        static INCARNATIONS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let entries = devices.iter().map(|device| Entry {
            name: c_string(&device.name()),
            device_type: c_string(device.device_type()),
            memory_bytes: device.memory_limit().map_or(NOMINAL_MEMORY_BYTES, u64::cast_signed),
            incarnation: INCARNATIONS.hash_one(ptr::from_ref(&**device).addr()).max(1),
        });
        new_handle(Self(entries.collect()))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionListDevices(
    session: *mut TF_Session,
    status: *mut TF_Status,
) -> *mut TF_DeviceList {
    // SAFETY: the caller vouches for non-null pointers.
    let (session, status) = unsafe { (session.as_ref(), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        let devices = internal::devices(&required(session, "session")?.inner);
        devices.refresh()?;
        Ok(TF_DeviceList::of(devices))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteDeviceList(list: *mut TF_DeviceList) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(list) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeviceListCount(list: *const TF_DeviceList) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { list.as_ref() }.map_or(0, |list| c_count(list.0.len()))
}

/// # Safety
/// `list` and `status` are null or live.
unsafe fn read<T>(
    list: *const TF_DeviceList,
    index: c_int,
    status: *mut TF_Status,
    fallback: T,
    field: impl FnOnce(&Entry) -> T,
) -> T {
    // SAFETY: the caller vouches for non-null pointers.
    let (list, status) = unsafe { (list.as_ref(), status.as_mut()) };
    guard(status, fallback, || {
        let entries = &required(list, "list")?.0;
        let entry = usize::try_from(index).ok().and_then(|index| entries.get(index));
        entry.map(field).ok_or_else(|| invalid!("no device {index}: there are {}", entries.len()))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeviceListName(
    list: *const TF_DeviceList,
    index: c_int,
    status: *mut TF_Status,
) -> *const c_char {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { read(list, index, status, ptr::null(), |entry| entry.name.as_ptr()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeviceListType(
    list: *const TF_DeviceList,
    index: c_int,
    status: *mut TF_Status,
) -> *const c_char {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { read(list, index, status, ptr::null(), |entry| entry.device_type.as_ptr()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeviceListMemoryBytes(
    list: *const TF_DeviceList,
    index: c_int,
    status: *mut TF_Status,
) -> i64 {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { read(list, index, status, -1, |entry| entry.memory_bytes) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeviceListIncarnation(
    list: *const TF_DeviceList,
    index: c_int,
    status: *mut TF_Status,
) -> u64 {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { read(list, index, status, 0, |entry| entry.incarnation) }
}
