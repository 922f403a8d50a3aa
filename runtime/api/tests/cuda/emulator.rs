//! Building the emulated GPU, and asking it what it has seen.

use std::ffi::{CString, c_char, c_long};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

/// The emulator, built once for each state of its sources and kept with its compiled kernels.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cuda/emulator");
        let mut files =
            Vec::from_iter(fs::read_dir(&sources).unwrap().map(|it| it.unwrap().path()));
        files.sort();
        // The emulator has its own folder's path compiled in.
        let (scratch, mut hasher) = (Path::new(env!("CARGO_TARGET_TMPDIR")), DefaultHasher::new());
        files.iter().for_each(|file| (scratch, fs::read(file).unwrap()).hash(&mut hasher));
        let folder = scratch.join(format!("emulated-gpu-{:x}", hasher.finish()));
        if !folder.join("complete").exists() {
            let built = Command::new(sources.join("build.sh")).arg(&folder).status().unwrap();
            assert!(built.success(), "cannot build the emulated GPU, which needs g++");
            fs::write(folder.join("complete"), "").unwrap();
        }
        folder
    });
    &FOLDER
}

/// How often the runtime has called this function of the driver.
pub fn calls(function: &str) -> usize {
    let path = Path::new(&env::var("RUNNEL_TEST_EMULATOR").unwrap()).join("libcuda.so.1");
    // SAFETY: the runtime has loaded the emulator already, and driver.cc defines this signature.
    unsafe {
        let library = libloading::Library::new(&path).unwrap();
        let count = library.get::<unsafe extern "C" fn(*const c_char) -> c_long>("emulator_count");
        count.unwrap()(CString::new(function).unwrap().as_ptr()) as usize
    }
}

/// The result of `work`, and how often it called each of `functions`.
pub fn counting<T, const N: usize>(
    functions: [&str; N],
    work: impl FnOnce() -> T,
) -> (T, [usize; N]) {
    let before = functions.map(calls);
    let result = work();
    (result, std::array::from_fn(|index| calls(functions[index]) - before[index]))
}

pub const UPLOAD: &str = "cuMemcpyHtoDAsync_v2";
pub const DOWNLOAD: &str = "cuMemcpyDtoHAsync_v2";
