//! kernels.h: registering a plugin's kernels. The modules hold what those kernels may call.

mod construction;
mod context;
mod facts;
mod kernel;
mod key_values;
mod rendezvous;
mod resources;
mod tensors;
mod variable_access;
mod variables;
mod variants;

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use runnel::internal::core::{AttrValue, Attrs, KernelDef, ensure, invalid};
use runnel::internal::{proto, registry};
use runnel::{DType, Result};

pub use self::construction::*;
pub use self::context::*;
pub use self::facts::*;
pub use self::kernel::*;
pub use self::key_values::*;
pub use self::rendezvous::*;
pub use self::resources::*;
pub use self::tensors::*;
pub use self::variables::*;
pub use self::variants::*;
use crate::TF_Status;
use crate::boundary::{c_str, delete, guard, new_handle, required, text_argument};
use crate::messages::decode;

type Create = unsafe extern "C" fn(*mut TF_OpKernelConstruction) -> *mut c_void;
type ComputeNow = unsafe extern "C" fn(*mut c_void, *mut TF_OpKernelContext);
type ComputeLater =
    unsafe extern "C" fn(*mut c_void, *mut TF_OpKernelContext, *mut TF_AsyncOpKernelDoneCallback);
type Delete = unsafe extern "C" fn(*mut c_void);

#[derive(Clone, Copy)]
struct Functions {
    create: Option<Create>,
    compute: Compute,
    delete: Option<Delete>,
}

#[derive(Clone, Copy)]
enum Compute {
    Now(ComputeNow),
    Later(ComputeLater),
}

/// Most setters have no status, so their first error waits here for the registration.
pub struct TF_KernelBuilder(Result<Draft>);

struct Draft {
    def: proto::KernelDef,
    functions: Functions,
}

impl Draft {
    fn register(self) -> Result<()> {
        let Self { def, functions } = self;
        let is_named = !def.op.is_empty() && !def.device_type.is_empty();
        ensure!(is_named, "a kernel needs the names of an op and of a type of device");
        let mut constraints = vec![];
        for constraint in &def.constraint {
            let (name, allowed) = (&constraint.name, &constraint.allowed_values);
            let AttrValue::Types(types) = AttrValue::from_proto(allowed, &Attrs::default())? else {
                return Err(invalid!("the constraint on '{name}' must be a list of types"));
            };
            constraints.extend(types.into_iter().map(|dtype| (name.clone(), dtype)));
        }
        let host_memory = def.host_memory_arg.clone();
        let kernel = KernelDef {
            constraints,
            host_memory: def.host_memory_arg,
            priority: def.priority,
            label: def.label,
            is_foreign: true,
            ..KernelDef::new(&def.device_type, move |setup| {
                Ok(Box::new(PluginKernel::new(functions, &host_memory, setup)?))
            })
        };
        registry()?.register_kernel(&def.op, kernel);
        Ok(())
    }
}

/// # Safety
/// Each name is null or a string.
unsafe fn new_builder(
    [op, device_type]: [*const c_char; 2],
    create: Option<Create>,
    compute: Option<Compute>,
    delete: Option<Delete>,
) -> *mut TF_KernelBuilder {
    // SAFETY: the caller vouches for non-null pointers.
    let (op, device_type) =
        unsafe { (text_argument(op, "op_name"), text_argument(device_type, "device_name")) };
    let draft = || {
        let (op, device_type) = (op?.into(), device_type?.into());
        let functions = Functions { create, compute: required(compute, "compute_func")?, delete };
        Ok(Draft { def: proto::KernelDef { op, device_type, ..Default::default() }, functions })
    };
    guard(None, ptr::null_mut(), || Ok(new_handle(TF_KernelBuilder(draft()))))
}

/// # Safety
/// `builder` is null or live.
unsafe fn edit(
    builder: *mut TF_KernelBuilder,
    change: impl FnOnce(&mut proto::KernelDef) -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller vouches for a non-null pointer.
    let builder = required(unsafe { builder.as_mut() }, "kernel_builder")?;
    let Ok(draft) = &mut builder.0 else { return Ok(()) };
    change(&mut draft.def).inspect_err(|error| builder.0 = Err(error.clone()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewKernelBuilder(
    op: *const c_char,
    device_type: *const c_char,
    create: Option<Create>,
    compute: Option<ComputeNow>,
    delete: Option<Delete>,
) -> *mut TF_KernelBuilder {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { new_builder([op, device_type], create, compute.map(Compute::Now), delete) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewAsyncKernelBuilder(
    op: *const c_char,
    device_type: *const c_char,
    create: Option<Create>,
    compute: Option<ComputeLater>,
    delete: Option<Delete>,
) -> *mut TF_KernelBuilder {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { new_builder([op, device_type], create, compute.map(Compute::Later), delete) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteKernelBuilder(builder: *mut TF_KernelBuilder) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(builder) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_KernelBuilder_TypeConstraint(
    builder: *mut TF_KernelBuilder,
    name: *const c_char,
    dtype: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (name, status) = unsafe { (text_argument(name, "attr_name"), status.as_mut()) };
    let constrain = |def: &mut proto::KernelDef| {
        def.constraint.push(type_constraint(name?, vec![DType::try_from(dtype)?])?);
        Ok(())
    };
    // SAFETY: as above.
    guard(status, (), || unsafe { edit(builder, constrain) });
}

pub(crate) fn type_constraint(
    name: &str,
    types: Vec<DType>,
) -> Result<proto::kernel_def::AttrConstraint> {
    let allowed_values = AttrValue::Types(types).to_proto()?.into();
    Ok(proto::kernel_def::AttrConstraint {
        name: name.into(),
        allowed_values,
        ..Default::default()
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_KernelBuilder_HostMemory(
    builder: *mut TF_KernelBuilder,
    name: *const c_char,
) {
    // SAFETY: the caller vouches for non-null pointers.
    guard(None, (), || unsafe {
        let name = text_argument(name, "arg_name");
        edit(builder, |def| name.map(|name| def.host_memory_arg.push(name.into())))
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_KernelBuilder_Priority(builder: *mut TF_KernelBuilder, priority: i32) {
    // SAFETY: the caller vouches for a non-null pointer.
    if let Some(TF_KernelBuilder(Ok(draft))) = unsafe { builder.as_mut() } {
        draft.def.priority = priority;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_KernelBuilder_Label(
    builder: *mut TF_KernelBuilder,
    label: *const c_char,
) {
    // SAFETY: the caller vouches for non-null pointers.
    guard(None, (), || unsafe {
        edit(builder, |def| text_argument(label, "label").map(|label| def.label = label.into()))
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RegisterKernelBuilder(
    name: *const c_char,
    builder: *mut TF_KernelBuilder,
    status: *mut TF_Status,
) {
    // SAFETY: the contract is the same.
    unsafe { TF_RegisterKernelBuilderWithKernelDef(ptr::null(), name, builder, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RegisterKernelBuilderWithKernelDef(
    serialized: *const c_char,
    name: *const c_char,
    builder: *mut TF_KernelBuilder,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and gives up the builder.
    let (serialized, name, builder, status) = unsafe {
        let builder = (!builder.is_null()).then(|| Box::from_raw(builder));
        (c_str(serialized), c_str(name).unwrap_or_default(), builder, status.as_mut())
    };
    let register = || {
        let mut draft = required(builder, "builder")?.0?;
        if let Some(serialized) = serialized {
            draft.def = decode(serialized.to_bytes(), "serialized_kernel_def")?;
        }
        draft.register()
    };
    guard(status, (), || {
        register()
            .map_err(|error| error.context(format_args!("kernel {name:?}")))
            .inspect_err(super::ops::warn_if_loading)
    });
}
