//! Collections of tensors that loops fill and drain: lists, arrays, stacks and optionals.

mod array;
mod gradients;
mod list;
mod list_blocks;
mod optional;
mod rows;
mod stack;
mod variant;

use runnel_core::{DType, Op, Result, Tensor, ensure, error, invalid};
pub(crate) use variant::{add_variants, zeros_like};
pub use variant::{add_with, zeros_like_with};

pub(crate) const OPS: &[Op] = &[
    list::EMPTY,
    list::RESERVE,
    list::LENGTH,
    list::ELEMENT_SHAPE,
    list::RESIZE,
    list::PUSH_BACK,
    list::POP_BACK,
    list::GET_ITEM,
    list::SET_ITEM,
    list_blocks::FROM_TENSOR,
    list_blocks::STACK,
    list_blocks::GATHER,
    list_blocks::SCATTER,
    list_blocks::SCATTER_V2,
    list_blocks::SCATTER_INTO,
    list_blocks::CONCAT,
    list_blocks::CONCAT_V2,
    list_blocks::SPLIT,
    array::ARRAY,
    array::GRADIENT,
    array::SIZE,
    array::CLOSE,
    array::READ,
    array::WRITE,
    array::GATHER,
    array::SCATTER,
    array::CONCAT,
    array::SPLIT,
    stack::STACK,
    stack::PUSH,
    stack::POP,
    stack::CLOSE,
    optional::NONE,
    optional::FROM_VALUE,
    optional::HAS_VALUE,
    optional::GET_VALUE,
];

/// One scalar can ask for any length, and even an unset element takes memory.
const MAX_LENGTH: usize = 1 << 25;

/// Cuts `items` to `len`, or pads it with unset elements.
fn resize<T: Default>(items: &mut Vec<T>, len: usize) -> Result<()> {
    if len > MAX_LENGTH || items.try_reserve(len.saturating_sub(items.len())).is_err() {
        return Err(error!(
            ResourceExhausted,
            "no room for {len} elements; the limit is {MAX_LENGTH}"
        ));
    }
    items.resize_with(len, T::default);
    Ok(())
}

fn push<T: Default>(items: &mut Vec<T>, item: T) -> Result<()> {
    let len = items.len();
    resize(items, len + 1)?;
    items[len] = item;
    Ok(())
}

/// A scalar input that must not be negative.
fn count(tensor: &Tensor, what: &str) -> Result<usize> {
    usize::try_from(scalar(tensor, what)?).map_err(|_| invalid!("{what} cannot be negative"))
}

fn scalar(tensor: &Tensor, what: &str) -> Result<i64> {
    tensor.dims::<0>(what)?;
    tensor.to_int()
}

fn position(index: i64, len: usize) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|&position| position < len);
    position.ok_or_else(|| invalid!("index {index} is out of range for {len} elements"))
}

fn expect_dtype(held: DType, given: DType) -> Result<()> {
    ensure!(held == given, "the elements are {held}, not {given}");
    Ok(())
}
