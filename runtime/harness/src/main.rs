//! The runnel command, a client of any library with TensorFlow's C API.
fn main() {}
