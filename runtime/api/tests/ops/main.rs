//! Checks that apply to every op: its gradient, its shape function and its schema.

mod coverage;
mod finite_differences;
mod function_gradients;
mod gradients;
mod layer_gradients;
mod list_gradients;
mod maths_edges;
mod maths_gradients;
mod movement_gradients;
mod numbers;
mod on_tapes;
mod schemas;
mod shapes;
mod single_precision;
mod sparse_gradients;
