//! Tensors, graphs, the op registry and the traits that join the runtime's parts.
