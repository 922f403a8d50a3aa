//! Compares an op's gradient with central differences of the op itself, in float64.

use runnel::internal::core::{AttrValue, DType, Emit, PartialShape, Port, Result, Tensor};
use runnel::internal::{self, GraphEmitter};
use runnel::{Graph, Session, SessionOptions};

const STEP: f64 = 1e-6;
const TOLERANCE: f64 = 1e-6;

/// One input of the op under test.
pub enum Input {
    /// Differentiated: distinct values of this shape, passed through a function.
    Varied(Vec<usize>, fn(f64) -> f64),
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
    match mismatches(op, inputs, attrs) {
        Ok(found) => assert!(found.is_empty(), "gradient of {op}:\n{}", found.join("\n")),
        Err(error) => panic!("gradient of {op}: {error}"),
    }
}

/// Numbers that never repeat, from the multiples of the golden ratio.
#[derive(Default)]
struct Sequence(f64);

impl Sequence {
    fn tensor(&mut self, dims: &[usize], map: fn(f64) -> f64) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(DType::F64, dims)?;
        tensor.as_mut_slice()?.fill_with(|| {
            self.0 = (self.0 + 0.618_033_988_749_895).fract();
            let centred = self.0 * 2.0 - 1.0;
            map((0.1 + 0.8 * centred.abs()).copysign(centred))
        });
        Ok(tensor)
    }
}

/// The function under test is the sum of the op's float64 outputs, weighted at random.
fn mismatches(op: &str, inputs: &[Input], attrs: &[(&str, AttrValue)]) -> Result<Vec<String>> {
    let (graph, registry, mut sequence) =
        (Graph::new(), internal::registry()?, Sequence::default());
    let session = Session::new(&graph, &SessionOptions::new().threads(1))?;
    let run = |feeds: &[(Port, Tensor)], fetches: &[Port]| {
        internal::run(&session, feeds.to_vec(), fetches, &[])
    };

    let mut feeds = Vec::new();
    let outputs: Vec<Port> = {
        let mut graph = internal::write(&graph);
        let mut emit = GraphEmitter::new(&mut graph, &registry);
        let mut values = Vec::new();
        for input in inputs {
            values.push(match input {
                Input::Fixed(tensor) => emit.constant(tensor.clone())?,
                Input::Varied(dims, map) => {
                    let tensor = sequence.tensor(dims, *map)?;
                    let shape = PartialShape::from(tensor.shape());
                    let attrs = [("dtype", DType::F64.into()), ("shape", shape.into())];
                    let placeholder = emit.op_with("Placeholder", &[], &attrs)?;
                    feeds.push((emit.port(placeholder), tensor));
                    placeholder
                }
            });
        }
        let outputs = emit.apply(op, &values, attrs.iter().cloned().collect())?;
        outputs.into_iter().map(|value| emit.port(value)).collect()
    };

    let weight = |output: Tensor| match output.dtype() {
        DType::F64 => sequence.tensor(output.shape(), |value| value),
        dtype => Tensor::zeros(dtype, output.shape()),
    };
    let weights: Vec<_> = run(&feeds, &outputs)?.into_iter().map(weight).collect::<Result<_>>()?;
    let loss = |feeds: &[(Port, Tensor)]| -> Result<f64> {
        let mut sum = 0.0;
        for (output, weight) in run(feeds, &outputs)?.iter().zip(&weights) {
            if let (Ok(output), Ok(weight)) = (output.as_slice::<f64>(), weight.as_slice::<f64>()) {
                sum += output.iter().zip(weight).map(|(a, b)| a * b).sum::<f64>();
            }
        }
        Ok(sum)
    };

    let gradients: Vec<Option<Port>> = {
        let mut graph = internal::write(&graph);
        let mut emit = GraphEmitter::new(&mut graph, &registry);
        let upstream: Vec<_> =
            weights.iter().map(|weight| emit.constant(weight.clone())).collect::<Result<_>>()?;
        let gradients = emit.backward(outputs[0].node, &upstream)?;
        let varied = gradients
            .into_iter()
            .zip(inputs)
            .filter(|(_, input)| matches!(input, Input::Varied(..)));
        varied.map(|(gradient, _)| gradient.map(|value| emit.port(value))).collect()
    };

    let mut found = Vec::new();
    for (index, gradient) in gradients.into_iter().enumerate() {
        let shape = feeds[index].1.shape();
        let gradient = match gradient {
            Some(port) => run(&feeds, &[port])?.remove(0),
            None => Tensor::zeros(DType::F64, shape)?,
        };
        if gradient.shape() != shape {
            found.push(format!(
                "varied input {index} has shape {shape}, its gradient {}",
                gradient.shape()
            ));
            continue;
        }
        for (element, &actual) in gradient.as_slice::<f64>()?.iter().enumerate() {
            let nudged = |by: f64| {
                let mut feeds = feeds.clone();
                feeds[index].1.as_mut_slice::<f64>()?[element] += by;
                loss(&feeds)
            };
            let expected = (nudged(STEP)? - nudged(-STEP)?) / (2.0 * STEP);
            let is_close = (actual - expected).abs() <= TOLERANCE * expected.abs().max(1.0);
            if !is_close {
                found.push(format!(
                    "varied input {index}, element {element}: {actual}, not {expected}"
                ));
            }
        }
    }
    Ok(found)
}

#[test]
fn a_gradient_that_differs_from_the_slope_is_caught() {
    assert_eq!(mismatches("StopGradient", &[x(&[3])], &[]).unwrap().len(), 3);
}
