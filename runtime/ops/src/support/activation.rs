//! The activations that end fused ops.

use runnel_core::{Attrs, Result, invalid};
use runnel_cpu::{Activation, Function};

/// Reads the attributes `activation` and `alpha`.
pub fn activation(attrs: &Attrs) -> Result<Activation> {
    Ok(match attrs.get("activation")? {
        "Identity" => Activation::Identity,
        "Relu" => Activation::Relu,
        "Relu6" => Activation::Relu6,
        "LeakyRelu" => Activation::LeakyRelu(attrs.get("alpha")?),
        "Swish" => Activation::Swish,
        "HardSigmoid" => Activation::HardSigmoid,
        "HardSwish" => Activation::HardSwish,
        "Sigmoid" => Activation::Function(Function::Sigmoid),
        "Tanh" => Activation::Function(Function::Tanh),
        "Elu" => Activation::Function(Function::Elu),
        "Gelu" => Activation::Function(Function::Gelu),
        "GeluTanh" => Activation::Function(Function::GeluTanh),
        other => return Err(invalid!("there is no activation named {other:?}")),
    })
}
