//! Calling into a `PJRT_Api`: a table of functions that each take one struct and return an error.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use runnel::internal::core::{ensure, error};
use runnel::{Code, Error, Result};

use crate::boundary::array;
use crate::plugins::abi::provided;

pub(super) type Handle = *mut c_void;
type Function = unsafe extern "C" fn(*mut c_void) -> Handle;

/// The major version of pjrt_c_api.h. Minor versions only add to it.
const MAJOR_VERSION: c_int = 0;

/// What comes before the functions.
#[repr(C)]
pub(super) struct PJRT_Api {
    struct_size: usize,
    extension_start: Handle,
    version: Args<[c_int; 2]>,
}

/// Every struct starts with these two fields.
#[repr(C)]
struct Args<T> {
    struct_size: usize,
    extension_start: Handle,
    fields: T,
}

/// The fields of one function's struct. Those for its results start as zeros.
pub(super) trait Call: Sized {
    const NAME: &str;
    const POSITION: usize;
    /// Where the last field ends.
    const SIZE: usize;
}

macro_rules! calls {
    ($($position:literal $name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[repr(C)]
        #[derive(Default)]
        pub(super) struct $name {
            $(pub(super) $field: $type,)*
        }

        impl Call for $name {
            const NAME: &str = concat!("PJRT_", stringify!($name));
            const POSITION: usize = $position;
            const SIZE: usize = {
                let ends = [0, $(mem::offset_of!(Self, $field) + size_of::<$type>(),)*];
                ends[ends.len() - 1]
            };
        }
    )*};
}

calls! {
    0 Error_Destroy { error: Handle }
    1 Error_Message { error: Handle, message: *const u8, len: usize }
    2 Error_GetCode { error: Handle, code: c_int }
    3 Plugin_Initialize {}
    5 Event_Destroy { event: Handle }
    8 Event_Await { event: Handle }
    10 Client_Create {
        options: *const c_void, option_count: usize, key_value_store: [Handle; 4], client: Handle,
        key_value_try_get: [Handle; 2]
    }
    11 Client_Destroy { client: Handle }
    12 Client_PlatformName { client: Handle, name: *const u8, len: usize }
    16 Client_AddressableDevices { client: Handle, devices: *const Handle, count: usize }
    22 Client_BufferFromHostBuffer {
        client: Handle, data: *const u8, element: c_int, dims: *const i64, rank: usize,
        strides: *const i64, stride_count: usize, semantics: c_int, device: Handle, memory: Handle,
        layout: Handle, done: Handle, buffer: Handle
    }
    58 Buffer_Destroy { buffer: Handle }
    59 Buffer_ElementType { buffer: Handle, element: c_int }
    60 Buffer_Dimensions { buffer: Handle, dims: *const i64, rank: usize }
    65 Buffer_Device { buffer: Handle, device: Handle }
    70 Buffer_ToHostBuffer {
        buffer: Handle, layout: *const c_void, target: *mut u8, len: usize, done: Handle
    }
}

/// A `PJRT_Buffer_MemoryLayout` with no tiles.
#[repr(C)]
pub(super) struct Layout(Args<Tiled>);

#[repr(C)]
struct Tiled {
    tiling: Args<Tiling>,
    kind: c_int,
}

#[repr(C)]
struct Tiling {
    minor_to_major: *const i64,
    rank: usize,
    tiles: [usize; 3],
}

impl Layout {
    /// It points into `minor_to_major`.
    pub(super) fn dense(minor_to_major: &[i64]) -> Self {
        let (minor_to_major, rank) = (minor_to_major.as_ptr(), minor_to_major.len());
        let tiling = Args::new(Tiling { minor_to_major, rank, tiles: [0; 3] }, size_of::<Tiling>());
        Self(Args::new(Tiled { tiling, kind: 0 }, size_of::<Args<Tiling>>() + size_of::<c_int>()))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Api(*const PJRT_Api);

// SAFETY: the table is constant, and its functions may be called from any thread.
unsafe impl Send for Api {}
// SAFETY: as above.
unsafe impl Sync for Api {}

impl Api {
    /// Checks the table, and initializes the plugin.
    ///
    /// # Safety
    /// `table` is null, or lasts for ever and does what pjrt_c_api.h asks.
    pub(super) unsafe fn new(table: *const PJRT_Api) -> Result<Self> {
        if table.is_null() {
            return Err(error!(FailedPrecondition, "it returned NULL"));
        }
        let api = Self(table);
        api.function::<Error_Destroy>()?;
        api.function::<Error_Message>()?;
        api.function::<Error_GetCode>()?;
        api.function::<Client_Create>()?;
        // SAFETY: the version comes before the functions that have just been found.
        let [major, minor] = unsafe { (*table).version.fields };
        ensure!(major == MAJOR_VERSION, "its version is {major}.{minor}, not {MAJOR_VERSION}.x");
        if api.function::<Plugin_Initialize>().is_ok() {
            // SAFETY: the struct has no pointers.
            unsafe { api.call(Plugin_Initialize {}) }?;
        }
        Ok(api)
    }

    fn function<T: Call>(self) -> Result<Function> {
        let offset = size_of::<PJRT_Api>() + T::POSITION * size_of::<Function>();
        // SAFETY: no more is read than the table says that it has.
        let function = unsafe {
            let is_within = offset + size_of::<Function>() <= self.0.cast::<usize>().read();
            is_within.then(|| self.0.byte_add(offset).cast::<Option<Function>>().read()).flatten()
        };
        provided(function, &format!("PJRT_Api.{}, within its struct_size", T::NAME))
    }

    /// Returns the struct, with its results filled in.
    ///
    /// # Safety
    /// The pointers in `fields` are what the function asks for.
    pub(super) unsafe fn call<T: Call>(self, fields: T) -> Result<T> {
        // SAFETY: the contract is the same, and a non-null error is the plugin's own.
        unsafe {
            match self.call_raw(fields)? {
                (fields, error) if error.is_null() => Ok(fields),
                (_, error) => Err(self.take_error(error)?.context(T::NAME)),
            }
        }
    }

    /// # Safety
    /// As for [`Self::call`].
    unsafe fn call_raw<T: Call>(self, fields: T) -> Result<(T, Handle)> {
        let mut args = Args::new(fields, T::SIZE);
        // SAFETY: the contract is the same.
        let error = unsafe { self.function::<T>()?((&raw mut args).cast()) };
        Ok((args.fields, error))
    }

    /// # Safety
    /// `error` is live, and is not used again.
    unsafe fn take_error(self, error: Handle) -> Result<Error> {
        // SAFETY: the message lasts until the error is destroyed. The two functions that return
        // nothing leave a result that is never looked at.
        unsafe {
            let (Error_GetCode { code, .. }, _) =
                self.call_raw(Error_GetCode { error, code: 0 })?;
            let (text, _) = self.call_raw(Error_Message { error, ..Default::default() })?;
            let message = array(text.message, text.len, "message").unwrap_or_default();
            let code = Code::from_number(code).unwrap_or(Code::Unknown);
            let taken = Error::new(code, String::from_utf8_lossy(message));
            self.call_raw(Error_Destroy { error })?;
            Ok(taken)
        }
    }

    /// Waits for an event, if there is one, and destroys it.
    ///
    /// # Safety
    /// `event` is null or live, and is not used again.
    pub(super) unsafe fn finish(self, event: Handle) -> Result<()> {
        if event.is_null() {
            return Ok(());
        }
        // SAFETY: the contract is the same.
        unsafe {
            self.call(Event_Await { event }).and(self.call(Event_Destroy { event })).map(drop)
        }
    }
}

impl<T> Args<T> {
    fn new(fields: T, size: usize) -> Self {
        Self { struct_size: size_of::<Args<()>>() + size, extension_start: ptr::null_mut(), fields }
    }
}
