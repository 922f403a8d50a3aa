//! Where NVIDIA's libraries may be.

use std::env::{self, consts::ARCH};
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use libloading::Library;

/// What TensorFlow read before `TF_CUDA_PATHS`.
const DEPRECATED_VARIABLES: [&str; 5] = [
    "CUDA_TOOLKIT_PATH",
    "CUDA_INSTALL_PATH",
    "CUDNN_INSTALL_PATH",
    "NCCL_INSTALL_PATH",
    "TENSORRT_INSTALL_PATH",
];

/// The places to try, in order.
pub(crate) struct Places {
    /// The empty path stands for the dynamic linker's own search.
    pub folders: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// What came of looking for one library.
pub(crate) struct Finding {
    pub library: &'static str,
    pub names: Vec<String>,
    pub found: Option<PathBuf>,
    /// Files that exist and cannot be used, each with the reason.
    pub rejected: Vec<String>,
}

impl Places {
    pub fn from_environment() -> Self {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let listed = variable("TF_CUDA_PATHS").unwrap_or_default();
        let listed = listed.split(',').map(str::trim).filter(|path| !path.is_empty());
        let (mut chosen, mut warnings) = (Vec::from_iter(listed.map(PathBuf::from)), vec![]);
        for name in DEPRECATED_VARIABLES {
            if let Some(path) = variable(name) {
                warnings.push(format!("{name} is deprecated; list its folder in TF_CUDA_PATHS"));
                chosen.push(path.into());
            }
        }

        let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(variable);
        let mut usual = Vec::from_iter(toolkits.map(PathBuf::from));
        usual.extend(
            ["/usr/local/cuda", "/opt/cuda", "/usr/local/nvidia", "/usr"].map(PathBuf::from),
        );
        usual.extend(entries(Path::new("/usr/local"), "cuda-"));
        usual.extend(python_packages());

        let mut folders = Vec::new();
        let linker = [PathBuf::new()];
        for folder in library_folders(&chosen).chain(linker).chain(library_folders(&usual)) {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        Self { folders, warnings }
    }

    /// Opens the first file with one of `names` that `accept` takes. It stays loaded for good.
    pub fn open<T>(
        &self,
        library: &'static str,
        names: Vec<String>,
        accept: impl Fn(&Library) -> Result<T, String>,
    ) -> (Option<T>, Finding) {
        let mut finding = Finding { library, names, found: None, rejected: vec![] };
        for folder in &self.folders {
            for path in finding.names.iter().map(|name| folder.join(name)) {
                let is_for_linker = folder.as_os_str().is_empty();
                if !is_for_linker && !path.exists() {
                    continue;
                }
                let why = match load(&path) {
                    Err(_) if is_for_linker => continue,
                    Err(why) => why,
                    Ok(loaded) => match accept(loaded) {
                        Ok(value) => {
                            return (Some(value), Finding { found: Some(path), ..finding });
                        }
                        Err(why) => why,
                    },
                };
                finding.rejected.push(format!("{}: {why}", path.display()));
            }
        }
        (None, finding)
    }

    /// Looks without loading, and so without the linker's help.
    pub fn locate(&self, library: &'static str, names: Vec<String>) -> Finding {
        let folders = self.folders.iter().filter(|folder| !folder.as_os_str().is_empty());
        let mut paths = folders.flat_map(|folder| names.iter().map(|name| folder.join(name)));
        let found = paths.find(|path| path.exists());
        Finding { library, names, found, rejected: vec![] }
    }
}

fn load(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: this runs the initializers of a library that the user installed to be loaded.
    match unsafe { Library::new(path) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(error.source().unwrap_or(&error).to_string()),
    }
}

/// Each root, and those of its folders in which a toolkit or a Python package keeps libraries.
fn library_folders(roots: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    roots.iter().flat_map(|root| {
        let of_system = [format!("lib/{ARCH}-linux-gnu"), format!("targets/{ARCH}-linux/lib")];
        let of_packages = ["cu13", "cuda_nvrtc", "cublas"].map(|name| format!("nvidia/{name}/lib"));
        let inner = ["lib64", "lib"].map(String::from).into_iter().chain(of_system);
        let inner = inner.chain(of_packages).map(|folder| root.join(folder));
        std::iter::once(root.clone()).chain(inner.filter(|folder| folder.is_dir()))
    })
}

/// The folders of Python packages that have some of NVIDIA's.
fn python_packages() -> Vec<PathBuf> {
    let paths = |name| Vec::from_iter(env::split_paths(&env::var_os(name).unwrap_or_default()));
    let mut prefixes = [paths("VIRTUAL_ENV"), paths("CONDA_PREFIX")].concat();
    prefixes.extend(paths("PATH").iter().filter_map(|bin| bin.parent().map(PathBuf::from)));
    prefixes.extend(env::home_dir().map(|home| home.join(".local")));

    let mut folders = paths("PYTHONPATH");
    for python in prefixes.iter().flat_map(|prefix| entries(&prefix.join("lib"), "python3")) {
        folders.extend(["site-packages", "dist-packages"].map(|name| python.join(name)));
    }
    // An empty or relative entry would load code from wherever the program happens to run.
    folders.retain(|folder| folder.is_absolute() && folder.join("nvidia").is_dir());
    folders
}

/// What `folder` holds under names that begin with `prefix`, the last in the alphabet first.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let matching = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths = Vec::from_iter(matching.map(|entry| entry.path()));
    paths.sort_by(|a, b| b.cmp(a));
    paths
}
