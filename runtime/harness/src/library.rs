//! Finding and loading the library, and calling it with a status.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{self, Path, PathBuf};
use std::{env, mem};

use anyhow::{Context, Result, anyhow, bail};

const FILE_NAMES: [&str; 2] = ["libtensorflow.so", "libtensorflow.so.2"];

/// Any of the API's opaque pointers.
pub type Handle = *mut c_void;

#[repr(C)]
pub struct Buffer {
    pub data: *const u8,
    pub length: usize,
    pub deallocator: Option<unsafe extern "C" fn(*mut c_void, usize)>,
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions that the command calls.
        #[allow(non_snake_case)]
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Library {
            fn resolve(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of TensorFlow's headers.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    TF_Version() -> *const c_char;
    TF_NewStatus() -> Handle;
    TF_DeleteStatus(Handle);
    TF_GetCode(Handle) -> c_int;
    TF_Message(Handle) -> *const c_char;
    TF_NewBuffer() -> Handle;
    TF_DeleteBuffer(Handle);
    TF_NewGraph() -> Handle;
    TF_DeleteGraph(Handle);
    TF_GraphNextOperation(Handle, *mut usize) -> Handle;
    TF_OperationOpType(Handle) -> *const c_char;
    TF_NewImportGraphDefOptions() -> Handle;
    TF_DeleteImportGraphDefOptions(Handle);
    TF_GraphImportGraphDef(Handle, *const Buffer, Handle, Handle);
    TF_NewSessionOptions() -> Handle;
    TF_DeleteSessionOptions(Handle);
    TF_LoadSessionFromSavedModel(
        Handle, *const Buffer, *const c_char, *const *const c_char, c_int, Handle, Handle, Handle
    ) -> Handle;
    TF_DeleteSession(Handle, Handle);
}

impl Library {
    /// Loads the library at `path`, or else the one that was installed with this program.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        // The loader would search the system's folders for a name without a slash.
        let path = path.map_or_else(find, |path| Ok(path::absolute(path)?))?;
        // SAFETY: loading runs the library's constructors, which is what the user asked for.
        let library = unsafe { libloading::Library::new(&path) };
        let library = library.context("cannot load the library")?;
        let functions = Self::resolve(&library)
            .with_context(|| format!("{} does not have TensorFlow's C API", path.display()))?;
        // Never unloaded: the functions are copied out, and the library may start threads.
        mem::forget(library);
        Ok(functions)
    }

    pub fn version(&self) -> String {
        // SAFETY: the function returns a static string.
        unsafe { text((self.TF_Version)()) }
    }

    /// Makes a call with a new status, which becomes the error if it is not OK.
    pub fn checked<T>(&self, call: impl FnOnce(Handle) -> T) -> Result<T> {
        // SAFETY: the status is live until the end of the block.
        unsafe {
            let status = Owned::new(self.TF_NewStatus, self.TF_DeleteStatus);
            let result = call(status.handle);
            match (self.TF_GetCode)(status.handle) {
                0 => Ok(result),
                _ => bail!(text((self.TF_Message)(status.handle))),
            }
        }
    }
}

fn find() -> Result<PathBuf> {
    let program = env::current_exe().context("cannot find this program's folder")?;
    let folders = [program.with_file_name(""), program.with_file_name("../lib")];
    let mut paths = folders.iter().flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)));
    paths.find(|path| path.is_file()).ok_or_else(|| {
        let [beside, lib] = folders.each_ref().map(|folder| folder.display());
        anyhow!("there is no libtensorflow.so in {beside} or {lib}; name one with --lib")
    })
}

/// A handle that is deleted when dropped.
pub struct Owned {
    pub handle: Handle,
    delete: unsafe extern "C" fn(Handle),
}

impl Owned {
    /// # Safety
    /// The two are a matching pair of the library's functions.
    pub unsafe fn new(
        new: unsafe extern "C" fn() -> Handle,
        delete: unsafe extern "C" fn(Handle),
    ) -> Self {
        // SAFETY: the caller vouches for the function.
        Self { handle: unsafe { new() }, delete }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the function matches the handle, which is not used again.
        unsafe { (self.delete)(self.handle) }
    }
}

/// # Safety
/// `pointer` is a live C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller vouches for the string.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}
