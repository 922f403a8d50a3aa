//! logging.h, and the library's own warnings. Both go to stderr, as far as TensorFlow's
//! variables allow.

#[macro_use]
mod variadic;

use std::ffi::{c_char, c_int, c_void};
use std::io::{self, Write};
use std::sync::LazyLock;
use std::{env, ptr, slice};

#[derive(Clone, Copy)]
pub(crate) enum Level {
    Info,
    Warning,
    Error,
    Fatal,
}

static MIN_LEVEL: LazyLock<c_int> = LazyLock::new(|| setting("TF_CPP_MIN_LOG_LEVEL"));
static MAX_VERBOSITY: LazyLock<c_int> = LazyLock::new(|| setting("TF_CPP_MAX_VLOG_LEVEL"));

fn setting(name: &str) -> c_int {
    env::var(name).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

pub(crate) fn write(level: Level, message: &[u8]) {
    let label = match level {
        Level::Info => "info: ",
        Level::Warning => "warning: ",
        Level::Error => "error: ",
        Level::Fatal => "fatal: ",
    };
    if level as c_int >= *MIN_LEVEL {
        // One write, so that threads' lines stay whole.
        _ = io::stderr().write_all(&[label.as_bytes(), message.trim_ascii_end(), b"\n"].concat());
    }
}

variadic!(TF_Log => log);
variadic!(TF_VLog => log_verbosely);
variadic!(TF_DVLog => log_verbosely);

/// What a `va_list` argument is in both of our ABIs: the address of the list.
type Arguments = *mut c_void;

unsafe extern "C" {
    fn vasprintf(text: *mut *mut c_char, format: *const c_char, arguments: Arguments) -> c_int;
}

unsafe extern "C" fn log(level: c_int, format: *const c_char, arguments: Arguments) {
    let levels = [Level::Info, Level::Warning, Level::Error, Level::Fatal];
    let Some(&level) = levels.get(level as usize).filter(|_| !format.is_null()) else { return };
    let mut text = ptr::null_mut();
    // SAFETY: the caller vouches that the arguments fit the format. The text is ours to free.
    unsafe {
        if let Ok(length) = usize::try_from(vasprintf(&mut text, format, arguments)) {
            write(level, slice::from_raw_parts(text.cast(), length));
            libc::free(text.cast());
        }
    }
}

unsafe extern "C" fn log_verbosely(verbosity: c_int, format: *const c_char, arguments: Arguments) {
    if verbosity <= *MAX_VERBOSITY {
        // SAFETY: the contract is the same.
        unsafe { log(Level::Info as c_int, format, arguments) }
    }
}
