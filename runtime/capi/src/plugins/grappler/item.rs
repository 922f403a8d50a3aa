//! The fetches of the graph that an optimizer is given, and the nodes that it must keep.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;

use runnel::internal::core::ensure;
use runnel::internal::exec::OptimizerItem;

use crate::TF_Status;
use crate::boundary::{blank_array, c_count, guard, required, write_one};

pub struct TF_GrapplerItem(pub(super) Arc<OptimizerItem>);

type List = fn(&OptimizerItem) -> &[String];
const PRESERVED: List = |item| &item.preserved;
const FETCHES: List = |item| &item.fetches;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetNodesToPreserveListSize(
    item: *const TF_GrapplerItem,
    count: *mut c_int,
    storage_size: *mut usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { measure(PRESERVED, item, count, storage_size, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetFetchNodesListSize(
    item: *const TF_GrapplerItem,
    count: *mut c_int,
    storage_size: *mut usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { measure(FETCHES, item, count, storage_size, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetNodesToPreserveList(
    item: *const TF_GrapplerItem,
    values: *mut *mut c_char,
    lengths: *mut usize,
    count: c_int,
    storage: *mut c_void,
    storage_size: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers and for the sizes.
    unsafe { copy(PRESERVED, item, (values, lengths, count), (storage, storage_size), status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetFetchNodesList(
    item: *const TF_GrapplerItem,
    values: *mut *mut c_char,
    lengths: *mut usize,
    count: c_int,
    storage: *mut c_void,
    storage_size: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers and for the sizes.
    unsafe { copy(FETCHES, item, (values, lengths, count), (storage, storage_size), status) }
}

/// # Safety
/// Each pointer is null or live.
unsafe fn measure(
    list: List,
    item: *const TF_GrapplerItem,
    count: *mut c_int,
    storage_size: *mut usize,
    status: *mut TF_Status,
) {
    // SAFETY: the contract is the same.
    unsafe {
        guard(status.as_mut(), (), || {
            let names = list(&required(item.as_ref(), "item")?.0);
            write_one(count, c_count(names.len()));
            write_one(storage_size, names.iter().map(String::len).sum());
            Ok(())
        });
    }
}

/// # Safety
/// Each pointer is null, or live and has the room that comes with it.
unsafe fn copy(
    list: List,
    item: *const TF_GrapplerItem,
    (values, lengths, count): (*mut *mut c_char, *mut usize, c_int),
    (storage, storage_size): (*mut c_void, usize),
    status: *mut TF_Status,
) {
    // SAFETY: the contract is the same, and the names are checked to fit before they are copied.
    unsafe {
        guard(status.as_mut(), (), || {
            let names = list(&required(item.as_ref(), "item")?.0);
            let values = blank_array(values, count, ptr::null_mut(), "values")?;
            let lengths = blank_array(lengths, count, 0, "lengths")?;
            let needed: usize = names.iter().take(values.len()).map(String::len).sum();
            ensure!(needed == 0 || !storage.is_null(), "`storage` is null");
            ensure!(needed <= storage_size, "the names need {needed} bytes, not {storage_size}");
            let mut next = storage.cast::<c_char>();
            for ((name, value), length) in names.iter().zip(values).zip(lengths) {
                next.copy_from_nonoverlapping(name.as_ptr().cast(), name.len());
                (*value, *length, next) = (next, name.len(), next.add(name.len()));
            }
            Ok(())
        });
    }
}
