//! Building a TensorFlow 1 loop around copies of two other graphs.

use std::collections::HashSet;

use runnel_core::{DType, Facts, Graph, Port, Registry, Result, ensure};
use runnel_proto::GraphDef;

use super::{Draft, Input, dtype_of, free_scope};
use crate::{ImportOptions, Source, export, import_with};

/// The condition or the body of a loop.
pub struct LoopPart {
    def: GraphDef,
    /// The placeholders that stand for the loop's variables.
    inputs: Vec<String>,
    outputs: Vec<(String, usize)>,
}

impl LoopPart {
    pub fn new(graph: &Graph, inputs: &[Port], outputs: &[Port]) -> Result<Self> {
        let name = |port: &Port| graph[port.node].name.clone();
        let inputs: Vec<_> = inputs.iter().map(name).collect();
        let replaced: HashSet<_> = inputs.iter().collect();
        let mut def = export::graph_def(graph)?;
        def.node.retain(|node| !replaced.contains(&node.name));
        let outputs = outputs.iter().map(|port| (name(port), port.index)).collect();
        Ok(Self { def, inputs, outputs })
    }

    /// Copies the part into `graph`, reading `variables`, and returns its outputs.
    fn splice(
        self,
        graph: &mut Graph,
        registry: &Registry,
        prefix: String,
        variables: &[Port],
    ) -> Result<Vec<Port>> {
        let mut options =
            ImportOptions { prefix, return_outputs: self.outputs, ..Default::default() };
        for (input, port) in self.inputs.iter().zip(variables) {
            for (from, to) in [(Some(0), Some(port.index)), (None, None)] {
                let to = Source { node: graph[port.node].name.clone(), output: to };
                options.input_map.insert(Source { node: input.clone(), output: from }, to);
            }
        }
        // The edge brings constants into the loop's frame, and stops them when the loop ends.
        options.control_dependencies.push(graph[variables[0].node].name.clone());
        Ok(import_with(graph, registry, self.def, &options)?.outputs)
    }
}

/// Adds `while (condition) variables = body` under the scope `name`, or on failure nothing.
/// Returns the variables' last values.
pub fn add_while_loop(
    graph: &mut Graph,
    registry: &Registry,
    name: &str,
    initial: &[Port],
    condition: LoopPart,
    body: LoopPart,
) -> Result<Vec<Port>> {
    ensure!(!initial.is_empty(), "a loop needs at least one variable");
    let scope = free_scope(graph, name)?;
    graph.atomically(|graph| {
        let mut builder = Builder { graph, registry, scope: &scope };
        let entered = builder.each("Enter", initial, |draft, port| {
            draft.inputs.push(Input::One(port));
            draft.attrs.set("frame_name", scope.as_str());
        })?;
        // The second input is a stand-in, until the node that closes the loop exists.
        let merged = builder.each("Merge", &entered, |draft, port| {
            draft.inputs.push(Input::List(vec![port, port]));
        })?;
        for &port in &merged {
            builder.graph.edit_facts(port, |facts| *facts = Facts::default())?;
        }

        let test = condition.splice(builder.graph, registry, format!("{scope}/cond"), &merged)?;
        let dtype = dtype_of(builder.graph, test[0])?;
        ensure!(dtype == DType::Bool, "the loop's condition must be bool, not {dtype}");
        let test = builder.unary("LoopCond", &test)?[0];
        let ended = builder.each("Switch", &merged, |draft, port| {
            draft.inputs.extend([Input::One(port), Input::One(test)]);
        })?;

        let continued: Vec<_> = ended.iter().map(|port| port.node.output(1)).collect();
        let current = builder.unary("Identity", &continued)?;
        let next = body.splice(builder.graph, registry, format!("{scope}/body"), &current)?;
        for (merge, next) in merged.iter().zip(builder.unary("NextIteration", &next)?) {
            builder.graph.close_loop(merge.node, 1, next)?;
        }
        builder.unary("Exit", &ended)
    })
}

struct Builder<'a> {
    graph: &'a mut Graph,
    registry: &'a Registry,
    scope: &'a str,
}

impl Builder<'_> {
    /// Adds one `op` for each port, and returns their first outputs.
    fn each(
        &mut self,
        op: &str,
        ports: &[Port],
        wire: impl Fn(&mut Draft, Port),
    ) -> Result<Vec<Port>> {
        let add = |(index, &port)| {
            let suffix = if index == 0 { String::new() } else { format!("_{index}") };
            let mut draft = Draft::new(op, format!("{}/{op}{suffix}", self.scope));
            wire(&mut draft, port);
            draft.add_to(self.graph, self.registry).map(|id| id.output(0))
        };
        ports.iter().enumerate().map(add).collect()
    }

    fn unary(&mut self, op: &str, ports: &[Port]) -> Result<Vec<Port>> {
        self.each(op, ports, |draft, port| draft.inputs.push(Input::One(port)))
    }
}
