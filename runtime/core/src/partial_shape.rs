//! What is known of a shape before the graph runs.

use std::fmt;
use std::str::FromStr;

use runnel_proto::{TensorShapeProto, tensor_shape_proto};
use smallvec::{SmallVec, smallvec};

use crate::shape::MAX_RANK;
use crate::{Dims, Error, Result, Shape, ensure, invalid};

/// The size of one axis, if it is known.
pub type Dim = Option<usize>;

/// Combines two views of one size.
pub fn merge_dim(a: Dim, b: Dim) -> Result<Dim> {
    match (a, b) {
        (Some(a), Some(b)) if a != b => Err(invalid!("sizes {a} and {b} must be equal")),
        _ => Ok(a.or(b)),
    }
}

/// A shape whose rank, or some of whose sizes, may be unknown. Collect [`Dim`]s to build one.
///
/// It is written `[2,?]`, or `?` when the rank is unknown, and parses from the same text.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PartialShape(Option<SmallVec<[Dim; 4]>>);

impl PartialShape {
    pub const UNKNOWN: Self = Self(None);

    pub fn scalar() -> Self {
        Self(Some(SmallVec::new()))
    }

    /// A shape of this rank with every size unknown.
    pub fn of_rank(rank: usize) -> Result<Self> {
        ensure!(rank <= MAX_RANK, "rank {rank} is above the limit of {MAX_RANK}");
        Ok(Self(Some(smallvec![None; rank])))
    }

    /// Takes sizes in which -1 means unknown.
    pub fn from_signed(sizes: &[i64]) -> Result<Self> {
        Self::of_rank(sizes.len())?;
        ensure!(sizes.iter().all(|&size| size >= -1), "shape {sizes:?} has a size below -1");
        Ok(sizes.iter().map(|&size| usize::try_from(size).ok()).collect())
    }

    pub fn from_proto(proto: &TensorShapeProto) -> Result<Self> {
        if proto.unknown_rank {
            ensure!(proto.dim.is_empty(), "a shape of unknown rank cannot have sizes");
            return Ok(Self::UNKNOWN);
        }
        Self::from_signed(&proto.dim.iter().map(|dim| dim.size).collect::<Vec<_>>())
    }

    pub fn to_proto(&self) -> TensorShapeProto {
        let dim = |size: &Dim| tensor_shape_proto::Dim {
            size: size.map_or(-1, |size| size as i64),
            ..Default::default()
        };
        TensorShapeProto {
            dim: self.dims().unwrap_or_default().iter().map(dim).collect(),
            unknown_rank: self.0.is_none(),
            ..Default::default()
        }
    }

    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    pub fn dims(&self) -> Option<&[Dim]> {
        self.0.as_deref()
    }

    /// The size of `axis`; unknown if the rank is unknown or too low.
    pub fn dim(&self, axis: usize) -> Dim {
        *self.dims()?.get(axis)?
    }

    /// The shape, if all of it is known and a tensor could have it.
    pub fn to_shape(&self) -> Option<Shape> {
        Shape::new(&self.dims()?.iter().copied().collect::<Option<Dims>>()?).ok()
    }

    pub fn element_count(&self) -> Dim {
        self.to_shape().map(|shape| shape.element_count())
    }

    /// This shape, given that its rank must be `rank`.
    pub fn with_rank(&self, rank: usize) -> Result<Self> {
        let Some(actual) = self.rank() else { return Self::of_rank(rank) };
        ensure!(actual == rank, "shape {self} must have rank {rank}");
        Ok(self.clone())
    }

    /// This shape, given that its rank must be `rank` or more.
    pub fn with_rank_at_least(&self, rank: usize) -> Result<Self> {
        ensure!(
            self.rank().is_none_or(|r| r >= rank),
            "shape {self} must have rank {rank} or more"
        );
        Ok(self.clone())
    }

    /// Combines two views of one shape.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        let (Some(a), Some(b)) = (self.dims(), other.dims()) else {
            return Ok(if self.0.is_some() { self } else { other }.clone());
        };
        let merged: Result<Self> = a.iter().zip(b).map(|(&a, &b)| merge_dim(a, b)).collect();
        merged
            .ok()
            .filter(|_| a.len() == b.len())
            .ok_or_else(|| invalid!("shapes {self} and {other} must be equal"))
    }

    /// Whether a tensor of shape `actual` fits this description.
    pub fn admits(&self, actual: &[usize]) -> bool {
        self.dims().is_none_or(|dims| {
            dims.len() == actual.len()
                && dims.iter().zip(actual).all(|(dim, &size)| dim.is_none_or(|dim| dim == size))
        })
    }

    /// The shape that this and `other` broadcast to.
    pub fn broadcast(&self, other: &Self) -> Result<Self> {
        let (Some(a), Some(b)) = (self.dims(), other.dims()) else { return Ok(Self::UNKNOWN) };
        let from_end = |dims: &[Dim], back: usize| match dims.len().checked_sub(back) {
            Some(axis) => dims[axis],
            None => Some(1),
        };
        (1..=a.len().max(b.len()))
            .rev()
            .map(|back| match (from_end(a, back), from_end(b, back)) {
                (Some(1), size) | (size, Some(1)) => Ok(size),
                (a, b) => merge_dim(a, b),
            })
            .collect::<Result<Self>>()
            .map_err(|error| error.context(format_args!("cannot broadcast {self} with {other}")))
    }
}

impl FromIterator<Dim> for PartialShape {
    fn from_iter<I: IntoIterator<Item = Dim>>(dims: I) -> Self {
        Self(Some(dims.into_iter().collect()))
    }
}

impl<const N: usize> From<[Dim; N]> for PartialShape {
    fn from(dims: [Dim; N]) -> Self {
        dims.into_iter().collect()
    }
}

impl From<Vec<Dim>> for PartialShape {
    fn from(dims: Vec<Dim>) -> Self {
        dims.into_iter().collect()
    }
}

impl From<&Shape> for PartialShape {
    fn from(shape: &Shape) -> Self {
        shape.iter().copied().map(Some).collect()
    }
}

impl From<&PartialShape> for PartialShape {
    fn from(shape: &PartialShape) -> Self {
        shape.clone()
    }
}

impl FromStr for PartialShape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "?" {
            return Ok(Self::UNKNOWN);
        }
        let malformed = || invalid!("'{text}' is not a shape such as [2,?]");
        let sizes = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        sizes
            .ok_or_else(malformed)?
            .split_terminator(',')
            .map(|size| match size.trim() {
                "?" => Ok(None),
                size => size.parse().map(Some).map_err(|_| malformed()),
            })
            .collect()
    }
}

impl fmt::Display for PartialShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(dims) = self.dims() else { return f.write_str("?") };
        let sizes: Vec<_> =
            dims.iter().map(|dim| dim.map_or("?".into(), |size| size.to_string())).collect();
        write!(f, "[{}]", sizes.join(","))
    }
}

impl fmt::Debug for PartialShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
