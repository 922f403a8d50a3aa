//! libtensorflow.so: TensorFlow's C API on the Runnel runtime.
