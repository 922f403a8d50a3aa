//! Runs kernels directly, one op at a time.

use std::sync::Arc;

use runnel_core::{
    AttrValue, Attrs, BoundOp, CPU, DType, Environment, KernelContext, KernelSetup,
    LocalFileSystem, Registry, Resources, Result, Tensor,
};
use runnel_ops::{CpuDevice, FAMILIES};

pub(crate) type AttrList<'a> = &'a [(&'a str, AttrValue)];

pub(crate) struct Eager {
    registry: Registry,
    device: CpuDevice,
    environment: Environment,
}

impl Eager {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::default();
        FAMILIES.iter().for_each(|ops| registry.add_ops(ops).unwrap());
        let environment =
            Environment { resources: Resources::default(), files: Arc::new(LocalFileSystem) };
        Self { registry, device: CpuDevice::new(2), environment }
    }

    pub(crate) fn bind(&self, op: &str, inputs: &[DType], mut attrs: Attrs) -> Result<BoundOp> {
        self.registry.schema(op)?.infer_attrs(inputs, &mut attrs)?;
        self.registry.bind(op, attrs)
    }

    pub(crate) fn run(&self, op: &str, inputs: &[Tensor], attrs: AttrList) -> Result<Vec<Tensor>> {
        let dtypes: Vec<_> = inputs.iter().map(Tensor::dtype).collect();
        let op = &self.bind(op, &dtypes, attrs.iter().cloned().collect())?;
        let setup = KernelSetup {
            node_name: "n",
            op,
            device: &self.device,
            environment: &self.environment,
        };
        let kernel = (self.registry.kernel(op, CPU).unwrap().build)(&setup)?;
        let mut outputs = vec![None; op.output_types().len()];
        kernel.run(&mut KernelContext::new(setup, &mut inputs.to_vec(), &mut outputs))?;
        Ok(outputs.into_iter().map(Option::unwrap).collect())
    }
}

/// The attributes of a window that moves `stride` along both axes of NHWC images.
pub(crate) fn sliding(stride: i64, padding: &str) -> Vec<(&'static str, AttrValue)> {
    vec![("strides", vec![1, stride, stride, 1].into()), ("padding", padding.into())]
}
