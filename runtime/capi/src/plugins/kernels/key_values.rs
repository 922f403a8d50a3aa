//! next_pluggable_device/c_api.h: the coordination service, for a cluster of this one process.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ptr;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use runnel::internal::core::{ensure, error};
use runnel::{Code, Error, Result};

use super::TF_OpKernelContext;
use crate::boundary::{array, guard, lock, new_handle, required};
use crate::{TF_Buffer, TF_Status};

type Agent = TF_CoordinationServiceAgent;

pub struct TF_CoordinationServiceAgent {
    values: Mutex<BTreeMap<Vec<u8>, Vec<u8>>>,
    inserted: Condvar,
}

impl Agent {
    fn get(&self, key: &[u8], patience: Duration, absent: Code) -> Result<*mut TF_Buffer> {
        let is_absent = |values: &mut BTreeMap<_, _>| !values.contains_key(key);
        let waited = self.inserted.wait_timeout_while(lock(&self.values), patience, is_absent);
        let (values, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let absent = || Error::new(absent, format!("key '{}' has no value", key.escape_ascii()));
        TF_Buffer::copy_of(values.get(key).ok_or_else(absent)?).map(new_handle)
    }
}

/// The guard of the functions that take a key.
///
/// # Safety
/// Each pointer is null or live, and `key` has `len` bytes.
unsafe fn with_key<T>(
    (key, len): (*const c_char, i64),
    agent: *mut Agent,
    status: *mut TF_Status,
    fallback: T,
    body: impl FnOnce(&Agent, &[u8]) -> Result<T>,
) -> T {
    // SAFETY: the caller vouches for non-null pointers.
    let (key, agent, status) =
        unsafe { (array(key.cast(), len, "key"), agent.as_ref(), status.as_mut()) };
    guard(status, fallback, || body(required(agent, "agent")?, key?))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GetCoordinationServiceAgent(_: *mut TF_OpKernelContext) -> *mut Agent {
    static AGENT: Agent = Agent { values: Mutex::new(BTreeMap::new()), inserted: Condvar::new() };
    (&raw const AGENT).cast_mut()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CoordinationServiceIsInitialized(agent: *mut Agent) -> bool {
    !agent.is_null()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceInsertKeyValue(
    key: *const c_char,
    key_len: i64,
    value: *const c_char,
    value_len: i64,
    agent: *mut Agent,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_key((key, key_len), agent, status, (), |agent, key| {
            let mut values = lock(&agent.values);
            if values.contains_key(key) {
                return Err(error!(AlreadyExists, "key '{}' has a value", key.escape_ascii()));
            }
            values.insert(key.into(), array(value.cast::<u8>(), value_len, "value")?.into());
            agent.inserted.notify_all();
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceGetKeyValue(
    key: *const c_char,
    key_len: i64,
    agent: *mut Agent,
    status: *mut TF_Status,
) -> *mut TF_Buffer {
    // SAFETY: the contract is the same.
    unsafe { TF_CoordinationServiceGetKeyValueWithTimeout(key, key_len, i64::MAX, agent, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceGetKeyValueWithTimeout(
    key: *const c_char,
    key_len: i64,
    seconds: i64,
    agent: *mut Agent,
    status: *mut TF_Status,
) -> *mut TF_Buffer {
    let get = |agent: &Agent, key: &[u8]| {
        ensure!(seconds > 0, "the timeout must be positive, not {seconds}");
        agent.get(key, Duration::from_secs(seconds.unsigned_abs()), Code::DeadlineExceeded)
    };
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_key((key, key_len), agent, status, ptr::null_mut(), get) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceTryGetKeyValue(
    key: *const c_char,
    key_len: i64,
    agent: *mut Agent,
    status: *mut TF_Status,
) -> *mut TF_Buffer {
    let get = |agent: &Agent, key: &[u8]| agent.get(key, Duration::ZERO, Code::NotFound);
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_key((key, key_len), agent, status, ptr::null_mut(), get) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceDeleteKeyValue(
    key: *const c_char,
    key_len: i64,
    agent: *mut Agent,
    status: *mut TF_Status,
) {
    // A key is also a folder of keys.
    let remove = |agent: &Agent, key: &[u8]| {
        let folder = [key.strip_suffix(b"/").unwrap_or(key), b"/"].concat();
        lock(&agent.values).retain(|other, _| other != key && !other.starts_with(&folder));
        Ok(())
    };
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_key((key, key_len), agent, status, (), remove) }
}
