//! `runnel run`: one call of a model.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};
use serde::Serialize;
use serde_json::Value;

use crate::array::{Array, json, npy, npz};
use crate::client::{Library, Session};
use crate::model::Model;
use crate::output::{printable, write_whole};
use crate::request::{self, Request};

#[derive(clap::Args)]
#[group(id = "run")]
pub struct Args {
    #[command(flatten)]
    request: request::Args,

    /// Write the outputs to a .npy, .npz or .json file [default: print them]
    #[arg(short, long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(destination))]
    output: Option<(PathBuf, Format)>,
}

#[derive(Clone, Copy)]
enum Format {
    Npy,
    Npz,
    Json,
}

fn destination(path: PathBuf) -> Result<(PathBuf, Format)> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("npy") => Ok((path, Format::Npy)),
        Some("npz") => Ok((path, Format::Npz)),
        Some("json") => Ok((path, Format::Json)),
        _ => bail!("the name must end with .npy, .npz or .json"),
    }
}

#[derive(Serialize)]
pub struct Report {
    outputs: BTreeMap<String, Output>,
}

#[derive(Serialize)]
struct Output {
    dtype: &'static str,
    shape: Vec<usize>,
    /// Unless they went to a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Value>,
}

pub fn run(args: &Args, library: &Library) -> Result<Report> {
    let model = Model::read(&args.request.model)?;
    let session = Session::load(library, &model, args.request.threads)?;
    let request = Request::new(&args.request, &model, &session, None)?;
    let names = request.fetches.iter().map(|spec| spec.name.clone());
    let results = Vec::from_iter(names.zip(request.prepare(&session)?.run()?));
    if let Some((path, format)) = &args.output {
        save(path, *format, &results)?;
    }
    let mut outputs = BTreeMap::new();
    for (name, array) in results {
        let values = args.output.is_none().then(|| json::write(&array)).transpose()?;
        outputs.insert(name, Output { dtype: array.dtype.name(), shape: array.shape, values });
    }
    Ok(Report { outputs })
}

fn save(path: &Path, format: Format, results: &[(String, Array)]) -> Result<()> {
    let bytes = match (format, results) {
        (Format::Npy, [(_, only)]) => npy::write(only)?,
        (Format::Npy, _) => {
            let names = Vec::from_iter(results.iter().map(|(name, _)| name.as_str())).join(", ");
            bail!("a .npy file holds one array; write a .npz file, or --fetch one of {names}")
        }
        (Format::Npz, _) => npz::write(results)?,
        (Format::Json, _) => {
            let members =
                results.iter().map(|(name, array)| Ok((name.clone(), json::write(array)?)));
            format!("{}\n", Value::Object(members.collect::<Result<_>>()?)).into_bytes()
        }
    };
    write_whole(path, &bytes)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, output) in &self.outputs {
            writeln!(f, "{} {}{:?}", printable(name), output.dtype, output.shape)?;
            let rows = match &output.values {
                Some(Value::Array(rows)) if output.shape.len() > 1 => Vec::from_iter(rows),
                values => Vec::from_iter(values),
            };
            rows.iter().try_for_each(|row| writeln!(f, "  {}", printable(&row.to_string())))?;
        }
        Ok(())
    }
}
