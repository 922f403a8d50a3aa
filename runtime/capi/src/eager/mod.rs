//! eager/c_api.h, eager/c_api_experimental.h and eager/dlpack.h

mod attributes;
mod cancellation;
mod context;
mod custom_device;
mod dlpack;
mod executor;
mod full_type;
mod functions;
mod handle;
mod memory;
mod op;
mod switches;

pub use attributes::*;
pub use cancellation::*;
pub use context::*;
pub use custom_device::*;
pub use dlpack::*;
pub use executor::*;
pub use full_type::*;
pub use functions::*;
pub use handle::*;
pub use memory::*;
pub use op::*;
pub use switches::*;
