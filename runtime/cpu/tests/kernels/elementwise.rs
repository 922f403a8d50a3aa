use std::ops::Range;

use fastrand::Rng;
use runnel_cpu::{Function, Operation, Routine, Sources};

use crate::{for_each_case, pick, random_values};

/// Gives odd sources from the spare room and even ones in place, and repeats those of one value.
struct Slices(Vec<Vec<f32>>);

impl Sources for Slices {
    fn read<'a>(&'a self, source: usize, range: Range<usize>, spare: &'a mut [f32]) -> &'a [f32] {
        match &self.0[source][..] {
            single @ [_] => single,
            values if source.is_multiple_of(2) => &values[range],
            values => {
                spare.copy_from_slice(&values[range]);
                spare
            }
        }
    }
}

const OPERATIONS: [&[Operation]; 3] = {
    use Operation::*;
    [
        &[Copy, Neg, Abs, Square, Sqrt, Rsqrt, Reciprocal, Relu, Relu6, Scalar(f32::floor), TANH],
        &[Add, Sub, Mul, Div, Maximum, Minimum, Pow, Less, LessEqual, Equal],
        &[Select],
    ]
};
const TANH: Operation = Operation::Function(Function::Tanh);

fn random_operations(rng: &mut Rng, sources: usize) -> Vec<(Operation, Vec<usize>)> {
    let mut operations: Vec<_> = (0..sources).map(|it| (Operation::Load(it), vec![])).collect();
    operations.push((Operation::Constant(pick(rng, &[0.0, 7.0, f32::NAN])), vec![]));
    for _ in 0..rng.usize(..20) {
        let arity = pick(rng, &[1, 1, 2, 2, 2, 3]);
        let operands = (0..arity).map(|_| rng.usize(..operations.len())).collect();
        operations.push((pick(rng, OPERATIONS[arity - 1]), operands));
    }
    operations
}

/// `function` is the crate's own, which `maths` tests, so that results can be compared exactly.
fn reference(
    operation: Operation,
    operands: &[f32],
    function: impl Fn(Function, f32) -> f32,
) -> f32 {
    let truth = |holds: bool| f32::from(holds);
    match (operation, operands) {
        (Operation::Constant(value), []) | (Operation::Copy, &[value]) => value,
        (Operation::Neg, [x]) => -x,
        (Operation::Abs, [x]) => x.abs(),
        (Operation::Square, [x]) => x * x,
        (Operation::Sqrt, [x]) => x.sqrt(),
        (Operation::Rsqrt, [x]) => 1.0 / x.sqrt(),
        (Operation::Reciprocal, [x]) => 1.0 / x,
        (Operation::Relu | Operation::Relu6, &[x]) if x <= 0.0 => 0.0,
        (Operation::Relu, &[x]) => x,
        (Operation::Relu6, [x]) => x.clamp(0.0, 6.0),
        (Operation::Function(which), &[x]) => function(which, x),
        (Operation::Scalar(function), &[x]) => function(x),
        (Operation::Add, [x, y]) => x + y,
        (Operation::Sub, [x, y]) => x - y,
        (Operation::Mul, [x, y]) => x * y,
        (Operation::Div, [x, y]) => x / y,
        (Operation::Maximum | Operation::Minimum, [x, y]) if x.is_nan() || y.is_nan() => f32::NAN,
        (Operation::Maximum, &[x, y]) if x > y => x,
        (Operation::Minimum, &[x, y]) if x < y => x,
        (Operation::Maximum | Operation::Minimum, &[_, y]) => y,
        (Operation::Pow, &[x, y]) => x.powf(y),
        (Operation::Less, [x, y]) => truth(x < y),
        (Operation::LessEqual, [x, y]) => truth(x <= y),
        (Operation::Equal, [x, y]) => truth(x == y),
        (Operation::Select, &[condition, x, y]) => {
            if condition.abs() > 0.0 {
                x
            } else {
                y
            }
        }
        _ => panic!("{operation:?} cannot take {operands:?}"),
    }
}

#[test]
fn routines_compute_what_their_operations_do_one_by_one() {
    for_each_case(60, |cpu, rng| {
        let len = pick(rng, &[0, 1, 5, 8, 64, 511, 512, 513, 1029, 9001]);
        let source = |rng: &mut Rng| {
            let len = pick(rng, &[1, len, len]);
            random_values(rng, len)
        };
        let sources = Slices((0..rng.usize(1..4)).map(|_| source(rng)).collect());
        let operations = random_operations(rng, sources.0.len());
        let wanted: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.usize(..operations.len())).collect();
        let mut outputs = vec![vec![9.0; len]; wanted.len()];
        let mut slices: Vec<_> = outputs.iter_mut().map(|output| &mut output[..]).collect();
        cpu.evaluate(&Routine::new(&operations, &wanted).unwrap(), &sources, &mut slices).unwrap();

        let function = |function, x| {
            let mut values = [x];
            cpu.map(function, &mut values);
            values[0]
        };
        for element in (0..len).filter(|element| element % 512 < 24 || element + 24 > len) {
            let mut values = Vec::<f32>::new();
            for (operation, operands) in &operations {
                let operands: Vec<_> = operands.iter().map(|&operand| values[operand]).collect();
                values.push(match *operation {
                    Operation::Load(source) => sources.0[source][element % sources.0[source].len()],
                    operation => reference(operation, &operands, function),
                });
            }
            for (output, &value) in outputs.iter().zip(&wanted) {
                let (actual, expected) = (output[element], values[value]);
                let is_same = actual == expected || (actual.is_nan() && expected.is_nan());
                assert!(is_same, "element {element} is {actual}, not {expected}: {operations:?}");
            }
        }
    });
}

#[test]
fn a_routine_that_holds_too_many_values_is_refused() {
    let sum_of = |count: usize| {
        let mut operations = vec![(Operation::Constant(1.0), vec![]); count];
        operations.extend((1..count).map(|term| (Operation::Add, vec![term, count + term - 2])));
        Routine::new(&operations, &[operations.len() - 1])
    };
    assert!(sum_of(Routine::MAX_REGISTERS - 1).is_some());
    assert!(sum_of(Routine::MAX_REGISTERS + 1).is_none());
}
