//! Reading the recorded cases.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runnel::DType;
use serde::Deserialize;

use crate::tensor::Tensor;

/// An offset and a size in the `.bin` file.
type Span = [usize; 2];

#[derive(Clone, Deserialize)]
pub struct Case {
    pub name: String,
    pub suite: String,

    graph: Option<Span>,
    graph_file: Option<PathBuf>,
    pub saved_model: Option<PathBuf>,
    #[serde(default)]
    pub tags: Vec<String>,
    pub load_code: Option<String>,
    pub steps: Vec<Step>,
    /// The same graph, as ops to execute in order.
    pub nodes: Option<Vec<Node>>,
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    blob: Arc<[u8]>,
}

#[derive(Clone, Deserialize)]
pub struct Step {
    pub feeds: BTreeMap<String, Entry>,
    /// A step that must fail has no values to expect.
    pub fetches: BTreeMap<String, Option<Entry>>,
    #[serde(default)]
    pub targets: Vec<String>,
    pub signature: Option<String>,
    pub code: Option<String>,
    pub eager_code: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Node {
    pub name: String,
    pub op: String,
    pub inputs: Vec<Input>,
    /// Each is its kind, such as `list(int)`, and its value.
    pub attrs: BTreeMap<String, (String, serde_json::Value)>,
    pub outputs: usize,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Input {
    One(String),
    List(Vec<String>),
}

#[derive(Clone, Deserialize)]
pub struct Entry {
    dtype: String,
    shape: Vec<i64>,
    pub at: Span,
    /// Relative, then absolute.
    #[serde(default)]
    pub tol: [f64; 2],
}

impl Case {
    pub fn graph_def(&self) -> Vec<u8> {
        match &self.graph_file {
            Some(file) => read(&self.folder.join(file)),
            None => self.bytes(self.graph.expect("the case has a graph")),
        }
    }

    pub fn tensor(&self, entry: &Entry) -> Tensor {
        // The cases use NumPy's names.
        let dtype = match entry.dtype.as_str() {
            "float16" => DType::F16,
            "float32" => DType::F32,
            "float64" => DType::F64,
            name => DType::from_name(name).unwrap_or_else(|| panic!("{name} is not a dtype")),
        };
        Tensor { dtype, shape: entry.shape.clone(), data: self.bytes(entry.at) }
    }

    fn bytes(&self, [offset, size]: Span) -> Vec<u8> {
        self.blob[offset..][..size].to_vec()
    }
}

/// The cases of every `.jsonl` file under `folder`.
pub fn load(folder: &Path) -> Vec<Case> {
    let entries = fs::read_dir(folder).unwrap_or_else(|why| panic!("{}: {why}", folder.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("a folder entry").path()).collect();
    paths.sort();
    let mut cases = Vec::new();
    for path in paths {
        if path.is_dir() {
            cases.extend(load(&path));
        } else if path.extension().is_some_and(|extension| extension == "jsonl") {
            let blob: Arc<[u8]> = read(&path.with_extension("bin")).into();
            for case in serde_json::Deserializer::from_slice(&read(&path)).into_iter() {
                let case: Case = case.unwrap_or_else(|why| panic!("{}: {why}", path.display()));
                cases.push(Case { folder: folder.into(), blob: blob.clone(), ..case });
            }
        }
    }
    cases
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|why| panic!("{}: {why}", path.display()))
}
