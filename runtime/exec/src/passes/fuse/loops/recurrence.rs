//! A whole loop as one op, if each step multiplies one state by weights and the rest is elementwise.
//!
//! That covers LSTM, GRU and plain recurrent cells, masked or not. The product of the inputs and
//! their weights does not depend on the state, so it is done for all steps at once beforehand.

use runnel_core::program::{Instruction, Program};
use runnel_core::{AttrValue, DType, NodeId, Port, Result, Shape, Tensor};

use super::super::Rewriter;
use super::super::cuts::Cut;
use super::super::lowering::{Lowering, formula};
use super::super::tensors::{dims, is_float, reshaped, width};
use super::iteration::{Iteration, admits, int};
use super::{hand_on, project};

/// As many as every device allows a program.
const MAX_OUTPUTS: usize = 8;

/// What one of a loop's variables is for.
enum Role {
    Invariant,
    /// Holds its last value.
    Counter(i32),
    /// Holds its place among the states.
    State(usize),
    /// A list that gets an item in each step, and holds that item's place among the sequences.
    Sequence(usize),
    /// A list whose one item is replaced in each step, and holds that item's place among the states.
    Latest(usize),
}

/// What a cell reads that does not depend on the states.
enum Given {
    Whole(Port),
    /// What a `MatMul` gives for each row of a tensor.
    Projected(NodeId, Port),
}

struct Cell<'a> {
    iteration: &'a Iteration,
    steps: usize,
    /// That of each state.
    shape: Shape,
    product: NodeId,
    first_states: Vec<Port>,
    /// The stand-ins for the states that the cell reads, which are the first.
    states: Vec<Port>,
    next_states: Vec<Port>,
    sequences: Vec<Port>,
    roles: Vec<Role>,
}

pub(super) fn fuse(graph: &mut Rewriter, iteration: &Iteration) -> Result<bool> {
    let Some(cell) = Cell::of(graph, iteration) else { return Ok(false) };
    let Some((program, given)) = cell.program(graph) else { return Ok(false) };
    let count = |count: usize| AttrValue::Int(count as i64);
    let attrs = [
        ("steps", count(cell.steps)),
        ("program", (&*program.to_string()).into()),
        ("num_states", count(cell.first_states.len())),
        ("num_given", count(given.len())),
        ("num_sequences", count(cell.sequences.len())),
    ];
    let Some(op) = graph.fused_op(cell.product, "_RunnelRecurrence", attrs) else {
        return Ok(false);
    };
    let mut inputs = [&[graph.input(cell.product, 1)], &cell.first_states[..]].concat();
    for given in given {
        inputs.push(given.add(graph, cell.product)?);
    }
    let fused = graph.add(cell.product, "recurrence", op, inputs);
    cell.replace_loop(graph, fused)?;
    Ok(true)
}

impl<'a> Cell<'a> {
    fn of(graph: &Rewriter, iteration: &'a Iteration) -> Option<Self> {
        let Iteration { node, arguments, results, .. } = iteration;
        let is_state = |port: Port| iteration.is_varying(port.node) && is_float(graph, port);
        let mut slots =
            Vec::from_iter((0..arguments.len()).filter(|&slot| is_state(arguments[slot])));
        let multiplies_state = |&id: &NodeId| {
            let place = |(left, _)| slots.iter().position(|&slot| arguments[slot] == left);
            Some((id, iteration.factors(graph, id).and_then(place)?))
        };
        let (product, place) = iteration.varying.iter().find_map(multiplies_state)?;
        slots.swap(0, place);

        let of_states = |ports: &[Port]| Vec::from_iter(slots.iter().map(|&slot| ports[slot]));
        let mut cell = Self {
            iteration,
            steps: iteration.count(graph).filter(|&steps| steps > 0)?,
            shape: dims(graph, arguments[slots[0]])
                .filter(|it| it.rank() == 2 && it.element_count() > 0)?,
            product,
            first_states: of_states(&graph.node(*node).inputs),
            states: of_states(arguments),
            next_states: of_states(results),
            sequences: vec![],
            roles: vec![],
        };
        for (slot, &argument) in arguments.iter().enumerate() {
            let role = if let Some(place) = slots.iter().position(|&state| state == slot) {
                Role::State(place)
            } else if let Some(start) = iteration.counter_start(graph, argument) {
                Role::Counter((start + i64::try_from(cell.steps).ok()?).try_into().ok()?)
            } else if iteration.is_varying(argument.node) {
                cell.collect(graph, slot)?
            } else {
                Role::Invariant
            };
            cell.roles.push(role);
        }

        let (units, weights) = (cell.shape[1], dims(graph, graph.input(product, 1))?);
        let mut values = cell.states.iter().chain(&cell.next_states).chain(&cell.sequences);
        let fits = matches!(weights[..], [depth, cols] if depth == units && cols > 0 && cols.is_multiple_of(units))
            && graph.node(product).op.attrs().get("transpose_b") == Ok(false)
            && values.all(|&port| {
                is_float(graph, port) && dims(graph, port).as_ref() == Some(&cell.shape)
            })
            && cell.next_states.len() + cell.sequences.len() <= MAX_OUTPUTS;
        fits.then_some(cell)
    }

    /// The role of a list that the loop fills, and that is only stacked afterwards.
    fn collect(&mut self, graph: &Rewriter, slot: usize) -> Option<Role> {
        let Iteration { node, arguments, results, .. } = self.iteration;
        let reserve = graph.node(graph.producer(graph.input(*node, slot), &["TensorListReserve"])?);
        let set = graph.node(graph.producer(results[slot], &["TensorListSetItem"])?);
        let (len, &[list, index, item]) = (int(graph, reserve.inputs[1])?, &set.inputs[..]) else {
            return None;
        };
        let is_stack = |(reader, _): (NodeId, usize)| {
            let (stack, attrs) = (graph.node(reader), graph.node(reader).op.attrs());
            stack.op.name() == "TensorListStack"
                && admits(graph, stack.inputs[1], &self.shape)
                && attrs.get("element_dtype") == Ok(DType::F32)
                && attrs.get("num_elements").is_ok_and(|expected| [-1, len].contains(&expected))
        };
        let fits = list == arguments[slot]
            && admits(graph, reserve.inputs[0], &self.shape)
            && reserve.op.attrs().get("element_dtype") == Ok(DType::F32)
            && !graph.is_fetched(node.output(slot))
            && graph.consumers(node.output(slot)).all(is_stack);
        if !fits {
            return None;
        }
        if len == self.steps as i64 && self.iteration.counter_start(graph, index) == Some(0) {
            self.sequences.push(item);
            return Some(Role::Sequence(self.sequences.len() - 1));
        }
        (len == 1 && int(graph, index)? == 0).then(|| {
            Role::Latest(self.next_states.iter().position(|&next| next == item).unwrap_or_else(
                || {
                    // Nothing reads this state, so any first value will do.
                    self.first_states.push(self.first_states[0]);
                    self.next_states.push(item);
                    self.next_states.len() - 1
                },
            ))
        })
    }

    fn program(&self, graph: &Rewriter) -> Option<(Program, Vec<Given>)> {
        let is_inside = |node: NodeId| {
            let is_lowered = formula(graph, node).is_some()
                || Cut::of_columns(graph, node.output(0)).is_some()
                || graph.op_name(node) == "Tile";
            self.iteration.is_varying(node) && is_lowered
        };
        let mut known = [&[self.product.output(0)], &self.states[..]].concat();
        known.resize(1 + self.first_states.len(), self.states[0]);
        let outputs = [&self.next_states[..], &self.sequences].concat();
        let (program, inputs) = Lowering::run(graph, &is_inside, known.clone(), &outputs)?;

        // A thread has only its own units of the gates and states.
        let units = self.shape[1];
        let is_aligned = |instruction: &Instruction| match *instruction {
            Instruction::Input(0) => width(graph, inputs[0]) == Some(units),
            Instruction::Columns { input, start, len } if input < known.len() => {
                len == units && start.is_multiple_of(units)
            }
            _ => true,
        };
        let given = inputs[known.len()..]
            .iter()
            .map(|&port| self.given(graph, port))
            .collect::<Option<_>>()?;
        // No timeout can interrupt the op, so its steps must be those of some tensor.
        let is_bounded =
            inputs[known.len()..].iter().any(|port| self.iteration.is_varying(port.node));
        (is_bounded && program.instructions.iter().all(is_aligned)).then_some((program, given))
    }

    fn given(&self, graph: &Rewriter, port: Port) -> Option<Given> {
        let all_steps = |port| {
            let item = self.iteration.items.get(&port)?;
            let fits = self.iteration.counter_start(graph, item.index) == Some(0)
                && matches!(dims(graph, item.rows)?[..], [steps, _, _] if steps == self.steps);
            fits.then_some(item.rows)
        };
        if !self.iteration.is_varying(port.node) {
            return Some(Given::Whole(port));
        }
        match self.iteration.factors(graph, port.node) {
            Some((item, _)) => Some(Given::Projected(port.node, all_steps(item)?)),
            None => all_steps(port).map(Given::Whole),
        }
    }

    /// A list's place among the results goes to what stacking it would give.
    fn replace_loop(&self, graph: &mut Rewriter, fused: NodeId) -> Result<()> {
        let (node, mut results, mut stacks) = (self.iteration.node, Vec::new(), Vec::new());
        for (slot, role) in self.roles.iter().enumerate() {
            let readers = Vec::from_iter(
                graph.consumers(node.output(slot)).map(|(reader, _)| (reader, slot)),
            );
            results.push(match *role {
                _ if readers.is_empty() && !graph.is_fetched(node.output(slot)) => fused.output(0),
                Role::Invariant => graph.input(node, slot),
                Role::Counter(last) => graph.add_constant(node, "count", Tensor::scalar(last)?)?,
                Role::State(place) => fused.output(place),
                Role::Sequence(place) => fused.output(self.first_states.len() + place),
                Role::Latest(place) => {
                    reshaped(graph, fused, fused.output(place), &[1, self.shape[0], self.shape[1]])?
                }
            });
            if matches!(role, Role::Sequence(_) | Role::Latest(_)) {
                stacks.extend(readers);
            }
        }
        hand_on(graph, node, results)?;
        stacks.into_iter().try_for_each(|(stack, slot)| graph.forward(stack, node.output(slot)))
    }
}

impl Given {
    fn add(self, graph: &mut Rewriter, beside: NodeId) -> Result<Port> {
        match self {
            Self::Projected(product, rows) => project(graph, product, rows),
            Self::Whole(port) if is_float(graph, port) => Ok(port),
            Self::Whole(mask) => {
                let types = [("SrcT", DType::Bool.into()), ("DstT", DType::F32.into())];
                Ok(graph.add(beside, "mask", graph.bind("Cast", types)?, vec![mask]).output(0))
            }
        }
    }
}
