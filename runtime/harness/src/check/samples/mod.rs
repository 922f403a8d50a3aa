//! Small graphs with their inputs, to try optimizers and kernels on.

mod graphs;

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
pub use graphs::built_in;
use runnel_proto::attr_value::{ListValue, Value};
use runnel_proto::{
    AttrValue, ConfigProto, GraphDef, Message, NodeDef, TensorProto, TensorShapeProto,
    tensor_shape_proto,
};

use crate::array::{Array, DType, Element, Kind};
use crate::client::{Library, Session};
use crate::model::Origin;

/// Recent enough that no op has its legacy meaning.
const GRAPH_VERSION: i32 = 1000;

#[derive(Clone)]
pub struct Sample {
    pub graph: GraphDef,
    pub feeds: Vec<(String, Array)>,
    pub fetches: Vec<String>,
}

impl Sample {
    pub fn new(nodes: Vec<NodeDef>, feeds: Vec<(String, Array)>, fetches: Vec<String>) -> Self {
        let mut graph = GraphDef { node: nodes, ..GraphDef::default() };
        graph.versions.get_or_insert_default().producer = GRAPH_VERSION;
        Self { graph, feeds, fetches }
    }

    pub fn origin(&self) -> Origin {
        Origin::GraphDef(self.graph.encode_to_vec().into())
    }

    pub fn run(&self, library: &Library, config: &ConfigProto) -> Result<Vec<Array>> {
        let session = Session::open(library, &self.origin(), Some(config))?;
        session.prepare(&self.feeds, &self.fetches)?.run()
    }
}

/// Values of both signs, none of them near zero, and the same for the same `salt`.
pub fn made_up(dtype: DType, shape: &[usize], salt: &str) -> Array {
    let mut array = Array::unfilled(dtype, shape.into());
    for index in 0..shape.iter().product() {
        let bits = BuildHasherDefault::<DefaultHasher>::new().hash_one((salt, index as u64));
        let (size, sign) = (bits >> 1 & 0xff, if bits & 1 == 1 { -1 } else { 1 });
        let element = match dtype.kind() {
            Kind::Float | Kind::Complex => {
                Element::Float(f64::from(sign) * (0.25 + size as f64 / 128.0))
            }
            Kind::Signed => Element::Int(i128::from(sign) * i128::from(1 + size % 9)),
            Kind::Unsigned => Element::Int(i128::from(1 + size % 9)),
            Kind::Bool => Element::Bool(sign > 0),
            Kind::String | Kind::Opaque => Element::String(&b"runnel"[..size as usize % 7]),
        };
        // Only an opaque type refuses, and nothing can feed that.
        _ = array.push(element);
    }
    array
}

pub fn node(name: &str, op: &str, inputs: &[&str], attrs: &[(&str, Value)]) -> NodeDef {
    let attr = |(name, value): &(&str, Value)| {
        (name.to_string(), AttrValue { value: Some(value.clone()), ..AttrValue::default() })
    };
    NodeDef {
        name: name.into(),
        op: op.into(),
        input: inputs.iter().map(|input| input.to_string()).collect(),
        attr: attrs.iter().map(attr).collect(),
        ..NodeDef::default()
    }
}

pub fn placeholder(name: &str, like: &Array) -> NodeDef {
    let sizes = Vec::from_iter(like.shape.iter().map(|&size| size as i64));
    node(
        name,
        "Placeholder",
        &[],
        &[("dtype", Value::Type(like.dtype.0)), ("shape", shape(&sizes))],
    )
}

/// -1 stands for any size.
fn shape(sizes: &[i64]) -> Value {
    Value::Shape(Box::new(shape_proto(sizes.iter().copied())))
}

fn shape_proto(sizes: impl Iterator<Item = i64>) -> TensorShapeProto {
    let dim = sizes.map(|size| tensor_shape_proto::Dim { size, ..Default::default() }).collect();
    TensorShapeProto { dim, ..TensorShapeProto::default() }
}

pub fn list(values: ListValue) -> Value {
    Value::List(Box::new(values))
}

/// Builds a sample. Each method adds a node, and returns its name.
struct Builder {
    /// The type of inputs and constants, and each op's `T`.
    dtype: DType,
    sample: RefCell<Sample>,
}

impl Builder {
    fn new(dtype: DType) -> Self {
        Self { dtype, sample: Sample::new(Vec::new(), Vec::new(), Vec::new()).into() }
    }

    fn next_name(&self, op: &str) -> String {
        format!("{}_{}", op.to_lowercase(), self.sample.borrow().graph.node.len())
    }

    /// For an op that has no `T`.
    fn untyped(&self, op: &str, inputs: &[&str], attrs: &[(&str, Value)]) -> String {
        let name = self.next_name(op);
        self.sample.borrow_mut().graph.node.push(node(&name, op, inputs, attrs));
        name
    }

    fn with(&self, op: &str, inputs: &[&str], attrs: &[(&str, Value)]) -> String {
        self.untyped(op, inputs, &[&[("T", Value::Type(self.dtype.0))], attrs].concat())
    }

    fn op(&self, op: &str, inputs: &[&str]) -> String {
        self.with(op, inputs, &[])
    }

    /// An axis of any size, -1, is fed with three elements.
    fn input(&self, sizes: &[i64]) -> String {
        let attrs = [("dtype", Value::Type(self.dtype.0)), ("shape", shape(sizes))];
        let name = self.untyped("Placeholder", &[], &attrs);
        let fed = Vec::from_iter(sizes.iter().map(|&size| size.try_into().unwrap_or(3)));
        self.sample.borrow_mut().feeds.push((name.clone(), made_up(self.dtype, &fed, &name)));
        name
    }

    fn constant(&self, Array { dtype, shape, bytes, .. }: Array) -> String {
        let mut tensor =
            TensorProto { dtype: dtype.0, tensor_content: bytes.into(), ..Default::default() };
        *tensor.tensor_shape.get_or_insert_default() =
            shape_proto(shape.iter().map(|&it| it as i64));
        let attrs = [("dtype", Value::Type(dtype.0)), ("value", Value::Tensor(Box::new(tensor)))];
        self.untyped("Const", &[], &attrs)
    }

    fn weights(&self, shape: &[usize]) -> String {
        self.constant(made_up(self.dtype, shape, &self.next_name("weights")))
    }

    fn floats(&self, shape: &[usize], value: f32) -> String {
        let bytes = value.to_le_bytes().repeat(shape.iter().product());
        self.constant(Array { bytes, ..Array::unfilled(DType::FLOAT32, shape.into()) })
    }

    fn ints(&self, shape: &[usize], values: &[i32]) -> String {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.constant(Array { bytes, ..Array::unfilled(DType::INT32, shape.into()) })
    }

    /// Fetches the `inner` nodes themselves, and each result through an `Identity`, since a
    /// careful optimizer leaves fetched nodes alone.
    fn finish(self, results: &[&str], inner: &[&str]) -> Sample {
        let mut fetches = Vec::from_iter(results.iter().map(|it| self.op("Identity", &[it])));
        fetches.extend(inner.iter().map(|name| name.to_string()));
        Sample { fetches, ..self.sample.into_inner() }
    }
}
