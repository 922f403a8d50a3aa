//! Kernels: the code that computes one node on one device.

use std::sync::Arc;

use runnel_proto::ConfigProto;

use crate::{
    Attrs, BoundOp, DType, Device, FileSystem, FromAttr, Graph, KernelFn, Node, Resources, Result,
    Tensor,
};

/// Computes a node's outputs. Several threads may run one kernel at once.
///
/// The inputs have the number and dtypes that the schema promises; their shapes and values are
/// the kernel's to check. A stateful op's kernel lives as long as its session.
pub trait Kernel: Send + Sync {
    fn run(&self, cx: &mut KernelContext) -> Result<()>;

    /// Shows the kernel each graph that it is planned for. An eager op's kernel sees none.
    fn introduce(&self, _graph: &Graph, _node: &Node, _config: &ConfigProto) -> Result<()> {
        Ok(())
    }
}

impl Kernel for KernelFn {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        self(cx)
    }
}

/// What all the kernels of a session share.
pub struct Environment {
    pub resources: Resources,
    pub files: Arc<dyn FileSystem>,
}

/// What a kernel is built from.
#[derive(Clone, Copy)]
pub struct KernelSetup<'a> {
    pub node_name: &'a str,
    pub op: &'a BoundOp,
    pub device: &'a dyn Device,
    pub environment: &'a Environment,
}

impl<'a> KernelSetup<'a> {
    pub fn attrs(&self) -> &'a Attrs {
        self.op.attrs()
    }

    pub fn attr<T: FromAttr<'a>>(&self, name: &str) -> Result<T> {
        self.op.attrs().get(name)
    }
}

/// One run of a kernel.
pub struct KernelContext<'a> {
    setup: KernelSetup<'a>,
    inputs: &'a mut [Tensor],
    outputs: &'a mut [Option<Tensor>],
}

impl<'a> KernelContext<'a> {
    pub fn new(
        setup: KernelSetup<'a>,
        inputs: &'a mut [Tensor],
        outputs: &'a mut [Option<Tensor>],
    ) -> Self {
        Self { setup, inputs, outputs }
    }

    pub fn setup(&self) -> KernelSetup<'a> {
        self.setup
    }

    pub fn op(&self) -> &'a BoundOp {
        self.setup.op
    }

    pub fn attrs(&self) -> &'a Attrs {
        self.setup.attrs()
    }

    pub fn attr<T: FromAttr<'a>>(&self, name: &str) -> Result<T> {
        self.setup.attr(name)
    }

    pub fn device(&self) -> &'a dyn Device {
        self.setup.device
    }

    pub fn environment(&self) -> &'a Environment {
        self.setup.environment
    }

    #[inline]
    pub fn input(&self, index: usize) -> &Tensor {
        &self.inputs[index]
    }

    #[inline]
    pub fn inputs(&self) -> &[Tensor] {
        self.inputs
    }

    pub fn inputs_mut(&mut self) -> &mut [Tensor] {
        self.inputs
    }

    /// Takes an input away, leaving an empty tensor. If this was its last use, the result
    /// [is unique](Tensor::is_unique), and writing to it costs no allocation.
    pub fn take_input(&mut self, index: usize) -> Tensor {
        std::mem::take(&mut self.inputs[index])
    }

    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// The dtype that the schema gives an output.
    pub fn output_dtype(&self, index: usize) -> DType {
        self.op().output_types()[index].dtype
    }

    pub fn take_output(&mut self, index: usize) -> Option<Tensor> {
        self.outputs[index].take()
    }

    /// Returns `Ok` so that it can end a kernel.
    pub fn set_output(&mut self, index: usize, value: Tensor) -> Result<()> {
        self.outputs[index] = Some(value);
        Ok(())
    }
}
