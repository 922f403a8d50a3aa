//! The arithmetic of a collective reduction.

use runnel_core::{Attrs, DType, Element, Result, Tensor, bf16, f16, invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reduction {
    merge: Merge,
    /// The total is divided by the number of members.
    divides: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Merge {
    Add,
    Mul,
    Min,
    Max,
}

impl Reduction {
    pub(super) fn of(attrs: &Attrs) -> Result<Self> {
        let merge = match attrs.get("merge_op")? {
            "Add" => Merge::Add,
            "Mul" => Merge::Mul,
            "Min" => Merge::Min,
            _ => Merge::Max,
        };
        Ok(Self { merge, divides: attrs.get::<&str>("final_op")? == "Div" })
    }

    /// All the tensors have one type and shape.
    pub(super) fn apply(self, mut total: Tensor, others: &[Tensor]) -> Result<Tensor> {
        match total.dtype() {
            DType::F32 => self.fold::<f32>(&mut total, others),
            DType::F64 => self.fold::<f64>(&mut total, others),
            DType::F16 => self.fold::<f16>(&mut total, others),
            DType::BF16 => self.fold::<bf16>(&mut total, others),
            DType::I32 => self.fold::<i32>(&mut total, others),
            DType::I64 => self.fold::<i64>(&mut total, others),
            other => Err(invalid!("{other} tensors cannot be reduced")),
        }?;
        Ok(total)
    }

    fn fold<T: Number>(self, total: &mut Tensor, others: &[Tensor]) -> Result<()> {
        fn each<T: Copy>(total: &mut [T], other: &[T], merge: impl Fn(T, T) -> T) {
            total.iter_mut().zip(other).for_each(|(a, &b)| *a = merge(*a, b));
        }
        let is_nan = |x: T| x.partial_cmp(&x).is_none();
        let total = total.as_mut_slice::<T>()?;
        for other in others {
            let other = other.as_slice()?;
            match self.merge {
                Merge::Add => each(total, other, T::plus),
                Merge::Mul => each(total, other, T::times),
                Merge::Min => each(total, other, |a, b| if b < a || is_nan(b) { b } else { a }),
                Merge::Max => each(total, other, |a, b| if b > a || is_nan(b) { b } else { a }),
            }
        }
        if self.divides {
            total.iter_mut().for_each(|x| *x = x.shared_by(others.len() + 1));
        }
        Ok(())
    }
}

trait Number: Element + Copy + PartialOrd {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn shared_by(self, count: usize) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $plus:expr, $times:expr, $from_count:expr;)*) => {$(
        impl Number for $type {
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
            fn shared_by(self, count: usize) -> Self {
                self / $from_count(count as u16)
            }
        }
    )*};
}

numbers! {
    f32: std::ops::Add::add, std::ops::Mul::mul, f32::from;
    f64: std::ops::Add::add, std::ops::Mul::mul, f64::from;
    f16: std::ops::Add::add, std::ops::Mul::mul, |count: u16| f16::from_f32(count.into());
    bf16: std::ops::Add::add, std::ops::Mul::mul, |count: u16| bf16::from_f32(count.into());
    i32: i32::wrapping_add, i32::wrapping_mul, i32::from;
    i64: i64::wrapping_add, i64::wrapping_mul, i64::from;
}
