//! Building graphs: one node at a time, or a whole loop or function.

mod constants;
mod draft;
mod function_def;
mod trace;
mod while_loop;

pub use constants::constant_sources;
pub use draft::{Draft, Input};
pub use function_def::FunctionParts;
use runnel_core::{DType, Graph, Port, Result, ensure, error};
pub use trace::{Trace, with_absent};
pub use while_loop::{LoopPart, add_while_loop};

use crate::import_options::{is_valid_name, scopes};

/// The type of an output, which is unknown only if its op is missing.
pub fn dtype_of(graph: &Graph, port: Port) -> Result<DType> {
    graph.port_type(port).map(|port_type| port_type.dtype).ok_or_else(|| {
        let node = &*graph[port.node];
        error!(Unimplemented, "{node} is not implemented, so the types of its outputs are unknown")
    })
}

/// `base`, or else `base_1` and so on: the first that no node is named by or lies under.
pub(crate) fn free_scope(graph: &Graph, base: &str) -> Result<String> {
    ensure!(is_valid_name(base), "'{base}' is not a valid name");
    let names = graph.nodes().iter().filter(|node| node.name.starts_with(base));
    let used: std::collections::HashSet<_> = names.flat_map(|node| scopes(&node.name)).collect();
    let (mut scope, mut number) = (base.to_owned(), 0);
    while used.contains(scope.as_str()) {
        number += 1;
        scope = format!("{base}_{number}");
    }
    Ok(scope)
}
