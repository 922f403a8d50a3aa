//! NVRTC, which compiles kernels and needs no GPU.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};
use libloading::Library;
use runnel_core::{Result, error};

use super::functions;

type Strings = *const *const c_char;

functions! {
    nvrtcVersion(*mut c_int, *mut c_int) -> nvrtcResult;
    nvrtcGetNumSupportedArchs(*mut c_int) -> nvrtcResult;
    nvrtcGetSupportedArchs(*mut c_int) -> nvrtcResult;
    nvrtcCreateProgram(*mut nvrtcProgram, *const c_char, *const c_char, c_int, Strings, Strings) -> nvrtcResult;
    nvrtcDestroyProgram(*mut nvrtcProgram) -> nvrtcResult;
    nvrtcCompileProgram(nvrtcProgram, c_int, Strings) -> nvrtcResult;
    nvrtcGetProgramLogSize(nvrtcProgram, *mut usize) -> nvrtcResult;
    nvrtcGetProgramLog(nvrtcProgram, *mut c_char) -> nvrtcResult;
    nvrtcGetCUBINSize(nvrtcProgram, *mut usize) -> nvrtcResult;
    nvrtcGetCUBIN(nvrtcProgram, *mut c_char) -> nvrtcResult;
    nvrtcGetPTXSize(nvrtcProgram, *mut usize) -> nvrtcResult;
    nvrtcGetPTX(nvrtcProgram, *mut c_char) -> nvrtcResult;
}

fn check(status: nvrtcResult) -> Result<()> {
    match status {
        nvrtcResult::NVRTC_SUCCESS => Ok(()),
        failure => Err(error!(Internal, "NVRTC gave {failure:?}")),
    }
}

/// What to compile for, with a compute capability such as 90.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Machine code, which the driver loads as it is.
    Cubin(i32),
    /// Portable code, which the driver translates for any later GPU.
    Ptx(i32),
}

impl Target {
    pub(crate) fn options(self) -> [String; 3] {
        let architecture = match self {
            Self::Cubin(capability) => format!("--gpu-architecture=sm_{capability}"),
            Self::Ptx(capability) => format!("--gpu-architecture=compute_{capability}"),
        };
        // Line numbers cost no speed, and compute-sanitizer reports them.
        [architecture, "--std=c++17".into(), "--generate-line-info".into()]
    }
}

/// A loaded NVRTC.
pub struct Compiler {
    functions: Functions,
    /// Major and minor.
    pub version: [i32; 2],
    capabilities: Vec<c_int>,
}

impl Compiler {
    pub(crate) fn of(library: &Library) -> Result<Self, String> {
        let functions = Functions::of(library)?;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the pointers are to locals, and the list has the length that NVRTC asked for.
        let mut ask = || unsafe {
            check((functions.nvrtcVersion)(&mut major, &mut minor))?;
            check((functions.nvrtcGetNumSupportedArchs)(&mut count))?;
            let mut capabilities = vec![0; count.max(0) as usize];
            check((functions.nvrtcGetSupportedArchs)(capabilities.as_mut_ptr()))?;
            Result::<_>::Ok(capabilities)
        };
        let capabilities = ask().map_err(|error| error.message().to_owned())?;
        Ok(Self { functions, version: [major, minor], capabilities })
    }

    /// `None` if the GPU is older than all that this NVRTC knows.
    pub(crate) fn target(&self, capability: i32) -> Option<Target> {
        let known = self.capabilities.iter().copied().filter(|&known| known <= capability).max()?;
        // Machine code runs on later GPUs of its own major version.
        Some(if known / 10 == capability / 10 { Target::Cubin(known) } else { Target::Ptx(known) })
    }

    /// The image for the driver, or an error with the compiler's messages.
    pub fn compile(&self, name: &str, source: &str, target: Target) -> Result<Vec<u8>> {
        let c_string = |text: &str| CString::new(text).map_err(|_| error!(Internal, "a NUL byte"));
        let (file, text) = (c_string(&format!("{name}.cu"))?, c_string(source)?);
        let options = target.options().map(|option| CString::new(option).unwrap_or_default());
        let options = options.each_ref().map(|option| option.as_ptr());
        let (nvrtc, mut program, none) = (&self.functions, ptr::null_mut(), ptr::null());
        // SAFETY: the strings outlive the program, which is destroyed once, at the end.
        unsafe {
            let create = nvrtc.nvrtcCreateProgram;
            check(create(&mut program, text.as_ptr(), file.as_ptr(), 0, none, none))?;
            let compile = nvrtc.nvrtcCompileProgram;
            let image =
                match (check(compile(program, options.len() as _, options.as_ptr())), target) {
                    (Ok(()), Target::Cubin(_)) => {
                        read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
                    }
                    (Ok(()), Target::Ptx(_)) => {
                        read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
                    }
                    (Err(failure), _) => {
                        let log =
                            read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
                        let log = String::from_utf8_lossy(log.as_deref().unwrap_or_default());
                        let (failure, log) =
                            (failure.message(), log.trim_end_matches(['\0', '\n']));
                        Err(error!(
                            Internal,
                            "cannot compile {name} for {target:?}: {failure}\n{log}"
                        ))
                    }
                };
            (nvrtc.nvrtcDestroyProgram)(&mut program);
            image
        }
    }
}

/// One of a program's results. Text keeps its final NUL.
///
/// # Safety
/// The program is alive, and the two functions are a pair.
unsafe fn read(
    program: nvrtcProgram,
    measure: unsafe extern "C" fn(nvrtcProgram, *mut usize) -> nvrtcResult,
    copy: unsafe extern "C" fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
) -> Result<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the caller vouches for the program, and the buffer has the size that NVRTC gave.
    unsafe {
        check(measure(program, &mut size))?;
        let mut bytes = vec![0_u8; size];
        check(copy(program, bytes.as_mut_ptr().cast())).map(|()| bytes)
    }
}
