//! Adding gradients to a graph.

use std::ffi::{c_char, c_int};
use std::ptr;

use runnel::internal::exec::gradient::add_gradients;
use runnel::internal::registry;

use super::consumers::Consumers;
use super::with_graph;
use crate::boundary::{blank_array, lock, text_argument};
use crate::{TF_Graph, TF_Output, TF_Status};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddGradientsWithPrefix(
    graph: *mut TF_Graph,
    prefix: *const c_char,
    y: *mut TF_Output,
    ny: c_int,
    x: *mut TF_Output,
    nx: c_int,
    seeds: *mut TF_Output,
    status: *mut TF_Status,
    gradients: *mut TF_Output,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the arrays' lengths. The results
    // are borrowed only after the other arrays have been read.
    unsafe {
        with_graph(graph, status, (), |graph| {
            let prefix =
                (!prefix.is_null()).then(|| text_argument(prefix, "prefix")).transpose()?;
            let (ys, xs) = (graph.own_ports(y, ny, "y")?, graph.own_ports(x, nx, "x")?);
            let seeds = graph.own_ports(seeds, if seeds.is_null() { 0 } else { ny }, "seeds")?;
            let seeded = ys.into_iter().enumerate().map(|(at, y)| (y, seeds.get(at).copied()));
            let results = blank_array(gradients, nx, TF_Output::NONE, "gradients")?;

            let mut nodes = graph.write();
            // A loop on the way gains inputs.
            *lock(&graph.consumers) = Consumers::default();
            let ports =
                add_gradients(&mut nodes, &*registry()?, prefix, &Vec::from_iter(seeded), &xs)?;
            for (result, port) in results.iter_mut().zip(ports) {
                *result = port.map_or(TF_Output::NONE, |port| graph.output(&nodes, port));
            }
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddGradients(
    graph: *mut TF_Graph,
    y: *mut TF_Output,
    ny: c_int,
    x: *mut TF_Output,
    nx: c_int,
    seeds: *mut TF_Output,
    status: *mut TF_Status,
    gradients: *mut TF_Output,
) {
    // SAFETY: the contract is the same.
    unsafe { TF_AddGradientsWithPrefix(graph, ptr::null(), y, ny, x, nx, seeds, status, gradients) }
}
