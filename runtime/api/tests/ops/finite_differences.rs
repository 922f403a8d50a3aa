//! Compares gradients with central differences, in float64 if the op has that. Each check covers
//! the first and the second derivative, in a graph and on tapes.

use runnel::internal::core::{AttrValue, DType, Emit, PartialShape, Port, Result, Tensor, Value};
use runnel::internal::exec::gradient::add_gradients;
use runnel::internal::proto::FunctionDef;
use runnel::internal::{self, GraphEmitter};
use runnel::{Graph, Session, SessionOptions};

use crate::numbers::{Sequence, reals, with_reals};
use crate::on_tapes::derivatives;

/// The step and the tolerance for an input of this type.
fn accuracy(dtype: DType) -> (f64, f64) {
    if dtype == DType::F32 { (1.0 / 512.0, 2e-3) } else { (1e-6, 1e-6) }
}

/// One input of the op under test.
pub enum Input {
    /// Differentiated: distinct values of this shape, passed through a function.
    Varied(Vec<usize>, fn(f64) -> f64),
    /// Differentiated, for ops that have no float64: values of type float32 or complex128.
    Typed(DType, Vec<usize>),
    /// A constant, such as an axis.
    Fixed(Tensor),
}

/// Values of both signs, between 0.1 and 0.9 in size: clear of the kinks at 0 and 1.
pub fn x(dims: &[usize]) -> Input {
    Input::Varied(dims.to_vec(), |value| value)
}

pub fn int(value: i32) -> Input {
    Input::Fixed(Tensor::scalar(value).unwrap())
}

pub fn ints(values: &[i32]) -> Input {
    Input::Fixed(Tensor::vector(values).unwrap())
}

#[track_caller]
pub fn check(op: &str, inputs: &[Input]) {
    check_with(op, inputs, &[]);
}

#[track_caller]
pub fn check_with(op: &str, inputs: &[Input], attrs: &[(&str, AttrValue)]) {
    check_up_to(2, op, inputs, attrs);
}

/// Checks derivatives up to the given `order`.
#[track_caller]
pub fn check_up_to(order: usize, op: &str, inputs: &[Input], attrs: &[(&str, AttrValue)]) {
    let compute = &|emit: &mut dyn Emit, inputs: &[Value]| {
        let mut outputs = emit.apply(op, inputs, attrs.iter().cloned().collect())?;
        // No gradient flows from the statistics, which follow.
        outputs.truncate(if op.starts_with("FusedBatchNorm") { 1 } else { outputs.len() });
        Ok(outputs)
    };
    Subject { library: &[], inputs, compute }.check(op, order);
}

pub type Compute<'a> = &'a dyn Fn(&mut dyn Emit, &[Value]) -> Result<Vec<Value>>;

/// Any number of ops, which may call the functions of `library`.
pub struct Subject<'a> {
    pub library: &'a [FunctionDef],
    pub inputs: &'a [Input],
    pub compute: Compute<'a>,
}

#[derive(Clone, Copy)]
struct Scope {
    order: usize,
    on_tapes: bool,
    /// By default, that of each input's type.
    tolerance: Option<f64>,
}

impl Scope {
    const FULL: Self = Self { order: 2, on_tapes: true, tolerance: None };
}

impl Subject<'_> {
    #[track_caller]
    pub fn check(&self, name: &str, order: usize) {
        expect_none(name, self.mismatches(Scope { order, ..Scope::FULL }));
    }

    /// For ops that cannot run eagerly.
    #[track_caller]
    pub fn check_graph(&self, name: &str) {
        expect_none(name, self.mismatches(Scope { on_tapes: false, ..Scope::FULL }));
    }

    /// For a first derivative that is computed in float32, from values that are in float64.
    #[track_caller]
    pub fn check_single(&self, name: &str) {
        expect_none(
            name,
            self.mismatches(Scope { order: 1, tolerance: Some(1e-5), ..Scope::FULL }),
        );
    }

    /// Those of its outputs that can vary.
    pub fn outputs(&self, emit: &mut dyn Emit, inputs: &[Value]) -> Result<Vec<Value>> {
        let mut outputs = (self.compute)(emit, inputs)?;
        outputs.retain(|&it| emit.dtype(it).is_float() || emit.dtype(it).is_complex());
        Ok(outputs)
    }

    fn mismatches(&self, Scope { order, on_tapes, tolerance }: Scope) -> Result<Vec<String>> {
        let (mut function, mut in_graph, mut slopes) = (Function::new(self)?, vec![], vec![]);
        for _ in 0..order {
            let (varied, outputs) = (function.feeds.len(), function.outputs.clone());
            in_graph.push(function.differentiate()?);
            let along = |index| function.central_differences(&outputs, varied, index);
            slopes.push((0..varied).map(along).collect::<Result<Vec<_>>>()?);
        }
        let feeds = Vec::from_iter(function.feeds.into_iter().map(|(_, tensor)| tensor));
        let varied = Vec::from_iter(slopes.iter().map(Vec::len));
        let on_tapes = if on_tapes { derivatives(self, &feeds, &varied)? } else { vec![] };

        let mut found = Vec::new();
        for (way, orders) in [("graph", in_graph), ("tape", on_tapes)] {
            for ((order, gradients), slopes) in (1..).zip(orders).zip(&slopes) {
                for (index, gradient) in gradients.iter().enumerate() {
                    let problems = compare(gradient, &feeds[index], &slopes[index], tolerance)?;
                    let place = format!("{way}, order {order}, input {index}");
                    found.extend(problems.iter().map(|problem| format!("{place}: {problem}")));
                }
            }
        }
        Ok(found)
    }
}

#[track_caller]
fn expect_none(name: &str, mismatches: Result<Vec<String>>) {
    match mismatches {
        Ok(found) => assert!(found.is_empty(), "gradient of {name}:\n{}", found.join("\n")),
        Err(error) => panic!("gradient of {name}: {error}"),
    }
}

/// How `gradient` differs from `slopes`, which are those for each real number in `input`.
fn compare(
    gradient: &Tensor,
    input: &Tensor,
    slopes: &[f64],
    tolerance: Option<f64>,
) -> Result<Vec<String>> {
    if (gradient.dtype(), gradient.shape()) != (input.dtype(), input.shape()) {
        return Ok(vec![format!("{input:?} has the gradient {gradient:?}")]);
    }
    let tolerance = tolerance.unwrap_or(accuracy(input.dtype()).1);
    let problem = |(element, (actual, &expected)): (usize, (f64, &f64))| {
        let is_close = (actual - expected).abs() <= tolerance * expected.abs().max(1.0);
        (!is_close).then(|| format!("element {element} is {actual}, not {expected}"))
    };
    Ok(reals(gradient)?.into_iter().zip(slopes).enumerate().filter_map(problem).collect())
}

/// A subject in a graph, or one of its derivatives.
struct Function {
    graph: Graph,
    session: Session,
    sequence: Sequence,
    feeds: Vec<(Port, Tensor)>,
    outputs: Vec<Port>,
}

impl Function {
    fn new(subject: &Subject) -> Result<Self> {
        let graph = Graph::new();
        let session = Session::new(&graph, &SessionOptions::new().threads(1))?;
        let (sequence, feeds, outputs) = Default::default();
        let mut function = Self { graph, session, sequence, feeds, outputs };
        for def in subject.library {
            internal::write(&function.graph).library.add(def.clone())?;
        }
        let mut inputs = Vec::new();
        for input in subject.inputs {
            inputs.push(match input {
                Input::Fixed(tensor) => {
                    function.add(|emit| Ok(vec![emit.constant(tensor.clone())?]))?[0]
                }
                Input::Varied(dims, map) => function.add_feed(DType::F64, dims, *map)?,
                Input::Typed(dtype, dims) => function.add_feed(*dtype, dims, |value| value)?,
            });
        }
        function.outputs = function.add(|emit| {
            let inputs = emit.values_of(inputs)?;
            subject.outputs(emit, &inputs)
        })?;
        Ok(function)
    }

    fn add(
        &self,
        build: impl FnOnce(&mut GraphEmitter) -> Result<Vec<Value>>,
    ) -> Result<Vec<Port>> {
        let (mut graph, registry) = (internal::write(&self.graph), internal::registry()?);
        let mut emit = GraphEmitter::new(&mut graph, &registry);
        Ok(build(&mut emit)?.into_iter().map(|value| emit.port(value)).collect())
    }

    fn add_feed(&mut self, dtype: DType, dims: &[usize], map: fn(f64) -> f64) -> Result<Port> {
        let tensor = self.sequence.tensor(dtype, dims, map)?;
        let attrs = [("dtype", dtype.into()), ("shape", PartialShape::from(tensor.shape()).into())];
        let port = self.add(|emit| Ok(vec![emit.op_with("Placeholder", &[], &attrs)?]))?[0];
        self.feeds.push((port, tensor));
        Ok(port)
    }

    fn run(&self, feeds: &[(Port, Tensor)], fetches: &[Port]) -> Result<Vec<Tensor>> {
        internal::run(&self.session, feeds.to_vec(), fetches, &[])
    }

    /// Becomes the gradient of a weighted sum of the outputs, and returns its value for each feed.
    /// The weights become further feeds, so that the next derivative covers them too.
    fn differentiate(&mut self) -> Result<Vec<Tensor>> {
        let (varied, mut ys) = (self.feeds.clone(), Vec::new());
        for (value, y) in self.run(&varied, &self.outputs)?.into_iter().zip(self.outputs.clone()) {
            ys.push((y, Some(self.add_feed(value.dtype(), value.shape(), |weight| weight)?)));
        }
        // Asking for the gradient of what no output depends on is an error. This has none.
        let xs = Vec::from_iter(varied.iter().map(|&(port, _)| port));
        let zeros = self.add(|emit| {
            let xs = emit.values_of(xs.clone())?;
            xs.into_iter().map(|x| emit.op("ZerosLike", &[x])).collect()
        })?;
        ys.extend(zeros.iter().map(|&zeros| (zeros, None)));

        let found = add_gradients(
            &mut internal::write(&self.graph),
            &*internal::registry()?,
            None,
            &ys,
            &xs,
        )?;
        self.outputs =
            found.into_iter().zip(zeros).map(|(it, zeros)| it.unwrap_or(zeros)).collect();
        self.run(&self.feeds, &self.outputs)
    }

    /// The slopes along feed `index` of the sum of `outputs`, whose weights follow `varied` feeds.
    fn central_differences(
        &self,
        outputs: &[Port],
        varied: usize,
        index: usize,
    ) -> Result<Vec<f64>> {
        let ((feeds, weights), input) = (self.feeds.split_at(varied), &self.feeds[index].1);
        let (start, (step, _)) = (reals(input)?, accuracy(input.dtype()));
        let nudged = |element: usize, by: f64| -> Result<f64> {
            let (mut feeds, mut values, mut sum) = (feeds.to_vec(), start.clone(), 0.0);
            values[element] += by;
            feeds[index].1 = with_reals(input.clone(), &values)?;
            for (output, (_, weight)) in self.run(&feeds, outputs)?.iter().zip(weights) {
                sum += reals(output)?.iter().zip(reals(weight)?).map(|(a, b)| a * b).sum::<f64>();
            }
            Ok(sum)
        };
        (0..start.len())
            .map(|at| Ok((nudged(at, step)? - nudged(at, -step)?) / (2.0 * step)))
            .collect()
    }
}

#[test]
fn a_gradient_that_differs_from_the_slope_is_caught() {
    for (dtype, count) in [(DType::F64, 3), (DType::F32, 3), (DType::Complex128, 6)] {
        let compute: Compute = &|emit, x| Ok(vec![emit.op("StopGradient", x)?]);
        let subject = Subject { library: &[], inputs: &[Input::Typed(dtype, vec![3])], compute };
        assert_eq!(subject.mismatches(Scope { order: 1, ..Scope::FULL }).unwrap().len(), 2 * count);
    }
}
