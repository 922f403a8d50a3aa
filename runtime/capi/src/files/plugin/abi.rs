//! The structs of filesystem_interface.h.

use std::ffi::{c_char, c_int, c_void};
use std::{mem, ptr};

use runnel::Result;
use runnel::internal::core::error;

use crate::TF_Status;
use crate::log::{self, Level};

/// `TF_Filesystem` and each kind of open file: one pointer, which only the plugin looks at.
#[repr(C)]
pub(super) struct Opaque(*mut c_void);

// SAFETY: the interface lets any thread use these, one at a time for a writable file.
unsafe impl Send for Opaque {}
// SAFETY: as above.
unsafe impl Sync for Opaque {}

impl Opaque {
    /// Boxed, since a plugin may keep its address.
    pub(super) fn new() -> Box<Self> {
        Box::new(Self(ptr::null_mut()))
    }
}

type This = *const Opaque;
type Text = *const c_char;
type Status = *mut TF_Status;
/// A function that we never call.
type Unused = *const c_void;

pub(super) type Cleanup = unsafe extern "C" fn(*mut Opaque);
pub(super) type Action = unsafe extern "C" fn(This, Status);
pub(super) type PathAction = unsafe extern "C" fn(This, Text, Status);
pub(super) type Opener = unsafe extern "C" fn(This, Text, *mut Opaque, Status);
pub(super) type Transfer = unsafe extern "C" fn(This, Text, Text, Status);
pub(super) type Lister = unsafe extern "C" fn(This, Text, *mut *mut *mut c_char, Status) -> c_int;
pub(super) type Free = unsafe extern "C" fn(*mut c_void);

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct RandomAccessFileOps {
    pub cleanup: Option<Cleanup>,
    pub read: Option<unsafe extern "C" fn(This, u64, usize, *mut u8, Status) -> i64>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct WritableFileOps {
    pub cleanup: Option<Cleanup>,
    pub append: Option<unsafe extern "C" fn(This, *const u8, usize, Status)>,
    tell: Option<unsafe extern "C" fn(This, Status) -> i64>,
    pub flush: Option<Action>,
    pub sync: Option<Action>,
    pub close: Option<Action>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct MemoryRegionOps {
    pub cleanup: Option<Cleanup>,
    pub data: Option<unsafe extern "C" fn(This) -> *const u8>,
    pub length: Option<unsafe extern "C" fn(This) -> u64>,
}

/// `TF_FileStatistics`, in which a plugin may leave any byte for the flag.
#[repr(C)]
#[derive(Default)]
pub(super) struct Statistics {
    pub length: i64,
    pub mtime_nsec: i64,
    pub is_directory: u8,
}

#[repr(C)]
pub(super) struct FilesystemOps {
    pub init: Option<unsafe extern "C" fn(*mut Opaque, Status)>,
    pub cleanup: Option<Cleanup>,
    pub new_random_access_file: Option<Opener>,
    pub new_writable_file: Option<Opener>,
    pub new_appendable_file: Option<Opener>,
    pub new_read_only_memory_region_from_file: Option<Opener>,
    pub create_dir: Option<PathAction>,
    pub recursively_create_dir: Option<PathAction>,
    pub delete_file: Option<PathAction>,
    pub delete_dir: Option<PathAction>,
    pub delete_recursively: Option<unsafe extern "C" fn(This, Text, *mut u64, *mut u64, Status)>,
    pub rename_file: Option<Transfer>,
    pub copy_file: Option<Transfer>,
    pub path_exists: Option<PathAction>,
    paths_exist: Unused,
    pub stat: Option<unsafe extern "C" fn(This, Text, *mut Statistics, Status)>,
    pub is_directory: Option<unsafe extern "C" fn(This, Text, Status) -> bool>,
    pub get_file_size: Option<unsafe extern "C" fn(This, Text, Status) -> i64>,
    pub translate_name: Option<unsafe extern "C" fn(This, Text) -> *mut c_char>,
    pub get_children: Option<Lister>,
    pub get_matching_paths: Option<Lister>,
    flush_caches: Unused,
    pub configuration: ConfigurationOps,
}

// SAFETY: the pointers are all to functions.
unsafe impl Send for FilesystemOps {}
// SAFETY: as above.
unsafe impl Sync for FilesystemOps {}

#[repr(C)]
pub(super) struct ConfigurationOps {
    get_all: Unused,
    pub set_all: Option<unsafe extern "C" fn(This, *const FilesystemOption, c_int, Status)>,
    get_one: Unused,
    pub set_one: Option<unsafe extern "C" fn(This, *const FilesystemOption, Status)>,
    get_keys: Unused,
}

/// The table as it was up to TensorFlow 2.20, under the same version numbers.
#[repr(C)]
struct OpsWithTransactions {
    unmoved: [u8; mem::offset_of!(FilesystemOps, configuration)],
    transactions: [Unused; 6],
    configuration: ConfigurationOps,
}

#[repr(C)]
pub(super) struct FilesystemOption {
    pub name: Text,
    pub description: Text,
    pub per_file: c_int,
    pub value: *const OptionValues,
}

#[repr(C)]
pub(super) struct OptionValues {
    pub type_tag: c_int,
    pub num_values: c_int,
    pub values: *const BufferValue,
}

/// The widest member of `TF_Filesystem_Option_Value_Union`.
#[repr(C)]
pub(super) struct BufferValue {
    pub buf: Text,
    pub buf_length: c_int,
}

pub(super) const OPTION_TYPE_BUFFER: c_int = 2;

/// One table of `TF_FilesystemPluginOps`, with its versions.
#[repr(C)]
pub(super) struct Table<T> {
    abi: c_int,
    api: c_int,
    size: usize,
    ops: *mut T,
}

#[repr(C)]
pub(super) struct PluginOps {
    pub scheme: *mut c_char,
    pub filesystem: Table<FilesystemOps>,
    pub random_access: Table<RandomAccessFileOps>,
    pub writable: Table<WritableFileOps>,
    pub region: Table<MemoryRegionOps>,
}

#[repr(C)]
pub(super) struct PluginInfo {
    pub num_schemes: usize,
    pub ops: *mut PluginOps,
    pub plugin_memory_allocate: Option<unsafe extern "C" fn(usize) -> *mut c_void>,
    pub plugin_memory_free: Option<Free>,
}

impl<T> Table<T> {
    pub(super) fn block(&self) -> *mut c_void {
        self.ops.cast()
    }

    /// A copy of the table, if there is one, with nulls for whatever lies past its size.
    ///
    /// # Safety
    /// The table is as large as it says, and `T` is made of nullable pointers.
    pub(super) unsafe fn read(&self, name: &str) -> Result<Option<T>> {
        if self.ops.is_null() {
            return Ok(None);
        }
        if self.abi != 0 {
            let abi = self.abi;
            return Err(error!(
                FailedPrecondition,
                "{name} has ABI version {abi}, but this library has 0; rebuild the plugin"
            ));
        }
        if self.size == 0 {
            return Err(error!(
                FailedPrecondition,
                "{name} has size 0; the plugin must call TF_SetFilesystemVersionMetadata"
            ));
        }
        if self.api != 0 {
            let message = format!(
                "a plugin's {name} has API version {}, but this library has 0; \
                 some of its operations may go unused",
                self.api
            );
            log::write(Level::Warning, message.as_bytes());
        }
        // SAFETY: the contract is the same.
        Ok(Some(unsafe { self.copy_as() }))
    }

    /// # Safety
    /// As for [`Self::read`], and the table is not null.
    unsafe fn copy_as<U>(&self) -> U {
        let count = self.size.min(size_of::<U>()) / size_of::<Unused>();
        // SAFETY: zeros are nulls, and no more is copied than both sides have.
        unsafe {
            let mut copy: U = mem::zeroed();
            ptr::copy_nonoverlapping(self.ops.cast::<Unused>(), (&raw mut copy).cast(), count);
            copy
        }
    }
}

impl Table<FilesystemOps> {
    /// Like [`Self::read`], for either layout. Only the size tells them apart.
    ///
    /// # Safety
    /// The table is as large as it says.
    pub(super) unsafe fn read_any_layout(&self) -> Result<Option<FilesystemOps>> {
        let before_configuration = mem::offset_of!(OpsWithTransactions, configuration);
        let is_older =
            [before_configuration, size_of::<OpsWithTransactions>()].contains(&self.size);
        // SAFETY: the caller vouches for the size.
        unsafe {
            let mut ops = self.read("TF_FilesystemOps")?;
            if let Some(ops) = ops.as_mut().filter(|_| is_older) {
                ops.configuration = self.copy_as::<OpsWithTransactions>().configuration;
            }
            Ok(ops)
        }
    }
}
