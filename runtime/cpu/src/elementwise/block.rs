//! Running a routine over blocks of elements.

use std::ops::Range;
use std::{ptr, slice};

use super::{Operation, Outputs, Routine, Sources};
use crate::simd::{Isa, Kernel, LANES, Vector};

/// Long enough to hide the choice of each operation, while a dozen registers fit in L1.
pub(super) const BLOCK_LEN: usize = 512;

impl Routine {
    /// Computes the elements numbered `range`.
    ///
    /// # Safety
    /// The caller owns `range` of each output, and no source reads that memory.
    pub(crate) unsafe fn run(
        &self,
        isa: Isa,
        sources: &dyn Sources,
        range: Range<usize>,
        scratch: &mut [f32],
        outputs: &Outputs,
    ) {
        assert!(scratch.len() >= self.scratch_len(), "too little room for the registers");
        for start in range.clone().step_by(BLOCK_LEN) {
            let range = start..range.end.min(start + BLOCK_LEN);
            let registers = scratch.as_mut_ptr();
            isa.run(Block { routine: self, isa, sources, range, registers, outputs });
        }
    }
}

/// Made only in [`Routine::run`], whose contract it relies on.
///
/// Operations work on whole vectors. A block that ends inside one therefore keeps all its values
/// in registers, while any other reads sources and writes outputs where they lie.
struct Block<'a> {
    routine: &'a Routine,
    isa: Isa,
    sources: &'a dyn Sources,
    range: Range<usize>,
    registers: *mut f32,
    outputs: &'a Outputs,
}

/// Where the vectors of a value are.
#[derive(Clone, Copy)]
struct Value {
    start: *const f32,
    /// Zero if one vector stands for all.
    stride: usize,
}

impl Kernel for Block<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let len = self.range.len();
        let (vectors, is_whole) = (len.div_ceil(LANES), len.is_multiple_of(LANES));
        let mut values = [Value { start: self.registers, stride: 0 }; Routine::MAX_REGISTERS];
        for step in &self.routine.steps {
            let register = self.registers.wrapping_add(step.target * BLOCK_LEN);
            let output = step.output.map(|index| self.outputs.at(index, self.range.start));
            let target = output.filter(|_| is_whole).unwrap_or(register);
            // SAFETY: the target and each value hold `vectors` vectors, or one if its stride is
            // zero, and no value that is still needed lies in the step's register.
            unsafe {
                values[step.target] = match step.operation {
                    Operation::Constant(value) => repeat::<V>(value, register),
                    Operation::Load(source) => {
                        let spare = slice::from_raw_parts_mut(register, len);
                        match *self.sources.read(source, self.range.clone(), spare) {
                            [value] => repeat::<V>(value, register),
                            ref run => locate(run.as_ptr(), run.len(), len, register),
                        }
                    }
                    operation => {
                        let operands = step.operands.map(|register| values[register]);
                        let is_uniform =
                            output.is_none() && operands.iter().all(|it| it.stride == 0);
                        let (vectors, stride) = if is_uniform { (1, 0) } else { (vectors, LANES) };
                        compute::<V>(self.isa, operation, operands, target, vectors);
                        Value { start: target, stride }
                    }
                };
                if let Some(output) = output.filter(|_| !is_whole) {
                    ptr::copy_nonoverlapping(register, output, len);
                }
            }
        }
    }
}

/// # Safety
/// `register` has room for a vector.
#[inline(always)]
unsafe fn repeat<V: Vector>(value: f32, register: *mut f32) -> Value {
    // SAFETY: the caller vouches for the register.
    unsafe { V::splat(value).write(register, LANES) };
    Value { start: register, stride: 0 }
}

/// The `found` values at `start` in whole vectors, which may take a copy.
///
/// # Safety
/// Those values are readable, and `register` has room for a block.
#[inline(always)]
unsafe fn locate(start: *const f32, found: usize, len: usize, register: *mut f32) -> Value {
    assert_eq!(found, len, "a source gave the wrong number of values");
    if len.is_multiple_of(LANES) {
        return Value { start, stride: LANES };
    }
    // SAFETY: the caller vouches for both, and `copy` allows them to be the same.
    unsafe { ptr::copy(start, register, len) };
    Value { start: register, stride: LANES }
}

/// # Safety
/// `vectors` vectors are readable in each operand that the operation has, and writable at `target`.
#[inline(always)]
unsafe fn compute<V: Vector>(
    isa: Isa,
    operation: Operation,
    [x, y, z]: [Value; 3],
    target: *mut f32,
    vectors: usize,
) {
    // Writes `$result` for each vector, with the named operands read.
    macro_rules! each {
        ($($operand:ident),+ => $result:expr) => {
            for index in 0..vectors {
                // SAFETY: the caller vouches for the operands.
                $(let $operand = unsafe { V::read($operand.start.add(index * $operand.stride), LANES) };)+
                let result = $result;
                // SAFETY: the caller vouches for the target.
                unsafe { result.write(target.add(index * LANES), LANES) };
            }
        };
    }
    // The same in plain arithmetic, which the compiler turns into vectors where it can.
    macro_rules! each_lane {
        ($($operand:ident),+ => $result:expr) => {
            each!($($operand),+ => {
                $(let $operand = $operand.to_array();)+
                let mut lanes = [0.0; LANES];
                for (lane, result) in lanes.iter_mut().enumerate() {
                    $(let $operand = $operand[lane];)+
                    *result = $result;
                }
                V::load(&lanes)
            })
        };
    }
    let (zero, one) = (V::splat(0.0), V::splat(1.0));
    match operation {
        Operation::Load(_) | Operation::Constant(_) => unreachable!("these have no operands"),
        Operation::Copy => each!(x => x),
        Operation::Neg => each_lane!(x => -x),
        Operation::Abs => each!(x => x.abs()),
        Operation::Square => each!(x => x * x),
        Operation::Sqrt => each_lane!(x => x.sqrt()),
        Operation::Rsqrt => each_lane!(x => x.sqrt().recip()),
        Operation::Reciprocal => each!(x => one / x),
        // Zeros get the signs that the single ops give them, since a division would show another.
        Operation::Relu => each!(x => x.at_least(zero) + zero),
        Operation::Relu6 => each!(x => x.at_least(zero).at_most(V::splat(6.0)) + zero),
        Operation::Function(function) => {
            each!(x => x);
            // SAFETY: the caller vouches for the target.
            function.apply(isa, unsafe { slice::from_raw_parts_mut(target, vectors * LANES) });
        }
        Operation::Scalar(function) => each_lane!(x => function(x)),
        Operation::Add => each!(x, y => x + y),
        Operation::Sub => each!(x, y => x - y),
        Operation::Mul => each!(x, y => x * y),
        Operation::Div => each!(x, y => x / y),
        Operation::Maximum => each_lane!(x, y => if (x > y) | x.is_nan() { x } else { y }),
        Operation::Minimum => each_lane!(x, y => if (x < y) | x.is_nan() { x } else { y }),
        Operation::Pow => each_lane!(x, y => x.powf(y)),
        Operation::Less => each!(x, y => x.if_less(y, one, zero)),
        Operation::LessEqual => each_lane!(x, y => if x <= y { 1.0 } else { 0.0 }),
        Operation::Equal => each_lane!(x, y => if x == y { 1.0 } else { 0.0 }),
        Operation::Select => each!(x, y, z => zero.if_less(x.abs(), y, z)),
    }
}
