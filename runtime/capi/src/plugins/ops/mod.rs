//! ops.h: defining a custom op.

mod shapes;
mod spec;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::Mutex;

use runnel::Result;
use runnel::internal::core::{Schema, ShapeContext};
use runnel::internal::proto::{OpDef, OpDeprecation};
use runnel::internal::registry;

pub use self::shapes::*;
use super::abi::with_status;
use crate::TF_Status;
use crate::boundary::{delete, guard, lock, new_handle, required, text_argument};
use crate::log::{self, Level};

type ShapeFunction = unsafe extern "C" fn(*mut TF_ShapeInferenceContext, *mut TF_Status);

/// What the registry does not keep of each custom op.
static CUSTOM_OPS: Mutex<BTreeMap<String, (OpDef, Option<ShapeFunction>)>> =
    Mutex::new(BTreeMap::new());

thread_local! {
    /// The ops that the library which this thread is loading has registered.
    static COLLECTED: RefCell<Option<Vec<OpDef>>> = const { RefCell::new(None) };
}

/// Runs `load`, and also returns the ops that it registers.
pub(crate) fn collecting_ops<T>(load: impl FnOnce() -> T) -> (T, Vec<OpDef>) {
    let outer = COLLECTED.replace(Some(vec![]));
    let result = load();
    (result, COLLECTED.replace(outer).unwrap_or_default())
}

/// A library's constructors and `TF_InitKernel` have no status to pass a failed registration on in.
pub(super) fn warn_if_loading(error: &runnel::Error) {
    if COLLECTED.with_borrow(Option::is_some) {
        log::write(Level::Warning, format!("a plugin's registration failed: {error}").as_bytes());
    }
}

/// The definition of any op, with all that a plugin has said of it.
pub(crate) fn registered_op_def(name: &str) -> Result<OpDef> {
    match lock(&CUSTOM_OPS).get(name) {
        Some((def, _)) => Ok(def.clone()),
        None => registry()?.schema(name)?.to_proto(),
    }
}

fn infer_shapes(cx: &mut ShapeContext) -> Result<()> {
    let function = lock(&CUSTOM_OPS).get(cx.op().name()).and_then(|(_, function)| *function);
    let Some(function) = function else { return Ok(()) };
    // SAFETY: the plugin vouched for its function, and the context outlives the call.
    with_status(|status| unsafe { function(ptr::from_mut(cx).cast(), status) })
}

pub struct TF_OpDefinitionBuilder {
    /// All but the inputs, outputs and attributes.
    def: OpDef,
    specs: spec::Specs,
    shape_function: Option<ShapeFunction>,
    /// The setters have no status, so their first error waits for the registration.
    outcome: Result<()>,
}

impl TF_OpDefinitionBuilder {
    fn register(self) -> Result<()> {
        let place = format!("op '{}'", self.def.name);
        let def = self.outcome.and_then(|()| self.specs.complete(self.def));
        let def = def.map_err(|error| error.context(place))?;
        // Held throughout, so that no thread finds the op without its shape function.
        let mut custom_ops = lock(&CUSTOM_OPS);
        registry()?.register_op(Schema::from_proto(&def)?, infer_shapes)?;
        COLLECTED.with_borrow_mut(|ops| ops.iter_mut().for_each(|ops| ops.push(def.clone())));
        custom_ops.insert(def.name.clone(), (def, self.shape_function));
        Ok(())
    }
}

/// # Safety
/// `builder` is null or live.
unsafe fn edit(
    builder: *mut TF_OpDefinitionBuilder,
    change: impl FnOnce(&mut TF_OpDefinitionBuilder) -> Result<()>,
) {
    // SAFETY: the caller vouches for a non-null pointer.
    if let Some(builder) = unsafe { builder.as_mut() } {
        let changed = change(builder);
        builder.outcome = builder.outcome.clone().and(changed);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewOpDefinitionBuilder(
    name: *const c_char,
) -> *mut TF_OpDefinitionBuilder {
    // SAFETY: the caller vouches for a non-null pointer.
    let name = unsafe { text_argument(name, "op_name") };
    new_handle(TF_OpDefinitionBuilder {
        def: OpDef { name: name.clone().unwrap_or_default().into(), ..OpDef::default() },
        specs: spec::Specs::default(),
        shape_function: None,
        outcome: name.map(drop),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RegisterOpDefinition(
    builder: *mut TF_OpDefinitionBuilder,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and gives up the builder.
    let (builder, status) =
        unsafe { ((!builder.is_null()).then(|| Box::from_raw(builder)), status.as_mut()) };
    guard(status, (), || required(builder, "builder")?.register().inspect_err(warn_if_loading));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteOpDefinitionBuilder(builder: *mut TF_OpDefinitionBuilder) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(builder) }
}

macro_rules! spec_adders {
    ($($function:ident => $list:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(
            builder: *mut TF_OpDefinitionBuilder,
            spec: *const c_char,
        ) {
            // SAFETY: the caller vouches for non-null pointers.
            unsafe {
                let spec = text_argument(spec, "spec");
                edit(builder, |builder| spec.map(|spec| builder.specs.$list.push(spec.into())));
            }
        }
    )*};
}

spec_adders! {
    TF_OpDefinitionBuilderAddAttr => attrs;
    TF_OpDefinitionBuilderAddInput => inputs;
    TF_OpDefinitionBuilderAddOutput => outputs;
}

macro_rules! flag_setters {
    ($($function:ident => $flag:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(builder: *mut TF_OpDefinitionBuilder, value: bool) {
            // SAFETY: the caller vouches for a non-null pointer.
            if let Some(builder) = unsafe { builder.as_mut() } {
                builder.def.$flag = value;
            }
        }
    )*};
}

flag_setters! {
    TF_OpDefinitionBuilderSetIsCommutative => is_commutative;
    TF_OpDefinitionBuilderSetIsAggregate => is_aggregate;
    TF_OpDefinitionBuilderSetIsStateful => is_stateful;
    TF_OpDefinitionBuilderSetAllowsUninitializedInput => allows_uninitialized_input;
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpDefinitionBuilderDeprecated(
    builder: *mut TF_OpDefinitionBuilder,
    version: c_int,
    explanation: *const c_char,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        edit(builder, |builder| {
            let explanation = text_argument(explanation, "explanation")?.into();
            builder.def.deprecation =
                OpDeprecation { version, explanation, ..Default::default() }.into();
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpDefinitionBuilderSetShapeInferenceFunction(
    builder: *mut TF_OpDefinitionBuilder,
    function: Option<ShapeFunction>,
) {
    // SAFETY: the caller vouches for a non-null pointer.
    if let Some(builder) = unsafe { builder.as_mut() } {
        builder.shape_function = function;
    }
}
