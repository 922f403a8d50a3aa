//! A SavedModel's named functions, and calling them.

use std::collections::BTreeMap;
use std::fmt;

use runnel_core::{PartialShape, ensure, error, invalid};
use runnel_proto::model_file::INTERNAL_SIGNATURE_PREFIX;
use runnel_proto::{Bytes, MetaGraphDef, SignatureDef, TensorInfo};

use crate::{DType, Result, Session, Tensor};

/// A function that a [`SavedModel`](crate::SavedModel) offers.
#[derive(Clone, Debug)]
pub struct Signature {
    name: String,
    inputs: Vec<TensorSpec>,
    outputs: Vec<TensorSpec>,
}

impl Signature {
    pub(crate) fn list(definitions: BTreeMap<String, SignatureDef>) -> Vec<Self> {
        let specs = |infos: BTreeMap<_, _>| infos.into_iter().map(TensorSpec::new).collect();
        definitions
            .into_iter()
            .filter(|(name, _)| !name.starts_with(INTERNAL_SIGNATURE_PREFIX))
            .map(|(name, def)| Self {
                name,
                inputs: specs(def.inputs),
                outputs: specs(def.outputs),
            })
            .collect()
    }

    /// The name to call it by, such as `serving_default`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it takes, sorted by name.
    pub fn inputs(&self) -> &[TensorSpec] {
        &self.inputs
    }

    /// What it gives, sorted by name.
    pub fn outputs(&self) -> &[TensorSpec] {
        &self.outputs
    }

    pub(crate) fn call(&self, session: &Session, inputs: &[(&str, &Tensor)]) -> Result<Outputs> {
        if let Some(spec) = self.inputs.iter().chain(&self.outputs).find(|it| it.tensor.is_empty())
        {
            return Err(error!(
                Unimplemented,
                "'{}' of signature '{}' is sparse or ragged; use its parts through the session",
                spec.name,
                self.name
            ));
        }
        let feeds = self.feeds(session, inputs).map_err(|error| {
            invalid!(
                "{}; signature '{}' takes {}",
                error.message(),
                self.name,
                listed(&self.inputs)
            )
        })?;
        let fetches = Vec::from_iter(self.outputs.iter().map(TensorSpec::tensor_name));
        let names = self.outputs.iter().map(|spec| spec.name.clone());
        Ok(Outputs(names.zip(session.run(&feeds, &fetches)?).collect()))
    }

    fn feeds<'a>(
        &'a self,
        session: &Session,
        inputs: &[(&str, &'a Tensor)],
    ) -> Result<Vec<(&'a str, &'a Tensor)>> {
        for (name, _) in inputs {
            ensure!(
                self.inputs.iter().any(|spec| spec.name == *name),
                "there is no input '{name}'"
            );
        }
        // In the signature's order, so that every order of the caller's shares one plan.
        let mut feeds = Vec::new();
        for spec in &self.inputs {
            let name = &spec.name;
            let mut given = inputs.iter().filter(|(given, _)| given == name);
            match (given.next(), given.next()) {
                (Some((_, value)), None) => {
                    spec.check(value)?;
                    feeds.push((spec.tensor_name(), *value));
                }
                (None, _) => ensure!(spec.has_default(session)?, "input '{name}' is missing"),
                _ => return Err(invalid!("input '{name}' is given twice")),
            }
        }
        Ok(feeds)
    }
}

/// The signatures of a serialized `MetaGraphDef`.
pub fn from_meta_graph(bytes: &[u8]) -> Result<Vec<Signature>> {
    let meta_graph: MetaGraphDef = runnel_proto::decode(Bytes::copy_from_slice(bytes))
        .map_err(|cause| invalid!("this is not a valid MetaGraphDef: {cause}"))?;
    Ok(Signature::list(meta_graph.signature_def))
}

/// The index of the signature called `name`, or an error that names the others.
pub fn position(signatures: &[Signature], name: &str) -> Result<usize> {
    signatures.iter().position(|signature| signature.name == name).ok_or_else(|| {
        let known = listed(signatures.iter().map(Signature::name));
        error!(NotFound, "there is no signature '{name}'; the model has {known}")
    })
}

fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// An input or an output of a [`Signature`]. It is displayed like `x: float[?,12]`.
#[derive(Clone, Debug)]
pub struct TensorSpec {
    name: String,
    tensor: String,
    dtype: Option<DType>,
    shape: PartialShape,
}

impl TensorSpec {
    fn new((name, info): (String, TensorInfo)) -> Self {
        let shape = info.tensor_shape.as_option().and_then(|it| PartialShape::from_proto(it).ok());
        // TensorFlow 1 numbers a reference to a variable as its dtype plus 100.
        let dtype = DType::from_number(info.dtype % 100);
        Self { name, tensor: info.name, dtype, shape: shape.unwrap_or(PartialShape::UNKNOWN) }
    }

    /// The name within the signature, such as `image`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name within the graph, for [`Session::run`]. It is empty for a sparse or ragged tensor.
    pub fn tensor_name(&self) -> &str {
        &self.tensor
    }

    /// The type of the elements, if the model gives one.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The size of each axis, with `None` for any size; or `None` for any rank.
    pub fn shape(&self) -> Option<&[Option<usize>]> {
        self.shape.dims()
    }

    fn check(&self, value: &Tensor) -> Result<()> {
        let (name, dtype, shape) = (&self.name, value.dtype(), value.0.shape());
        let fits = self.dtype.is_none_or(|wanted| wanted == dtype) && self.shape.admits(shape);
        ensure!(fits, "input '{name}' cannot be {dtype}{shape}");
        Ok(())
    }

    fn has_default(&self, session: &Session) -> Result<bool> {
        let graph = session.graph().read();
        Ok(graph[graph.find_port(&self.tensor)?.node].op.name() == "PlaceholderWithDefault")
    }
}

impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.dtype.map_or("unknown", DType::name))?;
        self.shape.rank().map_or(Ok(()), |_| self.shape.fmt(f))
    }
}

/// What a call of a [`Signature`] gave.
#[derive(Clone, Debug)]
pub struct Outputs(Vec<(String, Tensor)>);

impl Outputs {
    /// The output called `name`. If there is none, the error names those that there are.
    pub fn get(&self, name: &str) -> Result<&Tensor> {
        self.iter().find_map(|(known, value)| (known == name).then_some(value)).ok_or_else(|| {
            let known = listed(self.iter().map(|(name, _)| name));
            error!(NotFound, "there is no output '{name}'; the signature gives {known}")
        })
    }

    /// Each output with its name, sorted by name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}
