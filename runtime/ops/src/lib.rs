//! TensorFlow's ops: schemas, shapes, CPU kernels and gradients.
