//! Logic on booleans and on the bits of integers.

use runnel_core::{KernelContext, Op, Result};

use super::binary;
use crate::support::{CpuContext, Integer};

pub(super) const LOGICAL_AND: Op = binary("LogicalAnd", &[])
    .inputs(&["x: bool", "y: bool"])
    .outputs(&["z: bool"])
    .cpu(|cx| cx.map_binary(|x: bool, y| x & y))
    .no_gradient();

pub(super) const LOGICAL_OR: Op =
    LOGICAL_AND.renamed("LogicalOr").cpu(|cx| cx.map_binary(|x: bool, y| x | y));

const fn bitwise(name: &'static str) -> Op {
    binary(name, &["T: {int8, int16, int32, int64, uint8, uint16, uint32, uint64}"]).no_gradient()
}

pub(super) const BITWISE_AND: Op = bitwise("BitwiseAnd").cpu(kernels!(and for integers));
pub(super) const BITWISE_OR: Op = bitwise("BitwiseOr").cpu(kernels!(or for integers));
pub(super) const BITWISE_XOR: Op = bitwise("BitwiseXor").cpu(kernels!(xor for integers));
pub(super) const LEFT_SHIFT: Op = bitwise("LeftShift").cpu(kernels!(shift_left for integers));
pub(super) const RIGHT_SHIFT: Op = bitwise("RightShift").cpu(kernels!(shift_right for integers));

/// These ops are too rare in models to earn a loop each.
fn map_bits<T: Integer>(cx: &mut KernelContext, f: fn(T, T) -> T) -> Result<()> {
    cx.map_binary(f)
}

fn and<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    map_bits(cx, T::bitand)
}

fn or<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    map_bits(cx, T::bitor)
}

fn xor<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    map_bits(cx, T::bitxor)
}

fn shift_left<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    map_bits::<T>(cx, |x, by| x << clamp_shift(by))
}

fn shift_right<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    map_bits::<T>(cx, |x, by| x >> clamp_shift(by))
}

fn clamp_shift<T: Integer>(by: T) -> usize {
    by.into().clamp(0, 8 * size_of::<T>() as i128 - 1) as usize
}
