//! eager/c_api_unified_experimental.h

mod context;
mod op;
mod tensor;

pub use context::*;
pub use op::*;
pub use tensor::*;
