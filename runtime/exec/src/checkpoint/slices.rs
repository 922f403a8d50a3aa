//! Parts of tensors: a partitioned variable is saved, and restored, as boxes of the whole.

use std::ops::Range;

use runnel_core::{ByteString, Result, Shape, Tensor, ensure, invalid};
use runnel_proto::{TensorSliceProto, tensor_slice_proto};

/// A start and a length along one axis; `None` is the whole axis.
type Extent = Option<(i64, i64)>;

/// A box inside a tensor.
#[derive(Clone, PartialEq)]
pub(super) struct Region(Vec<Range<usize>>);

impl Region {
    pub(super) fn whole(shape: &Shape) -> Self {
        Self(shape.iter().map(|&size| 0..size).collect())
    }

    pub(super) fn from_proto(slice: &TensorSliceProto, shape: &Shape) -> Result<Self> {
        Self::new(&extents(slice), shape)
    }

    fn new(extents: &[Extent], shape: &Shape) -> Result<Self> {
        let range = |(extent, &size): (&Extent, &usize)| {
            let Some((start, len)) = *extent else { return Some(0..size) };
            let start = usize::try_from(start).ok()?;
            Some(start..start + usize::try_from(len).ok()?).filter(|range| range.end <= size)
        };
        let ranges: Option<Vec<_>> = extents.iter().zip(shape.iter()).map(range).collect();
        let ranges = ranges.filter(|_| extents.len() == shape.rank());
        ranges.map(Self).ok_or_else(|| invalid!("a slice does not fit in shape {shape}"))
    }

    pub(super) fn dims(&self) -> Vec<usize> {
        self.0.iter().map(Range::len).collect()
    }

    pub(super) fn element_count(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    pub(super) fn intersect(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .zip(&other.0)
                .map(|(a, b)| a.start.max(b.start)..a.end.min(b.end))
                .collect(),
        )
    }

    /// Where, in a tensor that holds this region, a row of the region `part` begins.
    fn row_offset(&self, part: &Self, mut row: usize) -> usize {
        let (mut offset, mut stride) = (0, 1);
        for (from_end, (own, part)) in self.0.iter().zip(&part.0).rev().enumerate() {
            let mut position = part.start - own.start;
            if from_end > 0 {
                position += row % part.len();
                row /= part.len();
            }
            offset += position * stride;
            stride *= own.len();
        }
        offset
    }
}

/// Copies the elements that two regions share, from the tensor of one to that of the other.
pub(super) fn copy_overlap(from: (&Region, &Tensor), to: (&Region, &mut Tensor)) -> Result<()> {
    fn copy<T: Clone>(from: (&Region, &[T]), to: (&Region, &mut [T]), width: usize) {
        let shared = from.0.intersect(to.0);
        let row_len = shared.0.last().map_or(1, Range::len);
        for row in 0..shared.element_count().checked_div(row_len).unwrap_or(0) {
            let [source, target] =
                [from.0, to.0].map(|region| region.row_offset(&shared, row) * width);
            to.1[target..][..row_len * width]
                .clone_from_slice(&from.1[source..][..row_len * width]);
        }
    }
    match from.1.dtype().size() {
        Some(width) => copy((from.0, from.1.as_bytes()?), (to.0, to.1.as_mut_bytes()?), width),
        None => copy::<ByteString>((from.0, from.1.as_slice()?), (to.0, to.1.as_mut_slice()?), 1),
    }
    Ok(())
}

/// The part of a tensor that `SaveV2` has or `RestoreV2` asks for.
pub(crate) struct Selection {
    pub(super) shape: Shape,
    pub(super) region: Region,
    extents: Vec<Extent>,
}

impl Selection {
    /// Reads the whole tensor's sizes and then an extent for each axis, as in `10 4 2,3:-`.
    /// Empty text selects everything.
    pub(crate) fn parse(text: &[u8]) -> Result<Option<Self>> {
        fn fields(text: &str) -> Option<(Vec<i64>, Vec<Extent>)> {
            let extent = |text: &str| match text.split_once(',') {
                Some((start, len)) => Some(Some((start.parse().ok()?, len.parse().ok()?))),
                None => (text == "-").then_some(None),
            };
            let (sizes, extents) = text.rsplit_once(' ')?;
            let sizes = sizes.split(' ').map(|size| size.parse().ok()).collect::<Option<_>>()?;
            Some((sizes, extents.split(':').map(extent).collect::<Option<_>>()?))
        }
        if text.is_empty() {
            return Ok(None);
        }
        let (sizes, extents) = (str::from_utf8(text).ok().and_then(fields))
            .ok_or_else(|| invalid!("'{}' is not a shape and a slice", text.escape_ascii()))?;
        let shape = Shape::from_signed(&sizes)?;
        Ok(Some(Self { region: Region::new(&extents, &shape)?, shape, extents }))
    }

    pub(super) fn to_proto(&self) -> TensorSliceProto {
        let extent = |extent: &Extent| tensor_slice_proto::Extent {
            start: extent.map_or(0, |(start, _)| start),
            length: extent.map(|(_, len)| len),
            ..Default::default()
        };
        TensorSliceProto { extent: self.extents.iter().map(extent).collect(), ..Default::default() }
    }

    pub(super) fn expect_shape(&self, saved: &Shape) -> Result<()> {
        ensure!(self.shape == *saved, "it was saved with shape {saved}, not {}", self.shape);
        Ok(())
    }
}

fn extents(slice: &TensorSliceProto) -> Vec<Extent> {
    slice.extent.iter().map(|extent| Some((extent.start, extent.length?))).collect()
}

/// The index's key for one slice. Its encoding makes keys sort as the values in them do.
pub(super) fn key(name: &[u8], slice: &TensorSliceProto) -> Vec<u8> {
    let mut key = vec![0];
    for &byte in name {
        key.push(byte);
        // Escapes the two bytes that the terminator could be confused with.
        key.extend(matches!(byte, 0 | 0xff).then_some(!byte));
    }
    key.extend([0, 1]);
    match slice.extent.len() as u8 {
        0 => key.push(0),
        rank => key.extend([1, rank]),
    }
    for (start, len) in extents(slice).into_iter().map(|extent| extent.unwrap_or((0, -1))) {
        push_signed(&mut key, start);
        push_signed(&mut key, len);
    }
    key
}

/// Writes `value` big-endian in `n` bytes, with the top `n` bits flipped to tell the length.
fn push_signed(key: &mut Vec<u8>, value: i64) {
    let magnitude_bits = 64 - (value ^ (value >> 63)).leading_zeros() as usize;
    let len = magnitude_bits / 7 + 1;
    let header = ((1_i128 << len) - 1) << (7 * len);
    key.extend(&(i128::from(value) ^ header).to_be_bytes()[16 - len..]);
}
