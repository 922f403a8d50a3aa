//! Custom devices: callbacks that take over the ops placed on them, and keep their own tensors.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use runnel::internal::core::{Shape, ensure, error, invalid};
use runnel::internal::exec::eager::{ForeignTensor, Handles, Place, TensorHandle};
use runnel::{DType, Result};

use super::handle::new_tensor_handle;
use crate::boundary::{c_count, c_str, c_string, guard, lock, required, text_argument};
use crate::plugins::abi::with_status;
use crate::{TF_Buffer, TF_Status, TFE_Context, TFE_Op, TFE_TensorHandle};

type Handle = *mut TFE_TensorHandle;
type Info = *mut c_void;
type Status = *mut TF_Status;

#[repr(C)]
pub struct TFE_CustomDevice {
    version: c_int,
    copy_to: Option<unsafe extern "C" fn(*const TFE_Context, Handle, Status, Info) -> Handle>,
    copy_from: Option<
        unsafe extern "C" fn(*const TFE_Context, Handle, *const c_char, Status, Info) -> Handle,
    >,
    execute: Option<unsafe extern "C" fn(*const TFE_Op, *mut c_int, *mut Handle, Status, Info)>,
    delete: Option<unsafe extern "C" fn(Info)>,
    pack: Option<
        unsafe extern "C" fn(*const TFE_Context, *mut Handle, c_int, Status, Info) -> Handle,
    >,
    shall_pin: Option<unsafe extern "C" fn(*const TFE_Op, Status) -> bool>,
}

#[repr(C)]
pub struct TFE_CustomDeviceTensorHandleMethods {
    version: c_int,
    num_dims: Option<unsafe extern "C" fn(Info, Status) -> c_int>,
    dim: Option<unsafe extern "C" fn(Info, c_int, Status) -> i64>,
    deallocator: Option<unsafe extern "C" fn(Info)>,
    summarize: Option<unsafe extern "C" fn(Info, Status) -> *mut TF_Buffer>,
}

#[derive(Default)]
pub(super) struct CustomDevices {
    /// Spares every other context's ops the lock.
    exist: AtomicBool,
    all: Mutex<Vec<(Place, Arc<CustomDevice>)>>,
}

struct CustomDevice {
    methods: TFE_CustomDevice,
    info: Info,
}

pub(super) struct CustomTensor {
    methods: TFE_CustomDeviceTensorHandleMethods,
    pub(super) data: Info,
    context: Weak<TFE_Context>,
}

// SAFETY: TensorFlow calls a custom device from whichever thread uses it.
unsafe impl Send for CustomDevice {}
// SAFETY: as above.
unsafe impl Sync for CustomDevice {}
// SAFETY: as above.
unsafe impl Send for CustomTensor {}
// SAFETY: as above.
unsafe impl Sync for CustomTensor {}

impl Drop for CustomDevice {
    fn drop(&mut self) {
        // SAFETY: this is the one call that the device asked for.
        self.methods.delete.inspect(|delete| unsafe { delete(self.info) });
    }
}

impl Drop for CustomTensor {
    fn drop(&mut self) {
        // SAFETY: this is the one call that the device asked for.
        self.methods.deallocator.inspect(|deallocator| unsafe { deallocator(self.data) });
    }
}

impl CustomDevices {
    #[inline]
    pub(super) fn exist(&self) -> bool {
        self.exist.load(Ordering::Relaxed)
    }

    fn named(&self, name: &CStr) -> Option<Arc<CustomDevice>> {
        let all = lock(&self.all);
        all.iter().find(|(place, _)| place.name() == name).map(|(_, device)| device.clone())
    }

    fn holding(&self, handle: &TensorHandle) -> Result<Option<Arc<CustomDevice>>> {
        let (is_custom, place) = (handle.as_foreign::<CustomTensor>().is_some(), handle.device());
        let unknown = || invalid!("custom device {place} belongs to another context");
        is_custom.then(|| self.named(place.name()).ok_or_else(unknown)).transpose()
    }
}

impl ForeignTensor for CustomTensor {
    fn shape(&self) -> Result<Shape> {
        let num_dims = required(self.methods.num_dims, "num_dims")?;
        let dim = required(self.methods.dim, "dim")?;
        // SAFETY: the device vouches for its functions and its data.
        unsafe {
            let rank = with_status(|status| num_dims(self.data, status))?;
            ensure!(rank >= 0, "the custom device gave rank {rank}");
            let sizes = (0..rank).map(|axis| with_status(|status| dim(self.data, axis, status)));
            Shape::from_signed(&sizes.collect::<Result<Vec<_>>>()?)
        }
    }
}

impl CustomTensor {
    /// `handle` is the one that holds this tensor.
    pub(super) fn copy_to_host(&self, handle: &TensorHandle) -> Result<TensorHandle> {
        let context = self.context.upgrade();
        let context = context.ok_or_else(|| error!(FailedPrecondition, "its context is gone"))?;
        copy(&context, handle, &Place::host().to_string())
    }
}

/// Takes over the handle that a callback returns.
fn returned(callback: impl FnOnce(Status) -> Handle) -> Result<TensorHandle> {
    let mut handle = None;
    // SAFETY: the device gives up a share of a handle, or returns null.
    with_status(|status| handle = unsafe { take(callback(status)) })?;
    handle.ok_or_else(|| error!(Internal, "the custom device returned no handle"))
}

/// # Safety
/// `handle` is null, or a share that its owner gives up.
unsafe fn take(handle: Handle) -> Option<TensorHandle> {
    // SAFETY: every handle comes from an `Arc`.
    (!handle.is_null()).then(|| unsafe { Arc::from_raw(handle) }.into())
}

/// Copies between any two devices, custom or real.
pub(super) fn copy(ctx: &TFE_Context, handle: &TensorHandle, to: &str) -> Result<TensorHandle> {
    let (devices, name, lent) = (&ctx.custom_devices, c_string(to), handle.as_ptr().cast_mut());
    // SAFETY: each device vouches for its functions, and the handle is alive during the call.
    unsafe {
        if let Some(target) = devices.named(&name) {
            let copy_to = required(target.methods.copy_to, "copy_tensor_to_device")?;
            returned(|status| copy_to(ctx, lent, status, target.info))
        } else if let Some(source) = devices.holding(handle)? {
            let copy_from = required(source.methods.copy_from, "copy_tensor_from_device")?;
            returned(|status| copy_from(ctx, lent, name.as_ptr(), status, source.info))
        } else {
            ctx.inner.copy_to_device(handle, to)
        }
    }
}

pub(super) fn pack(ctx: &TFE_Context, parts: Vec<TensorHandle>) -> Result<TensorHandle> {
    let holder = parts.iter().find_map(|part| ctx.custom_devices.holding(part).transpose());
    let Some(device) = holder.transpose()? else { return TensorHandle::packed(parts) };
    let pack = device.methods.pack;
    let pack = pack.ok_or_else(|| error!(Unimplemented, "the custom device cannot pack"))?;
    let mut lent = Vec::from_iter(parts.iter().map(|part| part.as_ptr().cast_mut()));
    let (handles, count) = (lent.as_mut_ptr(), c_count(parts.len()));
    // SAFETY: the device vouches for its function, and the handles are alive during the call.
    returned(|status| unsafe { pack(ctx, handles, count, status, device.info) })
}

/// Executes `op` on the custom device that it names or that has its inputs. If there is none, it
/// leaves the op ready for a real device.
pub(super) fn intercept(op: &mut TFE_Op, room: usize) -> Result<Option<Handles>> {
    let context = op.context.clone();
    let Some(device) = choose(op)? else {
        let target =
            op.op.requested_device().map_or(Place::host().to_string(), ToString::to_string);
        for input in op.op.inputs_mut() {
            if input.as_foreign::<CustomTensor>().is_some() {
                *input = copy(&context, input, &target)?;
            }
        }
        return Ok(None);
    };
    let execute = required(device.methods.execute, "execute")?;
    let (mut outputs, mut count) = (vec![ptr::null_mut(); room], c_count(room));
    // SAFETY: the device vouches for its function, and there is room for `count` outputs.
    with_status(|status| unsafe {
        execute(op, &raw mut count, outputs.as_mut_ptr(), status, device.info);
    })?;
    op.op.take_inputs();
    let filled = usize::try_from(count).ok().and_then(|count| outputs.get(..count));
    // SAFETY: the device gives up each handle that it returns.
    let taken = filled.and_then(|it| it.iter().map(|&output| unsafe { take(output) }).collect());
    taken.map(Some).ok_or_else(|| error!(Internal, "the custom device did not fill its outputs"))
}

fn choose(op: &TFE_Op) -> Result<Option<Arc<CustomDevice>>> {
    let devices = &op.context.custom_devices;
    if let Some(named) = op.op.requested_device().and_then(|it| devices.named(it.name())) {
        return Ok(Some(named));
    }
    let mut custom = op.op.inputs().iter().filter(|it| it.as_foreign::<CustomTensor>().is_some());
    let Some(first) = custom.next() else { return Ok(None) };
    if let Some(other) = custom.find(|other| other.device() != first.device()) {
        let (first, other) = (first.device(), other.device());
        return Err(invalid!("inputs are on custom devices {first} and {other}: choose one"));
    }
    let device = devices.holding(first)?;
    match device.as_ref().and_then(|device| device.methods.shall_pin) {
        // SAFETY: the device vouches for its function.
        Some(shall_pin) if !with_status(|status| unsafe { shall_pin(op, status) })? => Ok(None),
        _ => Ok(device),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_RegisterCustomDevice(
    ctx: Option<&TFE_Context>,
    methods: TFE_CustomDevice,
    device_name: *const c_char,
    info: *mut c_void,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        let device = Arc::new(CustomDevice { methods, info });
        // SAFETY: the caller vouches for a non-null pointer.
        let name = unsafe { text_argument(device_name, "device_name") }?;
        let (context, place) = (required(ctx, "ctx")?, Place::named(name)?);
        let is_real = context.inner.find_device(name).is_ok();
        let mut all = lock(&context.custom_devices.all);
        if is_real || all.iter().any(|(other, _)| *other == place) {
            return Err(error!(AlreadyExists, "there is already a device named {place}"));
        }
        all.push((place, device));
        context.custom_devices.exist.store(true, Ordering::Relaxed);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_IsCustomDevice(
    ctx: Option<&TFE_Context>,
    device_name: *const c_char,
) -> bool {
    // SAFETY: the caller vouches for a non-null pointer.
    let name = unsafe { c_str(device_name) };
    ctx.zip(name).is_some_and(|(ctx, name)| ctx.custom_devices.named(name).is_some())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewCustomDeviceTensorHandle(
    ctx: *mut TFE_Context,
    device_name: *const c_char,
    dtype: c_int,
    data: *mut c_void,
    methods: TFE_CustomDeviceTensorHandleMethods,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    guard(status, ptr::null_mut(), || {
        // It frees the data on failure too.
        let mut tensor = Box::new(CustomTensor { methods, data, context: Weak::new() });
        // SAFETY: the caller vouches for non-null pointers.
        let (context, name) =
            unsafe { (TFE_Context::share(ctx)?, text_argument(device_name, "device_name")?) };
        let is_registered = context.custom_devices.named(&c_string(name)).is_some();
        ensure!(is_registered, "there is no custom device '{name}'");
        tensor.context = Arc::downgrade(&context);
        let (dtype, place) = (DType::try_from(dtype)?, Place::named(name)?);
        Ok(new_tensor_handle(TensorHandle::foreign(dtype, place, tensor)))
    })
}
