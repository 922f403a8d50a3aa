//! Edges of the elementwise, cast, reduction and random ops that the recorded cases leave out.
//! Expected values are TensorFlow 2.22's, unless a test works them out.

use runnel::internal::core::{AttrValue, Complex32, DType, Element, Emit, Port, Result, Tensor};
use runnel::internal::{self, GraphEmitter};
use runnel::{Code, Graph, Session, SessionOptions};

type AttrList<'a> = &'a [(&'a str, AttrValue)];

/// One node whose inputs are fed, so that its kernel meets them before any shape function does.
struct Node {
    session: Session,
    feeds: Vec<(Port, Tensor)>,
    output: Port,
}

impl Node {
    fn new(op: &str, inputs: &[Tensor], attrs: AttrList, threads: usize) -> Result<Self> {
        let (graph, registry) = (Graph::new(), internal::registry()?);
        let session = Session::new(&graph, &SessionOptions::new().threads(threads))?;
        let mut nodes = internal::write(&graph);
        let mut emit = GraphEmitter::new(&mut nodes, &registry);
        let placeholder =
            |x: &Tensor| emit.op_with("Placeholder", &[], &[("dtype", x.dtype().into())]);
        let values = inputs.iter().map(placeholder).collect::<Result<Vec<_>>>()?;
        let output = emit.op_with(op, &values, attrs)?;
        let feeds = values.iter().map(|&value| emit.port(value)).zip(inputs.to_vec()).collect();
        Ok(Self { session, feeds, output: emit.port(output) })
    }

    fn run(&self) -> Result<Tensor> {
        Ok(internal::run(&self.session, self.feeds.clone(), &[self.output], &[])?.remove(0))
    }
}

fn run(op: &str, inputs: &[Tensor], attrs: AttrList) -> Result<Tensor> {
    Node::new(op, inputs, attrs, 2)?.run()
}

fn v<T: Element>(values: &[T]) -> Tensor {
    Tensor::vector(values).unwrap()
}

fn s<T: Element>(value: T) -> Tensor {
    Tensor::scalar(value).unwrap()
}

fn zeros(dims: &[usize]) -> Tensor {
    Tensor::zeros(DType::F32, dims).unwrap()
}

#[track_caller]
fn check<T: Element>(op: &str, inputs: &[Tensor], attrs: AttrList, expected: &[T]) {
    assert_eq!(run(op, inputs, attrs).unwrap().as_slice::<T>().unwrap(), expected, "{op}");
}

#[track_caller]
fn check_refused(op: &str, inputs: &[Tensor], attrs: AttrList, code: Code) {
    assert_eq!(run(op, inputs, attrs).map_err(|error| error.code()), Err(code), "{op}");
}

#[test]
fn integers_wrap_and_shifts_clamp() {
    check("Div", &[v(&[i32::MIN]), s(-1)], &[], &[i32::MIN]);
    check("FloorDiv", &[v(&[i32::MIN]), s(-1)], &[], &[i32::MIN]);
    check("FloorMod", &[v(&[i32::MIN]), s(-1)], &[], &[0]);
    check("Pow", &[v(&[1, 0, 3]), v(&[0, 0, 50])], &[], &[1, 1, -794_958_903]);
    let shifts = v(&[-1, 32, 100]);
    check("LeftShift", &[s(1), shifts.clone()], &[], &[1, i32::MIN, i32::MIN]);
    check("RightShift", &[v(&[8, -8, 8]), shifts], &[], &[8, -1, 0]);
}

#[test]
fn bad_operands_are_harmless_when_there_is_nothing_to_compute() {
    check::<i32>("Div", &[v::<i32>(&[]), s(0)], &[], &[]);
    check::<i32>("Pow", &[v::<i32>(&[]), s(-1)], &[], &[]);
}

#[test]
fn integer_means_do_not_overflow() {
    check("Mean", &[v(&[i32::MAX; 2]), s(0)], &[], &[i32::MAX]);
    check("Mean", &[v(&[200_u8; 2]), s(0)], &[], &[200_u8]);
    check("Mean", &[v::<i32>(&[]), s(0)], &[], &[0]);
}

#[test]
fn complex_division_does_not_overflow() {
    let z = Complex32::new;
    check("RealDiv", &[s(z(1e30, 1e30)), s(z(0.0, 1e30))], &[], &[z(1.0, -1.0)]);
}

#[test]
fn nan_is_never_the_extreme_position() {
    check("ArgMax", &[v(&[f32::NAN, 1.0, 2.0]), s(0)], &[], &[2_i64]);
    check("ArgMin", &[v(&[1.0, f32::NAN, 2.0]), s(0)], &[], &[0_i64]);
}

#[test]
fn casts() {
    let to = |dtype: DType| [("DstT", dtype.into())];
    let wild = v(&[f32::NAN, f32::INFINITY, 3e9, -1.5]);
    check("Cast", &[wild], &to(DType::I32), &[i32::MIN, i32::MIN, i32::MIN, -1]);
    check("Cast", &[v(&[Complex32::I, Complex32::ONE])], &to(DType::Bool), &[false, true]);
    let truncating = [("DstT", DType::F32.into()), ("Truncate", true.into())];
    let almost_two_steps = 1.0 + 1.51 * f64::from(f32::EPSILON);
    check("Cast", &[s(almost_two_steps)], &truncating, &[1.0 + f32::EPSILON]);
    check_refused("Cast", &[s(1_f32)], &to(DType::String), Code::Unimplemented);
}

#[test]
fn wrong_shapes_are_refused() {
    let refused = |op, inputs: &[Tensor]| check_refused(op, inputs, &[], Code::InvalidArgument);
    refused("Select", &[v(&[true]), zeros(&[]), zeros(&[])]);
    refused("Select", &[s(true), zeros(&[2]), zeros(&[3])]);
    refused("SelectV2", &[v(&[true; 2]), zeros(&[3]), zeros(&[])]);
    refused("ClipByValue", &[zeros(&[2, 2]), zeros(&[2]), zeros(&[])]);
    refused("Sum", &[zeros(&[]), s(0)]);
    refused("Cumsum", &[zeros(&[2]), v(&[0])]);
    refused("ArgMax", &[zeros(&[]), s(0)]);
    refused("StatelessRandomGetKeyCounter", &[v(&[1])]);
    refused("StatelessRandomUniformV2", &[v(&[2]), v(&[1_u64]), v(&[1_u64]), s(1)]);
    let to_int = [("type", DType::I32.into())];
    check_refused("Bitcast", &[v(&[0_u8; 3])], &to_int, Code::InvalidArgument);
}

#[test]
fn sums_of_many_blocks_equal_a_plain_loop() {
    let dims = [3, 2100, 1, 5];
    let values: Vec<i64> = (0..3 * 2100 * 5).map(|index| index * index % 1009).collect();
    let input = Tensor::from_slice(&dims, &values).unwrap();
    for subset in 0..16 {
        let is_reduced = |axis: usize| subset >> axis & 1 == 1;
        let kept = (0..4).filter(|&axis| !is_reduced(axis));
        let mut expected = vec![0; kept.clone().map(|axis| dims[axis]).product()];
        for (index, value) in values.iter().enumerate() {
            let place = [index / 10_500, index / 5 % 2100, 0, index % 5];
            expected[kept.clone().fold(0, |at, axis| at * dims[axis] + place[axis])] += value;
        }
        let axes: Vec<i32> = (0..4).filter(|&axis| is_reduced(axis as usize)).collect();
        check("Sum", &[input.clone(), v(&axes)], &[], &expected);
    }
}

#[test]
fn long_sums_stay_accurate_on_any_number_of_threads() {
    for dims in [[500_000, 1], [250_000, 2]] {
        let inputs = [Tensor::from_slice(&dims, &vec![0.1_f32; 500_000]).unwrap(), s(0)];
        let [alone, shared] =
            [1, 3].map(|threads| Node::new("Mean", &inputs, &[], threads).unwrap().run().unwrap());
        assert_eq!(alone, shared);
        let mean = alone.as_slice::<f32>().unwrap()[0];
        assert!((mean / 0.1 - 1.0).abs() < 5e-6, "the mean of {dims:?} tenths is {mean}");
    }
}

#[track_caller]
fn check_draws(op: &str, runs: [[f32; 5]; 2]) {
    let attrs = [("dtype", DType::F32.into()), ("seed", 3.into()), ("seed2", 4.into())];
    let node = Node::new(op, &[v(&[5])], &attrs, 1).unwrap();
    for expected in runs {
        let drawn = node.run().unwrap();
        let drawn = drawn.as_slice::<f32>().unwrap();
        let is_close = drawn.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6);
        assert!(is_close && drawn.len() == 5, "{op} drew {drawn:?}, not {expected:?}");
    }
}

#[test]
fn seeded_streams_are_tensorflows_run_after_run() {
    let first = [0.9237367, 0.37043047, 0.94819844, 0.8158295, 0.539564];
    check_draws("RandomUniform", [first, [0.8628837, 0.3407668, 0.7693075, 0.5152323, 0.32959533]]);
    let mut normal = [
        [0.28962207, -0.27345106, -0.29865932, 0.13109374, -0.28239992],
        [0.45714185, -0.29321, -0.06920979, -0.7209293, -1.1057208],
    ];
    check_draws("RandomStandardNormal", normal);
    (normal[0][4], normal[1][4]) = (0.18132125, -1.0894164);
    check_draws("TruncatedNormal", normal);
}

#[test]
fn unseeded_streams_differ() {
    let draw = || run("RandomUniform", &[v(&[8])], &[("dtype", DType::F64.into())]).unwrap();
    assert_ne!(draw(), draw());
}
