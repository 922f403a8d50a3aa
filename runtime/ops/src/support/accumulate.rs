//! Folds rows into the rows that indices name. It is compiled once, for all the ops that do so.

use runnel_core::{Result, Tensor};

use super::movement::combine_rows;
use super::{Number, Real};

#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Add,
    Subtract,
    Max,
    Min,
}

impl Fold {
    /// Folds the rows of `source`, one for each of `places`, into those rows of `target`.
    /// A place beyond the end is skipped. Half and bfloat16 must be widened first.
    pub fn rows(self, target: &mut Tensor, places: &[usize], source: &Tensor) -> Result<()> {
        let dtype = target.dtype();
        match self {
            Self::Add => dispatch!(dtype, T in numbers => fold(target, places, source, T::plus)),
            Self::Subtract => {
                dispatch!(dtype, T in numbers => fold(target, places, source, T::minus))
            }
            Self::Max => dispatch!(dtype, T in reals => fold(target, places, source, T::greater)),
            Self::Min => dispatch!(dtype, T in reals => fold(target, places, source, T::lesser)),
        }
    }
}

fn fold<T: Number>(
    target: &mut Tensor,
    places: &[usize],
    source: &Tensor,
    f: impl Fn(T, T) -> T,
) -> Result<()> {
    combine_rows::<T>(target.as_mut_slice()?, places, source.as_slice()?, |to, from| {
        for at in 0..to.len().min(from.len()) {
            to[at] = f(to[at], from[at]);
        }
    });
    Ok(())
}
