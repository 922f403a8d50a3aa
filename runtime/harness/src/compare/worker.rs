//! Running one library in a process of its own, so that a crash costs only that process.
//!
//! The worker is this program again, with the same arguments and some hidden ones in front. It
//! writes a line of JSON to a file, and after it the elements of the arrays.

use std::env;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use runnel_proto::Message;
use serde::{Deserialize, Serialize};

use super::expand::{Place, expand};
use crate::array::{Array, Kind, element_count};
use crate::client::{Library, Session};
use crate::model::Model;
use crate::request::Request;

#[derive(clap::Args)]
#[group(id = "worker")]
pub struct Args {
    #[arg(long, hide = true, requires = "worker_answer")]
    pub worker_lib: Option<PathBuf>,

    #[arg(long, hide = true)]
    pub worker_answer: Option<PathBuf>,

    #[arg(long, hide = true)]
    pub worker_every_node: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub version: String,
    pub generated_inputs: Vec<String>,
    pub tensors: Vec<Fetched>,
}

#[derive(Serialize, Deserialize)]
pub struct Fetched {
    /// An output's name; or with a place, `node:index`.
    pub name: String,
    pub place: Option<Place>,
    pub array: Array,
}

/// Asks `library` for the outputs, or for `every_node` that leads to them.
pub fn ask(library: &Path, every_node: bool) -> Result<Answer> {
    let answer = tempfile::NamedTempFile::new().context("cannot create a temporary file")?;
    let mut command = Command::new(env::current_exe()?);
    command
        .arg("--worker-lib")
        .arg(std::path::absolute(library)?)
        .arg("--worker-answer")
        .arg(answer.path());
    command.args(every_node.then_some("--worker-every-node")).args(env::args_os().skip(1));
    let output = command.stdout(Stdio::null()).output().context("cannot start a process")?;
    // An answer that is whole stands, even if the library then crashed on its way out.
    read_answer(answer.path()).unwrap_or_else(|_| {
        let log = String::from_utf8_lossy(&output.stderr);
        let last_line = log.lines().rfind(|line| !line.trim().is_empty());
        let last_words = last_line.map(|line| format!(", after printing: {line:.500}"));
        Err(anyhow!("it crashed ({}){}", output.status, last_words.unwrap_or_default()))
    })
}

/// The outer error is for a file that is not whole, and the inner one is the worker's own.
fn read_answer(path: &Path) -> Result<Result<Answer>> {
    let (mut file, mut line) = (BufReader::new(File::open(path)?), String::new());
    file.read_line(&mut line)?;
    let mut answer: Result<Answer, String> = serde_json::from_str(&line)?;
    for Fetched { array, .. } in answer.iter_mut().flat_map(|answer| &mut answer.tensors) {
        array.bytes = vec![0; element_count(&array.shape)? * array.dtype.size()];
        file.read_exact(&mut array.bytes)?;
    }
    Ok(answer.map_err(|message| anyhow!(message)))
}

/// What the worker's process does.
pub fn serve(args: &super::Args, library: &Path, every_node: bool, path: &Path) -> io::Result<()> {
    let answer = compute(args, library, every_node).map_err(|error| format!("{error:#}"));
    let mut file = BufWriter::new(File::create(path)?);
    serde_json::to_writer(&mut file, &answer)?;
    file.write_all(b"\n")?;
    answer.iter().flat_map(|it| &it.tensors).try_for_each(|it| file.write_all(&it.array.bytes))?;
    file.flush()
}

fn compute(args: &super::Args, library: &Path, every_node: bool) -> Result<Answer> {
    let library = Library::open(Some(library))?;
    let model = Model::read(&args.request.model)?;
    let session = Session::load(&library, &model, args.request.threads)?;
    let request = Request::new(&args.request, &model, &session, Some(&args.generate))?;

    let (mut fetches, mut labels) = (Vec::new(), Vec::new());
    if every_node {
        let expansion = expand(&model, &request, &library.op_defs()?)?;
        session.import(&expansion.copy.encode_to_vec(), &Vec::from_iter(expansion.borrowed))?;
        for (node, place) in expansion.probes {
            let types = session.output_types(&node)?.into_iter().enumerate();
            for (index, _) in types.filter(|(_, dtype)| dtype.kind() != Kind::Opaque) {
                if let Some(tensor) = expansion.used.get(&format!("{node}:{index}")) {
                    fetches.push(tensor.clone());
                    labels.push((format!("{}:{index}", place.node), Some(place.clone())));
                }
            }
        }
    } else {
        (fetches, labels) =
            request.fetches.iter().map(|it| (it.tensor.clone(), (it.name.clone(), None))).unzip();
    }
    let arrays = session.prepare(&request.feeds, &fetches)?.run()?;
    let tensors =
        labels.into_iter().zip(arrays).map(|((name, place), array)| Fetched { name, place, array });
    Ok(Answer {
        version: library.version(),
        generated_inputs: request.generated,
        tensors: tensors.collect(),
    })
}
