//! Safe wrappers for the C API, which hold all of the command's `unsafe` code.

mod library;
mod session;
mod tensor;

pub use library::{Library, find as installed_library};
pub use session::{Call, Session};
