//! Abstract tensors, and lists of them.

use std::ffi::c_int;
use std::ptr;
use std::sync::{Arc, Mutex, Weak};

use runnel::internal::core::{Port, Shape, ensure, invalid};
use runnel::internal::exec::building::{Trace, dtype_of};
use runnel::internal::exec::eager::{ForeignTensor, Place, TensorHandle};
use runnel::{Error, Result};

use super::context::SharedTrace;
use crate::boundary::{c_count, delete, guard, lock, new_handle, release, required, shared};
use crate::eager::{handle_argument, new_tensor_handle};
use crate::{TF_Status, TFE_TensorHandle};

/// As in TensorFlow the two types are one, since programs delete an eager tensor through either.
pub type TF_AbstractTensor = TFE_TensorHandle;

/// No op has this many, and a list of them takes memory at once.
const MAX_OUTPUTS: usize = 1 << 21;

struct Traced {
    /// While this lasts, no other trace can have the same address.
    trace: Weak<Mutex<Trace>>,
    port: Port,
}

impl ForeignTensor for Traced {
    fn shape(&self) -> Result<Shape> {
        Err(self.refusal(Place::host()))
    }

    fn refusal(&self, _: Place) -> Error {
        invalid!("it is a traced tensor, which has no value; finalize its function and call that")
    }
}

pub(super) fn new_traced(trace: &SharedTrace, port: Port) -> Result<TensorHandle> {
    let dtype = dtype_of(&lock(trace).graph, port)?;
    Ok(TensorHandle::foreign(
        dtype,
        Place::host(),
        Box::new(Traced { trace: Arc::downgrade(trace), port }),
    ))
}

/// What `handle` stands for in `trace`.
pub(super) fn traced_port(trace: &SharedTrace, handle: &TensorHandle) -> Result<Port> {
    let eager =
        || invalid!("it is an eager tensor, which a trace cannot capture; make it a parameter");
    let traced = handle.as_foreign::<Traced>().ok_or_else(eager)?;
    ensure!(traced.trace.as_ptr() == Arc::as_ptr(trace), "it belongs to another trace");
    Ok(traced.port)
}

pub(super) fn expect_eager(handle: &TensorHandle) -> Result<()> {
    handle.as_foreign::<Traced>().map_or(Ok(()), |traced| Err(traced.refusal(handle.device())))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbstractTensorGetEagerTensor(
    tensor: *mut TF_AbstractTensor,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    guard(status, ptr::null_mut(), || {
        // SAFETY: the caller vouches for a non-null pointer.
        expect_eager(&unsafe { handle_argument(tensor, "tensor") }?).map(|()| tensor)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_CreateAbstractTensorFromEagerTensor(
    handle: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> *mut TF_AbstractTensor {
    guard(status, ptr::null_mut(), || required((!handle.is_null()).then_some(handle), "handle"))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteAbstractTensor(tensor: *mut TF_AbstractTensor) {
    // SAFETY: the caller gives up its share.
    unsafe { release(tensor) }
}

#[derive(Default)]
pub struct TF_OutputList {
    tensors: Vec<*mut TF_AbstractTensor>,
    /// How many outputs the caller expects, if it has said.
    pub(super) room: Option<usize>,
}

impl TF_OutputList {
    /// # Safety
    /// The tensors that are in the list are live.
    pub(super) unsafe fn handles(&self) -> Vec<Option<TensorHandle>> {
        // SAFETY: the contract is the same.
        self.tensors.iter().map(|&it| unsafe { shared(it) }.map(TensorHandle::from)).collect()
    }

    /// Hands `outputs` to the caller. Room that they do not fill is null.
    pub(super) fn fill(&mut self, outputs: Vec<Option<TensorHandle>>) {
        let len = outputs.len().max(self.room.unwrap_or(0));
        self.tensors =
            outputs.into_iter().map(|it| it.map_or(ptr::null_mut(), new_tensor_handle)).collect();
        self.tensors.resize(len, ptr::null_mut());
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewOutputList() -> *mut TF_OutputList {
    new_handle(TF_OutputList::default())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteOutputList(list: *mut TF_OutputList) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(list) }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OutputListSetNumOutputs(
    list: Option<&mut TF_OutputList>,
    count: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        let (list, room) = (required(list, "list")?, usize::try_from(count).ok());
        ensure!(room.is_some_and(|room| room <= MAX_OUTPUTS), "a list cannot have {count} outputs");
        list.room = room;
        list.fill(vec![]);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OutputListNumOutputs(list: Option<&TF_OutputList>) -> c_int {
    list.map_or(0, |list| c_count(list.tensors.len()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OutputListGet(
    list: Option<&TF_OutputList>,
    index: c_int,
) -> *mut TF_AbstractTensor {
    let tensor = || list?.tensors.get(usize::try_from(index).ok()?).copied();
    tensor().unwrap_or(ptr::null_mut())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_OutputListPushBack(
    list: Option<&mut TF_OutputList>,
    tensor: *mut TF_AbstractTensor,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || required(list, "list").map(|list| list.tensors.push(tensor)));
}
