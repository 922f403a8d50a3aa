//! Ops that combine the elements along some axes.

mod arg;
mod fold;
mod scan;
mod totals;

use std::ops::Range;

use runnel_core::Op;

pub(crate) const OPS: &[Op] = &[
    arg::ARG_MAX,
    arg::ARG_MIN,
    scan::CUMPROD,
    scan::CUMSUM,
    totals::ALL,
    totals::ANY,
    totals::MAX,
    totals::MEAN,
    totals::MIN,
    totals::PROD,
    totals::SUM,
];

/// A tensor seen as having three axes, of which the middle one is worked along.
#[derive(Clone, Copy)]
struct Layout {
    outer: usize,
    len: usize,
    inner: usize,
}

impl Layout {
    /// Joins `axes` into the middle axis.
    fn around(dims: &[usize], axes: Range<usize>) -> Self {
        Self {
            outer: dims[..axes.start].iter().product(),
            inner: dims[axes.end..].iter().product(),
            len: dims[axes].iter().product(),
        }
    }
}
