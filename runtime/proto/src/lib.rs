//! The protocol buffer messages that TensorFlow's files and C API use.
