//! The description of one op or function call, before it runs.

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::Arc;

use runnel_core::{
    Arg, ArgType, AttrKind, AttrValue, Attrs, DType, Result, Schema, error, invalid,
};

use super::{Cancellation, DeviceRequest, Handles, Place, TensorHandle};

/// What a name meant when an op was made from it.
pub(super) struct Signature {
    name: CString,
    pub(super) schema: Schema,
    /// It is a function, or takes some.
    pub(super) calls_functions: bool,
}

impl Signature {
    pub(super) fn new(schema: Schema, is_function: bool) -> Arc<Self> {
        let name = CString::new(&*schema.name).unwrap_or_default();
        let takes_functions = schema.attrs.iter().any(|spec| spec.kind == AttrKind::Function);
        Arc::new(Self { name, schema, calls_functions: is_function || takes_functions })
    }
}

/// Executing it uses up the inputs and keeps the rest, so it can be given new ones.
pub struct Op {
    pub(super) signature: Arc<Signature>,
    /// Those that follow from the inputs may be left out.
    pub attrs: Attrs,
    pub(super) inputs: Handles,
    /// The stretches of `inputs` that were added as lists.
    pub(super) lists: Vec<Range<usize>>,
    pub(super) request: Option<Box<DeviceRequest>>,
    /// Where it last ran.
    pub(super) placed: Option<Place>,
    pub cancellation: Option<Arc<Cancellation>>,
}

impl Op {
    #[inline]
    pub(super) fn new(signature: Arc<Signature>) -> Self {
        let (attrs, inputs, lists, request, placed, cancellation) = Default::default();
        Self { signature, attrs, inputs, lists, request, placed, cancellation }
    }

    pub fn name(&self) -> &CStr {
        &self.signature.name
    }

    pub fn schema(&self) -> &Schema {
        &self.signature.schema
    }

    #[inline]
    pub fn add_input(&mut self, input: TensorHandle) {
        self.inputs.push(input);
    }

    /// Adds all the tensors of an input that is a list.
    pub fn add_input_list(&mut self, inputs: impl IntoIterator<Item = TensorHandle>) {
        let start = self.inputs.len();
        self.inputs.extend(inputs);
        self.lists.push(start..self.inputs.len());
    }

    #[inline]
    pub fn inputs(&self) -> &[TensorHandle] {
        &self.inputs
    }

    pub fn inputs_mut(&mut self) -> &mut [TensorHandle] {
        &mut self.inputs
    }

    #[inline]
    pub fn take_inputs(&mut self) -> Handles {
        self.lists.clear();
        std::mem::take(&mut self.inputs)
    }

    /// An empty name leaves the choice to the context.
    pub fn set_device(&mut self, name: &str) -> Result<()> {
        let request = (!name.is_empty()).then(|| DeviceRequest::parse(name)).transpose()?;
        (self.request, self.placed) = (request.map(Box::new), None);
        Ok(())
    }

    /// Takes on the device and the cancellation of the call that this op is a part of.
    pub(crate) fn inherit(&mut self, call: &Self) {
        (self.request, self.cancellation) = (call.request.clone(), call.cancellation.clone());
    }

    pub fn requested_device(&self) -> Option<&DeviceRequest> {
        self.request.as_deref()
    }

    /// Where it ran, or else what was asked for, or else nothing.
    pub fn device_name(&self) -> &CStr {
        let request = self.placed.map(Place::request).or(self.requested_device());
        request.map_or(c"", DeviceRequest::name)
    }

    /// As in TensorFlow, the first value stays, whether it was set or follows from an input.
    pub fn set_attr(&mut self, name: &str, value: AttrValue) {
        let is_named = |arg: &Arg| {
            arg.count_attr.as_deref() == Some(name)
                || matches!(&arg.dtype, ArgType::Attr(it) | ArgType::ListAttr(it) if it == name)
        };
        let may_follow = !self.inputs.is_empty() && self.schema().inputs.iter().any(is_named);
        let follows = may_follow && self.inferred_attrs().value(name).is_some();
        if !follows && self.attrs.value(name).is_none() {
            self.attrs.set(name, value);
        }
    }

    /// The attributes that were set, and those that follow from the inputs so far.
    pub fn inferred_attrs(&self) -> Attrs {
        let mut attrs = self.attrs.clone();
        let dtypes: Vec<DType> = self.inputs.iter().map(TensorHandle::dtype).collect();
        let (mut position, mut lists) = (0, self.lists.iter().peekable());
        for arg in &self.schema().inputs {
            let list = lists.next_if(|list| arg.is_list() && list.start == position);
            let len = list.map(Range::len).or_else(|| arg.len(&attrs).ok());
            let Some(dtypes) = len.and_then(|len| dtypes.get(position..position + len)) else {
                break;
            };
            position += dtypes.len();
            let count = arg.count_attr.as_ref().map(|name| (name, (dtypes.len() as i64).into()));
            let dtype: Option<(_, AttrValue)> = match &arg.dtype {
                ArgType::Fixed(_) => None,
                ArgType::Attr(name) => dtypes.first().map(|&dtype| (name, dtype.into())),
                ArgType::ListAttr(name) => Some((name, dtypes.to_vec().into())),
            };
            for (name, value) in count.into_iter().chain(dtype) {
                if attrs.value(name).is_none() {
                    attrs.set(name, value);
                }
            }
        }
        attrs
    }

    /// How many tensors the input called `name` stands for.
    pub fn input_len(&self, name: &str) -> Result<usize> {
        self.arg_len(&self.schema().inputs, "input", name)
    }

    pub fn output_len(&self, name: &str) -> Result<usize> {
        self.arg_len(&self.schema().outputs, "output", name)
    }

    fn arg_len(&self, args: &[Arg], side: &str, name: &str) -> Result<usize> {
        let (schema, mut attrs) = (self.schema(), self.inferred_attrs());
        let arg = args.iter().find(|arg| arg.name == name);
        let arg = arg.ok_or_else(|| invalid!("{} has no {side} '{name}'", schema.name))?;
        for spec in &schema.attrs {
            if let (None, Some(default)) = (attrs.value(&spec.name), &spec.default) {
                attrs.set(&spec.name, default.clone());
            }
        }
        arg.len(&attrs).map_err(|cause| {
            error!(NotFound, "the length of {side} '{name}' is not known yet: {}", cause.message())
        })
    }
}
