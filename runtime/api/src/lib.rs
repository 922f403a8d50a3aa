//! Run TensorFlow models from safe Rust.
//!
//! ```no_run
//! use runnel::{SavedModel, SessionOptions, Tensor};
//!
//! let model = SavedModel::load("my_model", &["serve"], &SessionOptions::new())?;
//! let x = Tensor::new(&[1, 2], &[0.5_f32, 1.5])?;
//! let outputs = model.session().run(&[("serving_default_x", &x)], &["StatefulPartitionedCall:0"])?;
//! println!("{:?}", outputs[0].as_slice::<f32>()?);
//! # Ok::<(), runnel::Error>(())
//! ```

#![warn(missing_docs)]

mod graph;
#[doc(hidden)]
pub mod internal;
mod saved_model;
mod session;
mod tensor;
mod wiring;

pub use graph::Graph;
pub use runnel_core::{Code, DType, Element, Error, Result};
pub use saved_model::SavedModel;
pub use session::{Session, SessionOptions};
pub use tensor::Tensor;
