//! Compares an op's gradient with central differences of the op itself, in float64 if it has that.

use runnel::internal::core::{
    AttrValue, Complex64, DType, Emit, PartialShape, Port, Result, Tensor,
};
use runnel::internal::{self, GraphEmitter};
use runnel::{Graph, Session, SessionOptions};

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
    match mismatches(op, inputs, attrs) {
        Ok(found) => assert!(found.is_empty(), "gradient of {op}:\n{}", found.join("\n")),
        Err(error) => panic!("gradient of {op}: {error}"),
    }
}

/// Numbers that never repeat, from the multiples of the golden ratio.
#[derive(Default)]
struct Sequence(f64);

impl Sequence {
    fn tensor(&mut self, dtype: DType, dims: &[usize], map: fn(f64) -> f64) -> Result<Tensor> {
        let zeros = Tensor::zeros(dtype, dims)?;
        let mut values = reals(&zeros)?;
        values.fill_with(|| {
            self.0 = (self.0 + 0.618_033_988_749_895).fract();
            let centred = self.0 * 2.0 - 1.0;
            map((0.1 + 0.8 * centred.abs()).copysign(centred))
        });
        with_reals(zeros, &values)
    }
}

/// The real numbers in a tensor: two for each complex one, and none for types not differentiated.
fn reals(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(match tensor.dtype() {
        DType::F32 => tensor.as_slice::<f32>()?.iter().map(|&x| x.into()).collect(),
        DType::F64 => tensor.as_slice()?.to_vec(),
        DType::Complex128 => {
            tensor.as_slice::<Complex64>()?.iter().flat_map(|z| [z.re, z.im]).collect()
        }
        _ => Vec::new(),
    })
}

/// Undoes [`reals`].
fn with_reals(like: Tensor, values: &[f64]) -> Result<Tensor> {
    let (dtype, dims) = (like.dtype(), like.shape());
    match dtype {
        DType::F32 => {
            Tensor::from_slice(dims, &values.iter().map(|&x| x as f32).collect::<Vec<_>>())
        }
        DType::F64 | DType::Complex128 => Tensor::vector(values)?.bitcast(dtype, dims),
        _ => Ok(like),
    }
}

/// The function under test is the sum of the op's outputs, weighted at random. Of float32 outputs
/// only the first counts, as the others are batch normalization's statistics.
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
            let tensor = match input {
                Input::Fixed(tensor) => {
                    values.push(emit.constant(tensor.clone())?);
                    continue;
                }
                Input::Varied(dims, map) => sequence.tensor(DType::F64, dims, *map)?,
                Input::Typed(dtype, dims) => sequence.tensor(*dtype, dims, |value| value)?,
            };
            let shape = PartialShape::from(tensor.shape());
            let attrs = [("dtype", tensor.dtype().into()), ("shape", shape.into())];
            let placeholder = emit.op_with("Placeholder", &[], &attrs)?;
            feeds.push((emit.port(placeholder), tensor));
            values.push(placeholder);
        }
        let outputs = emit.apply(op, &values, attrs.iter().cloned().collect())?;
        outputs.into_iter().map(|value| emit.port(value)).collect()
    };

    let is_single = feeds.iter().any(|(_, tensor)| tensor.dtype() == DType::F32);
    let weight = |(index, output): (usize, Tensor)| match output.dtype() {
        DType::F32 if index > 0 || !is_single => Tensor::zeros(DType::F32, output.shape()),
        dtype => sequence.tensor(dtype, output.shape(), |value| value),
    };
    let weights = run(&feeds, &outputs)?.into_iter().enumerate().map(weight);
    let weights: Vec<_> = weights.collect::<Result<_>>()?;
    let loss = |feeds: &[(Port, Tensor)]| -> Result<f64> {
        let mut sum = 0.0;
        for (output, weight) in run(feeds, &outputs)?.iter().zip(&weights) {
            sum += reals(output)?.iter().zip(reals(weight)?).map(|(a, b)| a * b).sum::<f64>();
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
            .filter(|(_, input)| !matches!(input, Input::Fixed(_)));
        varied.map(|(gradient, _)| gradient.map(|value| emit.port(value))).collect()
    };

    let mut found = Vec::new();
    for (index, gradient) in gradients.into_iter().enumerate() {
        let input = &feeds[index].1;
        let (shape, (step, tolerance)) = (input.shape(), accuracy(input.dtype()));
        let gradient = match gradient {
            Some(port) => run(&feeds, &[port])?.remove(0),
            None => Tensor::zeros(input.dtype(), shape)?,
        };
        if gradient.shape() != shape {
            found.push(format!(
                "varied input {index} has shape {shape}, its gradient {}",
                gradient.shape()
            ));
            continue;
        }
        for (element, actual) in reals(&gradient)?.into_iter().enumerate() {
            let nudged = |by: f64| {
                let (mut feeds, mut values) = (feeds.clone(), reals(input)?);
                values[element] += by;
                feeds[index].1 = with_reals(input.clone(), &values)?;
                loss(&feeds)
            };
            let expected = (nudged(step)? - nudged(-step)?) / (2.0 * step);
            let is_close = (actual - expected).abs() <= tolerance * expected.abs().max(1.0);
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

#[test]
fn other_types_are_checked_too() {
    for (dtype, count) in [(DType::F32, 3), (DType::Complex128, 6)] {
        let inputs = [Input::Typed(dtype, vec![3])];
        assert_eq!(mismatches("StopGradient", &inputs, &[]).unwrap().len(), count);
    }
}
