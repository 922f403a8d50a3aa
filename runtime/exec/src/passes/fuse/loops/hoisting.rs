//! Moving out of a loop what is the same in every iteration, and the products of its inputs.

use std::collections::HashMap;

use runnel_core::{
    AttrValue, DType, FunctionRef, Graph, NodeId, NodeSpec, Port, Result, Tensor, error,
};

use super::super::Rewriter;
use super::super::tensors::{dims, scalar};
use super::iteration::{Item, Iteration};
use super::{IS_HOISTED, hand_on};
use crate::building::FunctionParts;
use crate::passes::add_placeholder;

/// Tells whether it changed the loop.
pub(super) fn hoist(graph: &mut Rewriter, iteration: &Iteration) -> Result<bool> {
    let Iteration { node, arguments, results, .. } = iteration;
    let changing = Vec::from_iter(
        (0..arguments.len()).filter(|&slot| iteration.is_varying(arguments[slot].node)),
    );
    // What was inferred for the first iteration must hold for all. And a loop that never runs must
    // not meet the errors of its body.
    let keeps_shapes =
        changing.iter().all(|&slot| graph.shape(arguments[slot]) == graph.shape(results[slot]));
    let Some(steps) = iteration.count(graph).filter(|&steps| steps > 0 && keeps_shapes) else {
        return Ok(false);
    };
    let mut items = iteration.items.clone();
    for &product in &iteration.varying {
        if let Some((left, _)) = iteration.factors(graph, product)
            && let Some(&Item { rows, index }) = iteration.items.get(&left)
            && graph.shape(rows).dim(0) <= Some(steps)
            && dims(graph, product.output(0)).is_some()
        {
            items.insert(
                product.output(0),
                Item { rows: super::project(graph, product, rows)?, index },
            );
        }
    }
    if items.len() == iteration.items.len() && !iteration.has_invariant_work {
        return Ok(false);
    }

    let mut rest =
        Remainder { graph, function: Graph::default(), copies: HashMap::new(), variables: vec![] };
    for &slot in &changing {
        rest.add_variable(arguments[slot], rest.graph.input(*node, slot))?;
    }
    for &varying in &iteration.varying {
        rest.copy(varying, items.get(&varying.output(0)).copied())?;
    }
    let next = changing.iter().map(|&slot| rest.port(results[slot])).collect::<Result<Vec<_>>>()?;
    let condition = rest.port(iteration.condition)?;
    let unchanged = rest.variables[changing.len()..].iter().map(|variable| variable.inner);
    let body = next.into_iter().chain(unchanged).collect();
    let (body, cond) = (rest.export("body", body)?, rest.export("cond", vec![condition])?);

    let inputs = Vec::from_iter(rest.variables.iter().map(|variable| variable.outer));
    let types = Vec::from_iter(inputs.iter().filter_map(|&port| graph.dtype(port)));
    let attrs = [("T", types.into()), ("body", body), ("cond", cond), (IS_HOISTED, true.into())];
    let shorter = graph.add(*node, "hoisted", graph.bind("StatelessWhile", attrs)?, inputs);
    let result = |slot| match changing.binary_search(&slot) {
        Ok(place) => shorter.output(place),
        Err(_) => graph.input(*node, slot),
    };
    let results = (0..arguments.len()).map(result).collect();
    hand_on(graph, *node, results)?;
    Ok(true)
}

/// The work that stays in the loop, as a graph from which to make its functions.
struct Remainder<'a, 'g> {
    graph: &'a mut Rewriter<'g>,
    function: Graph,
    copies: HashMap<Port, Port>,
    variables: Vec<Variable>,
}

struct Variable {
    /// The first value.
    outer: Port,
    inner: Port,
}

impl Remainder<'_, '_> {
    fn add_variable(&mut self, port: Port, outer: Port) -> Result<Port> {
        let dtype =
            self.graph.dtype(port).ok_or_else(|| error!(Internal, "a tensor has no type"))?;
        let name = format!("variable_{}", self.variables.len());
        let inner =
            add_placeholder(&mut self.function, &self.graph.machine().registry, name, dtype)?;
        self.variables.push(Variable { outer, inner });
        self.copies.insert(port, inner);
        Ok(inner)
    }

    /// Anything from outside becomes a variable, so that one function serves for every shape. Only
    /// scalar factors are copied, for the fusions to find.
    fn port(&mut self, port: Port) -> Result<Port> {
        match (self.copies.get(&port), scalar(self.graph, port)) {
            (Some(&copy), _) => Ok(copy),
            (None, Some(value)) => self.constant(Tensor::scalar(value)?),
            (None, None) => self.add_variable(port, port),
        }
    }

    fn constant(&mut self, value: Tensor) -> Result<Port> {
        let spec = NodeSpec::new("constant", self.graph.constant_op(value)?, vec![]);
        Ok(self.add(spec)?.output(0))
    }

    fn add(&mut self, mut spec: NodeSpec) -> Result<NodeId> {
        spec.name = self.function.unique_name(spec.name);
        self.function.add_inferred(spec, Default::default())
    }

    /// Copies a node or, if it stands for an `item`, reads that instead.
    fn copy(&mut self, id: NodeId, item: Option<Item>) -> Result<()> {
        if self.copies.contains_key(&id.output(0)) {
            return Ok(());
        }
        let mut spec = self.graph.node(id).clone();
        if let Some(Item { rows, index }) = item {
            let types = [
                ("Tparams", spec.op.output_types()[0].dtype),
                ("Tindices", DType::I32),
                ("Taxis", DType::I32),
            ];
            spec.op =
                self.graph.bind("GatherV2", types.map(|(name, dtype)| (name, dtype.into())))?;
            spec.inputs =
                vec![self.port(rows)?, self.port(index)?, self.constant(Tensor::scalar(0_i32)?)?];
        } else {
            spec.inputs = spec.inputs.iter().map(|&port| self.port(port)).collect::<Result<_>>()?;
        }
        let (outputs, copy) = (0..spec.op.output_types().len(), self.add(spec)?);
        self.copies.extend(outputs.map(|index| (id.output(index), copy.output(index))));
        Ok(())
    }

    /// Adds the function that gives `results` to the library. A plan drops the nodes it does not need.
    fn export(&mut self, name: &str, results: Vec<Port>) -> Result<AttrValue> {
        let parts = FunctionParts {
            name: &format!("runnel_hoisted_{name}"),
            description: "",
            append_hash: true,
            body: None,
            inputs: self.variables.iter().map(|variable| variable.inner).collect(),
            outputs: results.into_iter().map(|port| (port, None)).collect(),
            control_outputs: vec![],
        };
        let function = parts.to_function_def(&self.function)?;
        let name = function.signature.name.clone();
        self.graph.library_mut().add(function)?;
        Ok(AttrValue::Function(FunctionRef { name, ..FunctionRef::default() }))
    }
}
