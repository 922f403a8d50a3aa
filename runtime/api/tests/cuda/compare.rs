//! Small graphs, run on the GPU and held to the CPU's results.

use runnel::internal::core::{AttrValue, Attrs, DType, Emit, Port, Tensor, Value};
use runnel::internal::proto::{ConfigProto, Message};
use runnel::internal::{self, GraphEmitter};
use runnel::{Graph, Result, Session, SessionOptions};

use crate::emulator::{DOWNLOAD, counting};

/// Asks for `gpus` GPUs at most.
pub fn options(gpus: i32, change: impl FnOnce(&mut ConfigProto)) -> SessionOptions {
    let mut config = ConfigProto { intra_op_parallelism_threads: 1, ..ConfigProto::default() };
    config.device_count.insert("GPU".into(), gpus);
    change(&mut config);
    SessionOptions::from_config(&config.encode_to_vec()).unwrap()
}

/// Floats from -1 to 1, which differ from one shape to another.
pub fn x(dims: &[usize]) -> Tensor {
    let mut state = dims.iter().fold(1_u32, |seed, &size| seed.wrapping_mul(31) + size as u32);
    let mut tensor = Tensor::zeros(DType::F32, dims).unwrap();
    tensor.as_mut_slice().unwrap().fill_with(|| {
        state = state.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        (state >> 8) as f32 / (1 << 23) as f32 - 1.0
    });
    tensor
}

pub fn bools(dims: &[usize]) -> Tensor {
    let values = Vec::from_iter(x(dims).as_slice::<f32>().unwrap().iter().map(|&it| it > -0.5));
    Tensor::from_slice(dims, &values).unwrap()
}

pub fn ints(values: &[i32]) -> Tensor {
    Tensor::vector(values).unwrap()
}

pub fn int(value: i32) -> Tensor {
    Tensor::scalar(value).unwrap()
}

pub fn list(values: &[i64]) -> AttrValue {
    values.into()
}

/// A graph whose inputs are all fed, so that the optimizer cannot compute it beforehand.
pub struct Case {
    pub graph: Graph,
    pub feeds: Vec<(Port, Tensor)>,
    pub fetches: Vec<Port>,
}

impl Case {
    pub fn new(
        inputs: &[Tensor],
        build: impl FnOnce(&mut dyn Emit, &[Value]) -> Result<Vec<Value>>,
    ) -> Self {
        let (graph, registry) = (Graph::new(), internal::registry().unwrap());
        let mut nodes = internal::write(&graph);
        let mut emit = GraphEmitter::new(&mut nodes, &registry);
        let mut feed =
            |input: &Tensor| emit.op_with("Placeholder", &[], &[("dtype", input.dtype().into())]);
        let values = Vec::from_iter(inputs.iter().map(|input| feed(input).unwrap()));
        let fetches = build(&mut emit, &values).unwrap().iter().map(|&it| emit.port(it)).collect();
        let feeds = values.iter().map(|&it| emit.port(it)).zip(inputs.iter().cloned()).collect();
        drop(nodes);
        Self { graph, feeds, fetches }
    }

    pub fn of_op(op: &str, inputs: &[Tensor], attrs: &[(&str, AttrValue)]) -> Self {
        Self::new(inputs, |emit, values| {
            emit.apply(op, values, Attrs::from_iter(attrs.iter().cloned()))
        })
    }

    pub fn session(&self, gpus: i32) -> Session {
        Session::new(&self.graph, &options(gpus, |_| {})).unwrap()
    }

    pub fn run(&self, session: &Session) -> Result<Vec<Tensor>> {
        internal::run(session, self.feeds.clone(), &self.fetches, &[])
    }

    /// The largest difference from the CPU, as a share of the largest value. The results must be the
    /// only tensors that leave the GPU, so nothing can have been done on the CPU instead.
    #[track_caller]
    pub fn error_on_gpu(&self) -> f32 {
        let (expected, session) = (self.run(&self.session(0)).unwrap(), self.session(1));
        let (actual, [downloads]) = counting([DOWNLOAD], || self.run(&session).unwrap());
        assert_eq!(downloads, self.fetches.len(), "tensors that left the GPU");
        actual.iter().zip(&expected).map(|(a, b)| difference(a, b)).fold(0.0, f32::max)
    }
}

#[track_caller]
pub fn difference(actual: &Tensor, expected: &Tensor) -> f32 {
    assert_eq!((actual.dtype(), actual.shape()), (expected.dtype(), expected.shape()));
    let (Ok(got), Ok(wanted)) = (actual.as_slice::<f32>(), expected.as_slice::<f32>()) else {
        return if actual == expected { 0.0 } else { f32::INFINITY };
    };
    let finite = wanted.iter().filter(|it| it.is_finite());
    let scale = finite.fold(f32::MIN_POSITIVE, |top, value| top.max(value.abs()));
    let gap = |(&got, &wanted): (&f32, &f32)| match (got - wanted).abs() / scale {
        _ if got == wanted || (got.is_nan() && wanted.is_nan()) => 0.0,
        gap if gap.is_nan() => f32::INFINITY,
        gap => gap,
    };
    got.iter().zip(wanted).map(gap).fold(0.0, f32::max)
}

/// Sums of a few hundred floats, in another order.
pub const FLOAT_ERROR: f32 = 1e-5;

#[track_caller]
pub fn check(op: &str, inputs: &[Tensor], attrs: &[(&str, AttrValue)]) {
    let error = Case::of_op(op, inputs, attrs).error_on_gpu();
    assert!(error <= FLOAT_ERROR, "{op} of {inputs:?} differs from the CPU's by {error}");
}
