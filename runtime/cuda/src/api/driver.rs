//! The driver, through cudarc.

use std::ffi::{CStr, CString, c_char, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use runnel_core::{Code, Error, Result, error};

use super::{Address, Opaque};

/// cudarc panics when a function is missing. We call only these, and look for them all first.
macro_rules! needed {
    ($($name:ident),+) => {
        use sys::{$($name),+};
        const NEEDED: &[&str] = &[$(stringify!($name)),+];
    };
}

needed! {
    cuGetErrorString, cuInit, cuDriverGetVersion, cuDeviceGetCount, cuDeviceGet, cuDeviceGetName,
    cuDeviceGetAttribute, cuDeviceTotalMem_v2, cuDevicePrimaryCtxRetain, cuCtxPushCurrent_v2,
    cuCtxPopCurrent_v2, cuMemGetInfo_v2, cuMemAlloc_v2, cuMemFree_v2, cuMemHostAlloc, cuMemFreeHost,
    cuMemcpyHtoDAsync_v2, cuMemcpyDtoHAsync_v2, cuStreamCreate, cuStreamDestroy_v2,
    cuStreamSynchronize, cuStreamBeginCapture_v2, cuStreamEndCapture, cuGraphInstantiateWithFlags,
    cuGraphLaunch, cuGraphDestroy, cuGraphExecDestroy, cuModuleLoadData, cuModuleGetFunction,
    cuLaunchKernel
}

/// Turns the status of a call into a result that names the function.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        check(stringify!($function), $function($($argument),*))
    };
}

fn check(function: &str, status: CUresult) -> Result<()> {
    let code = match status {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Code::ResourceExhausted,
        _ => Code::Internal,
    };
    let mut text = ptr::null();
    // SAFETY: the driver leaves null, or a string that lasts as long as it does.
    let meaning = unsafe {
        cuGetErrorString(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Err(Error::new(code, format!("{function} gave {status:?}: {}", meaning.to_string_lossy())))
}

/// Proof that cudarc has the driver, and the driver all that we call.
#[derive(Clone, Copy)]
pub(crate) struct Driver {
    /// The newest CUDA that it supports: 12040 is 12.4.
    pub version: i32,
}

/// What the driver tells of a GPU without opening it.
pub(crate) struct Properties {
    device: sys::CUdevice,
    pub name: String,
    /// The compute capability: 90 is 9.0.
    pub capability: i32,
    pub multiprocessors: usize,
    pub memory_bytes: usize,
}

impl Driver {
    /// cudarc asks the linker for the driver by name, and so gets one that is already loaded.
    pub fn of_loaded_library() -> Result<Self, String> {
        // SAFETY: this only loads the driver.
        let library = unsafe { sys::is_culib_present().then(|| sys::culib()) };
        let library = library.ok_or("the linker does not know it as libcuda.so.1")?;
        // SAFETY: the symbols are looked up and never used.
        let is_missing = |name: &&&str| unsafe { library.get::<*const c_void>(**name) }.is_err();
        if let Some(name) = NEEDED.iter().find(is_missing) {
            return Err(format!("it lacks {name}"));
        }
        let mut version = 0;
        // SAFETY: the pointer is to a local. This call alone needs no `cuInit`.
        unsafe { call!(cuDriverGetVersion(&mut version)) }.map_err(|it| it.message().to_owned())?;
        if version < 12000 {
            return Err("it is older than CUDA 12; install driver 525 or later".into());
        }
        Ok(Self { version })
    }

    /// The GPUs that `CUDA_VISIBLE_DEVICES` leaves visible.
    pub fn gpus(self) -> Result<Vec<Properties>> {
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuInit(0)).and_then(|()| call!(cuDeviceGetCount(&mut count))) }?;
        (0..count).map(Properties::of).collect()
    }
}

impl Properties {
    fn of(ordinal: i32) -> Result<Self> {
        use CUdevice_attribute::*;
        let (mut device, mut memory_bytes, mut name) = (0, 0, [0_u8; 256]);
        // SAFETY: the pointers are to locals, and the name's last byte stays zero.
        unsafe {
            call!(cuDeviceGet(&mut device, ordinal))?;
            call!(cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
            call!(cuDeviceGetName(name.as_mut_ptr().cast::<c_char>(), 255, device))?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the pointer is to a local.
            unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value)
        };
        Ok(Self {
            device,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            capability: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.max(1) as usize,
            memory_bytes,
        })
    }

    /// The context that every CUDA user in the process shares. We never release it.
    pub fn primary_context(&self) -> Result<Context> {
        let mut context = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the device is the driver's.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut context, self.device)) }?;
        Ok(Context(Opaque(context)))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Context(Opaque<sys::CUcontext>);

/// Makes a context current on this thread, and then restores whichever the host program had.
pub(crate) struct Entered(PhantomData<*mut ()>);

impl Context {
    pub fn enter(self) -> Result<Entered> {
        // SAFETY: contexts are never released.
        unsafe { call!(cuCtxPushCurrent_v2(self.0.0)) }.map(|()| Entered(PhantomData))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: the pointer is to a temporary, and this thread has pushed a context.
        unsafe { cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Function(Opaque<sys::CUfunction>);

/// A queue of work. Its owner destroys it.
#[derive(Clone, Copy)]
pub(crate) struct Stream(Opaque<sys::CUstream>);

/// Recorded work, ready to launch. Its owner destroys it.
pub(crate) struct Graph(Opaque<sys::CUgraphExec>);

/// Host memory that the GPU can reach while the host goes on. Its owner frees it.
pub(crate) struct Pinned(Opaque<*mut u8>);

impl Pinned {
    pub fn at(&self, offset: usize) -> *mut u8 {
        self.0.0.wrapping_add(offset)
    }
}

impl Entered {
    pub fn free_bytes(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }.map(|()| free)
    }

    /// The address is a multiple of 256.
    pub fn allocate(&self, bytes: usize) -> Result<Address> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) }.map(|()| address)
    }

    /// # Safety
    /// The address came from [`Self::allocate`], and no queued or later work uses it.
    pub unsafe fn free(&self, address: Address) {
        // SAFETY: the caller vouches for it. This fails only once the context is lost.
        unsafe { cuMemFree_v2(address) };
    }

    pub fn pin(&self, bytes: usize) -> Result<Pinned> {
        let mut start = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuMemHostAlloc(&mut start, bytes, 0)) }?;
        let start = NonNull::new(start).ok_or_else(|| error!(Internal, "pinned memory is null"))?;
        Ok(Pinned(Opaque(start.as_ptr().cast())))
    }

    /// # Safety
    /// No queued work uses the memory.
    pub unsafe fn unpin(&self, memory: Pinned) {
        // SAFETY: the caller vouches for it.
        unsafe { cuMemFreeHost(memory.at(0).cast()) };
    }

    /// Loads a module for good, and finds its kernel.
    ///
    /// # Safety
    /// `image` is all of what NVRTC made: the driver is not told its length.
    pub unsafe fn load(&self, image: &[u8], name: &str) -> Result<Function> {
        let name = CString::new(name).map_err(|_| error!(Internal, "bad kernel name {name:?}"))?;
        let (mut module, mut function) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the caller vouches for the image, and the other pointers are to locals.
        unsafe {
            call!(cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            call!(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        }
        Ok(Function(Opaque(function)))
    }

    /// A stream that never waits for the host program's default stream.
    pub fn new_stream(&self) -> Result<Stream> {
        let (mut stream, flags) = (ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING);
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuStreamCreate(&mut stream, flags as u32)) }?;
        Ok(Stream(Opaque(stream)))
    }

    /// Launches that are under way still finish.
    pub fn destroy_graph(&self, graph: Graph) {
        // SAFETY: the graph is given up.
        unsafe { cuGraphExecDestroy(graph.0.0) };
    }
}

/// # Safety
/// For each method: the stream is alive, its context is current, and no other thread is using it.
/// All the memory that the work reaches stays valid until the stream has been waited for.
impl Stream {
    pub fn raw(self) -> sys::CUstream {
        self.0.0
    }

    pub unsafe fn destroy(self) {
        // SAFETY: the caller vouches for it.
        unsafe { cuStreamDestroy_v2(self.raw()) };
    }

    pub unsafe fn wait(self) -> Result<()> {
        // SAFETY: the caller vouches for it.
        unsafe { call!(cuStreamSynchronize(self.raw())) }
    }

    pub unsafe fn upload(self, to: Address, from: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for it.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, self.raw())) }
    }

    pub unsafe fn download(self, to: *mut u8, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for it.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.raw())) }
    }

    /// `arguments` is the kernel's one parameter, which the driver copies at once.
    pub unsafe fn launch(
        self,
        function: Function,
        [x, y, z]: [u32; 3],
        threads: u32,
        arguments: &[u8],
    ) -> Result<()> {
        // CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END.
        let [pointer_key, size_key, end] = [1, 2, 0].map(ptr::without_provenance_mut::<c_void>);
        let (start, mut size) = (arguments.as_ptr().cast_mut(), arguments.len());
        let mut extra = [pointer_key, start.cast(), size_key, (&raw mut size).cast(), end];
        let (function, stream, extra) = (function.0.0, self.raw(), extra.as_mut_ptr());
        let none = ptr::null_mut();
        // SAFETY: the caller vouches for it, and `extra` has the form that the driver asks for.
        unsafe { call!(cuLaunchKernel(function, x, y, z, threads, 1, 1, 0, stream, none, extra)) }
    }

    /// Records, and does not run, the work that `queue` puts on this stream.
    pub unsafe fn record(self, queue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        // In the default mode, other threads' allocations would fail while we record.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        let (mut recorded, mut graph) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the caller vouches for the stream. Capture ends even if queueing fails, and an
        // executable graph does not need the recording that it was made from.
        unsafe {
            call!(cuStreamBeginCapture_v2(self.raw(), mode))?;
            let queued = queue();
            call!(cuStreamEndCapture(self.raw(), &mut recorded))?;
            let made =
                queued.and_then(|()| call!(cuGraphInstantiateWithFlags(&mut graph, recorded, 0)));
            cuGraphDestroy(recorded);
            made.map(|()| Graph(Opaque(graph)))
        }
    }

    pub unsafe fn replay(self, graph: &Graph) -> Result<()> {
        // SAFETY: the caller vouches for it.
        unsafe { call!(cuGraphLaunch(graph.0.0, self.raw())) }
    }
}
