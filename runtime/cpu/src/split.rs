//! Even cuts of a range.

use std::ops::Range;

/// `0..len` cut at multiples of `unit` into at least one part, as evenly as can be.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    len: usize,
    unit: usize,
    units: usize,
    pub parts: usize,
}

impl Split {
    #[inline]
    pub(crate) fn new(len: usize, unit: usize, most_parts: usize) -> Self {
        let units = len.div_ceil(unit);
        Self { len, unit, units, parts: most_parts.min(units).max(1) }
    }

    /// Into the fewest parts that are not much longer than `most`.
    #[inline]
    pub(crate) fn at_most(len: usize, unit: usize, most: usize) -> Self {
        Self::new(len, unit, if len <= most { 1 } else { len.div_ceil(most.max(1)) })
    }

    /// The longer parts are spread out, so that neighbouring runs of parts are even too.
    #[inline]
    pub(crate) fn part(self, index: usize) -> Range<usize> {
        if self.parts == 1 {
            return 0..self.len;
        }
        let (each, extra) = (self.units / self.parts, self.units % self.parts);
        let start = |at: usize| self.len.min((at * each + at * extra / self.parts) * self.unit);
        start(index)..start(index + 1)
    }

    /// The parts, moved to start at `start`.
    #[inline]
    pub(crate) fn starting_at(self, start: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.parts)
            .map(move |index| self.part(index))
            .map(move |part| start + part.start..start + part.end)
    }
}
