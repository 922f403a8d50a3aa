//! `runnel devices`: the GPUs and NVIDIA's libraries that were found, or where they were looked for.

use std::fmt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::client::{Handle, Library};
use crate::output::printable;

/// What `RNL_DescribeCuda` gives.
#[derive(Deserialize, Serialize)]
pub struct Report {
    enabled: bool,
    gpus: Vec<Gpu>,
    problem: Option<String>,
    libraries: Vec<CudaLibrary>,
    searched: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Gpu {
    name: String,
    capability: String,
    memory_bytes: u64,
    problem: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct CudaLibrary {
    name: String,
    files: Vec<String>,
    path: Option<String>,
    version: Option<String>,
    rejected: Vec<String>,
}

pub fn run(library: &Library) -> Result<Report> {
    // SAFETY: this is the signature in runnel/runnel.h.
    let describe: unsafe extern "C" fn(Handle) -> Handle =
        unsafe { library.function("RNL_DescribeCuda") }.context("cannot list the devices")?;
    // SAFETY: the function returns a buffer that is ours to delete.
    let json = library.checked(|status| unsafe { library.take_buffer(describe(status)) })?;
    serde_json::from_slice(&json).context("the library's description of CUDA is damaged")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![String::from("/device:CPU:0")];
        let usable = self.gpus.iter().filter(|gpu| gpu.problem.is_none());
        lines
            .extend(usable.enumerate().map(|(number, gpu)| format!("/device:GPU:{number}  {gpu}")));
        let has_gpu = lines.len() > 1;
        for gpu in &self.gpus {
            lines.extend(gpu.problem.iter().map(|why| format!("Cannot use {gpu}: {why}")));
        }
        lines.extend(self.problem.iter().map(|why| format!("The driver shows no GPU: {why}")));
        if has_gpu && !self.enabled {
            lines.push("Sessions use a GPU only when asked to: set RUNNEL_CUDA=1.".into());
        }

        lines.push(String::new());
        for library in &self.libraries {
            lines.push(library.to_string());
            lines.extend(library.rejected.iter().map(|why| format!("  passed over {why}")));
        }
        if self.libraries.iter().any(|library| library.path.is_none()) {
            lines.extend([
                String::new(),
                "Looked in these places; TF_CUDA_PATHS adds others:".into(),
            ]);
            lines.extend(self.searched.iter().map(|place| format!("  {place}")));
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", printable(line)))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, capability, memory_bytes, .. } = self;
        write!(f, "{name}, compute capability {capability}, {} MiB", memory_bytes >> 20)
    }
}

impl fmt::Display for CudaLibrary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<9} ", self.name)?;
        match (&self.path, &self.version) {
            (Some(path), Some(version)) => write!(f, "{path} ({version})"),
            (Some(path), None) => write!(f, "{path}"),
            (None, _) => write!(f, "not found: {}", self.files.join(" or ")),
        }
    }
}
