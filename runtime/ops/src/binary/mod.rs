//! Elementwise ops of two or more inputs.

mod arithmetic;
mod bits;
mod compare;
mod division;
mod select;

use runnel_core::Op;

use crate::support::broadcast_shape;

pub(crate) const OPS: &[Op] = &[
    arithmetic::ADD,
    arithmetic::ADD_N,
    arithmetic::ADD_V2,
    arithmetic::ATAN2,
    arithmetic::COMPLEX,
    arithmetic::MUL,
    arithmetic::MUL_NO_NAN,
    arithmetic::POW,
    arithmetic::SQUARED_DIFFERENCE,
    arithmetic::SUB,
    arithmetic::XLOGY,
    bits::BITWISE_AND,
    bits::BITWISE_OR,
    bits::BITWISE_XOR,
    bits::LEFT_SHIFT,
    bits::LOGICAL_AND,
    bits::LOGICAL_OR,
    bits::RIGHT_SHIFT,
    compare::APPROXIMATE_EQUAL,
    compare::EQUAL,
    compare::GREATER,
    compare::GREATER_EQUAL,
    compare::LESS,
    compare::LESS_EQUAL,
    compare::NOT_EQUAL,
    division::DIV,
    division::DIV_NO_NAN,
    division::FLOOR_DIV,
    division::FLOOR_MOD,
    division::MOD,
    division::REAL_DIV,
    division::TRUNCATE_DIV,
    select::CLIP_BY_VALUE,
    select::MAXIMUM,
    select::MINIMUM,
    select::SELECT,
    select::SELECT_V2,
];

const NUMBERS: &[&str] = &["T: {realnumbertype, complex64, complex128}"];
const REALS: &[&str] = &["T: realnumbertype"];
const INEXACT: &[&str] = &["T: {bfloat16, half, float, double, complex64, complex128}"];

/// An op that broadcasts two inputs of one type to an output of that type.
const fn binary(name: &'static str, attrs: &'static [&'static str]) -> Op {
    Op::new(name).inputs(&["x: T", "y: T"]).outputs(&["z: T"]).attrs(attrs).shape(broadcast_shape)
}
