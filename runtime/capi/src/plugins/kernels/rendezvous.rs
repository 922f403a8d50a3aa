//! tf_rendezvous_c_api.h: tensors that one kernel sends, and another of its session receives.

use std::collections::{HashMap, VecDeque};
use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use runnel::{Error, Result};

use super::{TF_OpKernelContext, with_kernel_context};
use crate::boundary::{array, guard, lock, required};
use crate::{TF_Status, TF_Tensor};

#[repr(C)]
pub struct TF_RendezvousThunk {
    rendezvous: *const Rendezvous,
    send: unsafe extern "C" fn(*const Rendezvous, *const SendParams),
    receive: unsafe extern "C" fn(*const Rendezvous, *const ReceiveParams),
    abort: unsafe extern "C" fn(*const Rendezvous, *const TF_Status),
}

#[repr(C)]
struct Key {
    text: *const c_char,
    len: u32,
}

#[repr(C)]
struct SendParams {
    key: *const Key,
    args: *const c_void,
    tensor: *const TF_Tensor,
    is_dead: bool,
    status: *mut TF_Status,
}

#[repr(C)]
struct ReceiveParams {
    context: *mut c_void,
    key: *const Key,
    args: *const c_void,
    receiver: Receiver,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Receiver {
    context: *mut c_void,
    callback: Option<unsafe extern "C" fn(*mut c_void, *mut DoneParams)>,
}

// SAFETY: the interface lets a callback run on any thread.
unsafe impl Send for Receiver {}

#[repr(C)]
struct DoneParams {
    context: *mut c_void,
    status: *const TF_Status,
    tensor: *const TF_Tensor,
    is_dead: bool,
}

/// A tensor, and whether it is dead.
type Message = (TF_Tensor, bool);

#[derive(Default)]
struct Rendezvous(Mutex<State>);

#[derive(Default)]
struct State {
    /// By key. At most one of the two queues holds anything.
    channels: HashMap<Vec<u8>, (VecDeque<Message>, VecDeque<Receiver>)>,
    abort: Option<Error>,
}

impl Rendezvous {
    /// Queues a message or a receiver, and delivers if the key now has both.
    fn offer(
        &self,
        key: &[u8],
        message: Option<Message>,
        receiver: Option<Receiver>,
    ) -> Result<()> {
        let mut state = lock(&self.0);
        state.abort.clone().map_or(Ok(()), Err)?;
        let (messages, receivers) = state.channels.entry(key.into()).or_default();
        messages.extend(message);
        receivers.extend(receiver);
        if messages.is_empty() || receivers.is_empty() {
            return Ok(());
        }
        let pair = messages.pop_front().zip(receivers.pop_front());
        if messages.is_empty() && receivers.is_empty() {
            state.channels.remove(key);
        }
        drop(state);
        pair.into_iter().for_each(|(message, receiver)| receiver.deliver(Ok(message)));
        Ok(())
    }
}

impl Receiver {
    fn deliver(self, message: Result<Message>) {
        let mut status = TF_Status::default();
        status.report(message.as_ref().err());
        let (tensor, is_dead) =
            message.as_ref().map_or((ptr::null(), false), |it| (&raw const it.0, it.1));
        let mut params =
            DoneParams { context: self.context, status: &raw const status, tensor, is_dead };
        if let Some(callback) = self.callback {
            // SAFETY: the plugin vouched for its function, and the parameters outlive the call.
            unsafe { callback(self.context, &raw mut params) }
        }
    }
}

/// # Safety
/// Each pointer is null or live.
unsafe fn offer(
    rendezvous: *const Rendezvous,
    key: *const Key,
    message: Option<Message>,
    receiver: Option<Receiver>,
) -> Result<()> {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let key = required(key.as_ref(), "key")?;
        let key = array(key.text.cast(), key.len, "full_key")?;
        required(rendezvous.as_ref(), "rendezvous")?.offer(key, message, receiver)
    }
}

unsafe extern "C" fn send(rendezvous: *const Rendezvous, params: *const SendParams) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let Some(params) = params.as_ref() else { return };
        guard(params.status.as_mut(), (), || {
            let tensor = required(params.tensor.as_ref(), "tensor")?.to_kernel_tensor()?;
            let message = (TF_Tensor::view_of(tensor.into_private()?)?, params.is_dead);
            offer(rendezvous, params.key, Some(message), None)
        });
    }
}

unsafe extern "C" fn receive(rendezvous: *const Rendezvous, params: *const ReceiveParams) {
    // SAFETY: the caller vouches for non-null pointers.
    guard(None, (), || unsafe {
        let ReceiveParams { key, receiver, .. } = *required(params.as_ref(), "params")?;
        offer(rendezvous, key, None, Some(receiver))
            .inspect_err(|it| receiver.deliver(Err(it.clone())))
    });
}

unsafe extern "C" fn abort(rendezvous: *const Rendezvous, status: *const TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    let (rendezvous, status) = unsafe { (rendezvous.as_ref(), status.as_ref()) };
    let (Some(rendezvous), Some(Err(error))) = (rendezvous, status.map(TF_Status::to_result))
    else {
        return;
    };
    let mut state = lock(&rendezvous.0);
    state.abort.get_or_insert(error.clone());
    let channels = mem::take(&mut state.channels);
    drop(state);
    let receivers = channels.into_values().flat_map(|(_, receivers)| receivers);
    receivers.for_each(|receiver| receiver.deliver(Err(error.clone())));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetRendezvous(ctx: *mut TF_OpKernelContext) -> TF_RendezvousThunk {
    // The session's resources keep it alive.
    let find = |ctx: &TF_OpKernelContext| {
        let resources = &ctx.setup.environment.resources;
        Ok(Arc::as_ptr(&resources.get_or_create("_runnel", "rendezvous", Rendezvous::default)?))
    };
    // SAFETY: the caller vouches for a non-null pointer.
    let rendezvous = unsafe { with_kernel_context(ctx, ptr::null_mut(), ptr::null(), find) };
    TF_RendezvousThunk { rendezvous, send, receive, abort }
}
