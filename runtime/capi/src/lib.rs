//! libtensorflow.so: TensorFlow's C API on the Runnel runtime. See docs/c-api.md.
//!
//! The C functions are the interface, and the headers in `runtime/include` describe each one.
//! As a Rust crate this is internal to Runnel: its API may change in any release.
//!
//! # Safety
//!
//! Every function has the same contract. A handle is null or live and from this library; a
//! string is null or ends with a NUL; an array is null or as long as its count says; and nothing
//! that a call changes or deletes is in use on another thread, except graphs and sessions, which
//! have locks.

#![allow(non_camel_case_types)]
#![allow(clippy::missing_safety_doc, reason = "the crate's documentation states it once")]

mod api_def;
mod attr_values;
mod boundary;
mod buffer;
mod checkpoint;
mod debug_strings;
mod deprecated_session;
mod devices;
mod eager;
mod extensions;
mod files;
mod graph;
mod library;
mod log;
mod messages;
mod option_presets;
mod partial_run;
mod plugins;
mod registry;
mod server;
mod session;
mod status;
mod system;
mod tape;
mod tensor;
mod tensor_memory;
mod tstring;
mod unified;
mod version;

pub use api_def::*;
pub use buffer::*;
pub use checkpoint::*;
pub use debug_strings::*;
pub use deprecated_session::*;
pub use devices::*;
pub use eager::*;
pub use extensions::*;
pub use files::*;
pub use graph::*;
pub use library::*;
pub use option_presets::*;
pub use partial_run::*;
pub use plugins::*;
pub use registry::*;
pub use server::*;
pub use session::*;
pub use status::*;
pub use system::*;
pub use tape::*;
pub use tensor::*;
pub use tstring::*;
pub use unified::*;
pub use version::*;
