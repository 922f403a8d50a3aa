//! Planning and running graphs, and loading SavedModels. See docs/runtime.md.
//!
//! This crate is internal to Runnel: its API may change in any release.

mod checkpoint;
mod emitter;
mod function;
mod import;
mod import_options;
mod node_defs;
mod ops;
mod passes;
mod placement;
mod plan;
mod saved_model;
mod session;

pub use emitter::GraphEmitter;
pub use import::{decode_graph, import, import_with};
pub use import_options::{ImportOptions, Imported, Source};
pub use ops::OPS;
pub use passes::{Inline, Prune};
pub use saved_model::load_saved_model;
pub use session::{Runtime, Session};
