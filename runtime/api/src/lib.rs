//! Run TensorFlow models from safe Rust.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/conformance/models")).unwrap();
//! let model = runnel::SavedModel::open("keras3_mlp")?;
//! let x = runnel::Tensor::new(&[1, 12], &[1.0_f32, 0.0].repeat(6))?;
//! let outputs = model.call("serving_default", &[("x", &x)])?;
//! let scores: &[f32] = outputs.get("output_0")?.as_slice()?;
//! assert_eq!(format!("{scores:.3?}"), "[0.242, 0.108, 0.168, 0.246, 0.236]");
//! # Ok::<(), runnel::Error>(())
//! ```
//!
//! [`SavedModel::signatures`] lists what a model takes and gives. A frozen graph has no
//! signatures: read it with [`Graph::open`], and run it by tensor names in a [`Session`]. To
//! train, see [`eager`].

#![warn(missing_docs)]

pub mod eager;
mod graph;
#[doc(hidden)]
pub mod internal;
mod saved_model;
mod session;
mod signature;
mod tensor;
mod wiring;

pub use graph::Graph;
pub use runnel_core::{Code, DType, Element, Error, Result};
pub use saved_model::SavedModel;
pub use session::{Session, SessionOptions};
pub use signature::{Outputs, Signature, TensorSpec};
pub use tensor::Tensor;
