//! Setting up a platform and its devices as stream_executor.h describes, checking each struct.

use anyhow::{Context, Result, ensure};

use crate::check::Subject;
use crate::check::table::Table;
use crate::client::Library;

const PARAMS: &str =
    "struct_size ext versions patch platform platform_fns destroy_platform destroy_platform_fns";
const PLATFORM: &str = "struct_size ext name type flags";
const PLATFORM_FNS: &str = "struct_size ext get_device_count create_device destroy_device \
    create_device_fns destroy_device_fns create_stream_executor destroy_stream_executor \
    create_timer_fns destroy_timer_fns";
const EXECUTOR: &str = "struct_size ext allocate deallocate host_memory_allocate \
    host_memory_deallocate unified_memory_allocate unified_memory_deallocate get_allocator_stats \
    device_memory_usage create_stream destroy_stream create_stream_dependency get_stream_status \
    create_event destroy_event get_event_status record_event wait_for_event create_timer \
    destroy_timer start_timer stop_timer memcpy_dtoh memcpy_htod memcpy_dtod sync_memcpy_dtoh \
    sync_memcpy_htod sync_memcpy_dtod block_host_for_event block_host_until_done \
    synchronize_all_activity mem_zero memset memset32 host_callback create_stream_with_options";
const UNIFIED_MEMORY: &str = "unified_memory_allocate unified_memory_deallocate";
const OPTIONAL: &str =
    "ext memcpy_dtod sync_memcpy_dtod block_host_until_done create_stream_with_options";

/// `SP_Platform` ends in three one-byte flags, of which the last came later.
const PLATFORM_SIZES: [usize; 2] = [35, 34];

pub struct Platform {
    library: &'static Library,
    platform: Table,
    functions: Table,
    executor: Table,
    timer: Table,
    pub name: String,
    pub device_type: String,
    pub device_count: usize,
    pub warnings: Vec<String>,
}

/// The fields of a struct, but for those that may be null.
fn all_but(fields: &str, optional: &[&str]) -> String {
    let is_required =
        |field: &&str| optional.iter().flat_map(|it| it.split(' ')).all(|it| it != *field);
    Vec::from_iter(fields.split_whitespace().filter(is_required)).join(" ")
}

impl Platform {
    pub fn open(Subject { library, plugin, .. }: Subject) -> Result<Self> {
        let params = Table::new("SE_PlatformRegistrationParams", PARAMS);
        let (platform, functions) =
            (Table::new("SP_Platform", PLATFORM), Table::new("SP_PlatformFns", PLATFORM_FNS));
        let executor = Table::new("SP_StreamExecutor", EXECUTOR);
        let timer = Table::new("SP_TimerFns", "struct_size ext nanoseconds");
        platform.set("struct_size", PLATFORM_SIZES[0]);
        params
            .set("patch", 1)
            .set("platform", platform.address)
            .set("platform_fns", functions.address);
        let entry_points = plugin.entry_points()?;

        // SAFETY: the signatures and the layouts are those of the header.
        unsafe {
            call!(library => entry_points, "SE_InitPlugin", (params.address))?;
            let mut warnings = vec![
                params.check_size(&[params.full_size()])?,
                platform.check_size(&PLATFORM_SIZES)?,
                functions.check_size(&[functions.full_size()])?,
            ];
            let [name, device_type] = [platform.text("name")?, platform.text("type")?];
            for (field, text) in [("name", &name), ("type", &device_type)] {
                let is_valid = text.starts_with(|it: char| it.is_ascii_uppercase())
                    && text.chars().all(|it| it.is_ascii_uppercase() || it == '_');
                ensure!(
                    is_valid,
                    "SP_Platform.{field} is '{text}', which does not match [A-Z][A-Z_]*"
                );
            }
            params.require("destroy_platform destroy_platform_fns")?;
            functions.require(&all_but(PLATFORM_FNS, &["ext"]))?;

            let request =
                Table::new("SE_CreateStreamExecutorParams", "struct_size ext stream_executor");
            request.set("stream_executor", executor.address);
            call!(library => functions, "create_stream_executor", (platform.address, request.address))?;
            // Up to TensorFlow 2.20 it ended one function sooner.
            warnings.push(
                executor.check_size(&[
                    executor.full_size(),
                    executor.full_size() - size_of::<usize>(),
                ])?,
            );
            let has_unified_memory = platform.get("flags") as u8 != 0;
            executor.require(&all_but(
                EXECUTOR,
                &[OPTIONAL, if has_unified_memory { "" } else { UNIFIED_MEMORY }],
            ))?;

            call!(library => functions, "create_timer_fns", (platform.address, timer.address))?;
            warnings.push(timer.check_size(&[timer.full_size()])?);
            timer.require("nanoseconds")?;

            let mut count = 0_i32;
            call!(library => functions, "get_device_count", (platform.address, &raw mut count))?;
            let device_count =
                count.try_into().with_context(|| format!("get_device_count gives {count}"))?;
            let warnings = warnings.into_iter().flatten().collect();
            Ok(Self {
                library,
                platform,
                functions,
                executor,
                timer,
                name,
                device_type,
                device_count,
                warnings,
            })
        }
    }

    /// Creates a device for `work`, and then destroys it.
    pub fn with_device(&self, ordinal: usize, work: fn(&Device) -> Result<()>) -> Result<()> {
        let Self { library, platform, functions, executor, timer, .. } = *self;
        let device = Table::new("SP_Device", "struct_size ext ordinal 4");
        let request = Table::new("SE_CreateDeviceParams", "struct_size ext ordinal device");
        request.set("ordinal", ordinal).set("device", device.address);
        // SAFETY: the signatures and the layouts are those of the header.
        let attempt = || unsafe {
            call!(library => functions, "create_device", (platform.address, request.address))?;
            device.check_size(&[device.full_size()])?;
            work(&Device { library, executor, timer, this: device.address })?;
            call!(functions, "destroy_device", (platform.address, device.address))
        };
        attempt().with_context(|| format!("on {}:{ordinal}", self.device_type))
    }
}

/// Streams, events and timers are plain addresses.
pub struct Device {
    pub library: &'static Library,
    pub executor: Table,
    pub timer: Table,
    pub this: usize,
}

impl Device {
    /// Makes a stream, an event or a timer with the function `name`.
    pub fn create(&self, name: &str) -> Result<usize> {
        let mut made = 0_usize;
        // SAFETY: each of the three takes the device, a place and a status.
        unsafe { call!(self.library => self.executor, name, (self.this, &raw mut made))? };
        Ok(made)
    }

    /// Calls one of the functions that take a handle and no status, such as `destroy_stream`.
    pub fn release(&self, name: &str, handle: usize) -> Result<()> {
        // SAFETY: the handle is this device's, and is not used again.
        unsafe { call!(self.executor, name, (self.this, handle)) }
    }

    /// Calls one of the functions that take a stream and another handle, such as `record_event`.
    pub fn queue(&self, name: &str, stream: usize, other: usize) -> Result<()> {
        // SAFETY: the handles are this device's.
        unsafe { call!(self.library => self.executor, name, (self.this, stream, other)) }
    }

    /// Calls one of the functions that take a handle and a status, such as `block_host_for_event`.
    pub fn ask(&self, name: &str, handle: usize) -> Result<()> {
        // SAFETY: the handle is this device's.
        unsafe { call!(self.library => self.executor, name, (self.this, handle)) }
    }

    /// Waits for all that is on `stream`.
    pub fn finish(&self, stream: usize) -> Result<()> {
        if self.executor.has("block_host_until_done") {
            self.ask("block_host_until_done", stream)?;
        } else {
            let event = self.create("create_event")?;
            self.queue("record_event", stream, event)?;
            self.ask("block_host_for_event", event)?;
            self.release("destroy_event", event)?;
        }
        self.ask("get_stream_status", stream)
    }

    /// An `SP_DeviceMemoryBase`.
    pub fn allocate(&self, size: usize) -> Result<Table> {
        let memory = Table::new("SP_DeviceMemoryBase", "struct_size ext opaque size payload");
        // SAFETY: the signature is that of the header.
        unsafe { call!(self.executor, "allocate", (self.this, size, 0_i64, memory.address))? };
        ensure!(memory.has("opaque"), "allocate gives no memory for {size} bytes");
        let given = memory.get("size");
        ensure!(given >= size, "allocate sets size to {given} when it is asked for {size} bytes");
        Ok(memory)
    }

    /// Host memory from the plugin, as a copy on a stream may need. It is never freed.
    pub fn host_copy(&self, bytes: &[u8]) -> Result<&'static mut [u8]> {
        // SAFETY: the plugin hands over that many bytes, and all are written before they are read.
        unsafe {
            let memory =
                call!(self.executor, "host_memory_allocate", (self.this, bytes.len()) -> *mut u8)?;
            ensure!(!memory.is_null(), "host_memory_allocate gives null for {} bytes", bytes.len());
            memory.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Ok(std::slice::from_raw_parts_mut(memory, bytes.len()))
        }
    }

    /// Calls a copying function: on `stream`, or else the blocking one. Each end is host memory or
    /// an `SP_DeviceMemoryBase`, as `direction` says.
    pub fn copy(
        &self,
        direction: &str,
        stream: Option<usize>,
        to: usize,
        from: usize,
        size: usize,
    ) -> Result<()> {
        let (library, name) = (self.library, &copy_name(direction, stream));
        // SAFETY: the callers keep both ends alive, and at least that large, until the copy is done.
        unsafe {
            match stream {
                Some(stream) => {
                    call!(library => self.executor, name, (self.this, stream, to, from, size))
                }
                None => call!(library => self.executor, name, (self.this, to, from, size)),
            }
        }
    }

    pub fn upload(&self, bytes: &[u8]) -> Result<Table> {
        let memory = self.allocate(bytes.len())?;
        self.copy("htod", None, memory.address, address(bytes), bytes.len())?;
        Ok(memory)
    }

    pub fn download(&self, memory: Table, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.copy("dtoh", None, bytes.as_mut_ptr().expose_provenance(), memory.address, size)?;
        Ok(bytes)
    }
}

pub fn copy_name(direction: &str, stream: Option<usize>) -> String {
    format!("{}memcpy_{direction}", if stream.is_some() { "" } else { "sync_" })
}

pub fn address(bytes: &[u8]) -> usize {
    bytes.as_ptr().expose_provenance()
}
