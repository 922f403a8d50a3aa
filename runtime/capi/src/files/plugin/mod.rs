//! Registering a filesystem plugin.

mod abi;
mod file_system;
mod open_files;
mod tables;

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::{Arc, LazyLock, Mutex};

use abi::{Free, PluginInfo, PluginOps};
use file_system::PluginFileSystem;
use runnel::Result;
use runnel::internal::core::error;
use runnel::internal::exec::files::{BlockCache, CacheLimits};
use runnel::internal::files;
use tables::Tables;

use crate::TF_Status;
use crate::boundary::{array, c_str, guard, lock, required, text_argument};
use crate::plugins::SharedLibrary;
use crate::plugins::abi::provided;

/// One cache serves every plugin, so that its limit is the process's.
static CACHE: LazyLock<Result<BlockCache>> =
    LazyLock::new(|| CacheLimits::from_environment().map(BlockCache::new));

static BY_SCHEME: Mutex<BTreeMap<String, Arc<PluginFileSystem>>> = Mutex::new(BTreeMap::new());

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RegisterFilesystemPlugin(path: *const c_char, status: *mut TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    let (path, status) = unsafe { (c_str(path), status.as_mut()) };
    guard(status, (), || {
        let path = required(path, "path")?;
        // SAFETY: the caller vouches for the library's constructors and its entry point.
        let outcome = unsafe {
            let init = SharedLibrary::open(path)?.function(c"TF_InitPlugin");
            register(init.ok_or_else(|| {
                let path = path.to_string_lossy();
                error!(NotFound, "{path} has no TF_InitPlugin, so it is no filesystem plugin")
            })?)
        };
        outcome.map_err(|error| error.context(path.to_string_lossy()))
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_SetFilesystemOption(
    scheme: *const c_char,
    name: *const c_char,
    value: *const c_char,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (scheme, name, value, status) =
        unsafe { (text_argument(scheme, "scheme"), c_str(name), c_str(value), status.as_mut()) };
    guard(status, (), || {
        let scheme = scheme?;
        let plugin = lock(&BY_SCHEME).get(scheme).cloned();
        let plugin = plugin.ok_or_else(|| error!(NotFound, "no plugin serves '{scheme}'"))?;
        plugin.set_option(required(name, "name")?, required(value, "value")?)
    });
}

/// As in TensorFlow, a scheme that is refused does not stop the plugin's others.
///
/// # Safety
/// `init` is a `TF_InitPlugin`.
unsafe fn register(init: unsafe extern "C" fn(*mut PluginInfo)) -> Result<()> {
    let cache = CACHE.as_ref().map_err(Clone::clone)?;
    let mut info = PluginInfo {
        num_schemes: 0,
        ops: ptr::null_mut(),
        plugin_memory_allocate: None,
        plugin_memory_free: None,
    };
    // SAFETY: the plugin fills in `info`, and hands over all that it points to.
    unsafe {
        init(&raw mut info);
        provided(info.plugin_memory_allocate, "plugin_memory_allocate")?;
        let free = provided(info.plugin_memory_free, "plugin_memory_free")?;
        let schemes = provided(array(info.ops, info.num_schemes, "ops").ok(), "ops")?;
        let outcomes = Vec::from_iter(schemes.iter().map(|ops| mount(ops, free, cache)));
        release(&info, schemes, free);
        outcomes.into_iter().collect()
    }
}

/// # Safety
/// `ops` is as a plugin filled it in.
unsafe fn mount(ops: &PluginOps, free: Free, cache: &'static BlockCache) -> Result<()> {
    // SAFETY: the caller vouches for the string and the tables.
    let (scheme, tables) = unsafe { (text_argument(ops.scheme, "scheme")?, Tables::read(ops)) };
    let plugin = tables.and_then(|tables| PluginFileSystem::new(scheme, tables, free, cache));
    let plugin = plugin.map_err(|error| error.context(format_args!("the scheme '{scheme}'")))?;
    files().mount(scheme, plugin.clone())?;
    lock(&BY_SCHEME).insert(scheme.into(), plugin);
    Ok(())
}

/// # Safety
/// `schemes` are those of `info`, and nothing that either points to is used again.
unsafe fn release(info: &PluginInfo, schemes: &[PluginOps], free: Free) {
    let mut blocks: Vec<*mut c_void> = vec![info.ops.cast()];
    for PluginOps { scheme, filesystem, random_access, writable, region } in schemes {
        blocks.push(scheme.cast());
        blocks.extend([
            filesystem.block(),
            random_access.block(),
            writable.block(),
            region.block(),
        ]);
    }
    // Schemes may share a table.
    blocks.sort();
    blocks.dedup();
    // SAFETY: the plugin allocated each block for us to free.
    blocks.into_iter().filter(|it| !it.is_null()).for_each(|block| unsafe { free(block) });
}
