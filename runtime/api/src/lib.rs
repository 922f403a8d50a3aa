//! Run TensorFlow models from safe Rust.
