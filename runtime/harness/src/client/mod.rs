//! Safe wrappers for the C API.

mod library;
mod session;
mod status;
mod tensor;

pub use library::{Buffer, Handle, Library, bytes_at, find as installed_library, text};
pub use session::{Call, Session};
pub use status::Code;
