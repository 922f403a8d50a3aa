//! Computing each common subexpression once.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use runnel_core::{AttrValue, Facts, NodeSpec, Result, TensorAttr};

use crate::passes::Rewriter;

pub(super) fn merge_duplicates(rewriter: &mut Rewriter) -> Result<()> {
    let mut firsts = HashMap::new();
    rewriter.walk(|rewriter, id| {
        let node = rewriter.node(id);
        let output_count = node.op.output_types().len();
        let Some(key) = rewriter.is_pure(id).then(|| Key::of(node)).flatten() else {
            return Ok(());
        };
        let first = *firsts.entry(key).or_insert(id);
        if first != id {
            (0..output_count).for_each(|at| rewriter.redirect(id.output(at), first.output(at)));
            if output_count == 1 && rewriter.is_live(id) {
                rewriter.forward(id, first.output(0))?;
            }
        }
        Ok(())
    })
}

/// All that decides a node's outputs. As a hasher it keeps every byte, so keys never collide.
#[derive(Default, PartialEq, Eq, Hash)]
struct Key(Vec<u8>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl Key {
    /// `None` for weights, which are not worth reading, and for rare kinds of attribute.
    fn of(node: &NodeSpec) -> Option<Self> {
        let mut key = Self::default();
        (node.op.name(), &node.inputs, &node.controls, &node.device).hash(&mut key);
        // The other names that start with an underscore are notes on the node.
        let matters = |name: &str| !name.starts_with('_') || name == "_kernel";
        for (name, value) in node.op.attrs().iter().filter(|(name, _)| matters(name)) {
            (name, std::mem::discriminant(value)).hash(&mut key);
            key.add(value)?;
        }
        Some(key)
    }

    fn add(&mut self, value: &AttrValue) -> Option<()> {
        match value {
            AttrValue::String(bytes) => bytes.hash(self),
            AttrValue::Int(int) => int.hash(self),
            AttrValue::Float(float) => float.to_bits().hash(self),
            AttrValue::Bool(flag) => flag.hash(self),
            AttrValue::Type(dtype) => dtype.hash(self),
            AttrValue::Shape(shape) => shape.dims().hash(self),
            AttrValue::Ints(ints) => ints.hash(self),
            AttrValue::Types(dtypes) => dtypes.hash(self),
            AttrValue::Tensor(tensor) => (tensor.dtype(), tensor.shape(), bits(tensor)?).hash(self),
            AttrValue::EmptyList => {}
            _ => return None,
        }
        Some(())
    }
}

fn bits(tensor: &TensorAttr) -> Option<&[u8]> {
    let is_small = tensor.shape().element_count() <= Facts::MAX_VALUE_LEN;
    is_small.then(|| tensor.tensor().ok()?.as_bytes().ok())?
}
