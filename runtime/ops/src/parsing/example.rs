//! Ops that turn `tf.Example` messages into dense, sparse and ragged tensors.

use runnel_core::{
    Attrs, ByteString, DType, Error, KernelContext, Op, PartialShape, Result, ShapeContext, Tensor,
    ensure, invalid,
};

use super::records::{Column, Records};
use crate::strings::scalar_string;
use crate::support::build::{counts, row_splits, sparse_rows, tabulate};
use crate::support::movement::put_rows;
use crate::support::operands::{Operands, add_dims, exact};
use crate::support::{CpuContext, broadcast_to};

pub(super) const PARSE_EXAMPLE: Op = Op::new("ParseExample")
    .inputs(&[
        "serialized: string",
        "names: string",
        "sparse_keys: Nsparse * string",
        "dense_keys: Ndense * string",
        "dense_defaults: Tdense",
    ])
    .outputs(&[
        "sparse_indices: Nsparse * int64",
        "sparse_values: sparse_types",
        "sparse_shapes: Nsparse * int64",
        "dense_values: Tdense",
    ])
    .attrs(&[
        "Nsparse: int >= 0",
        "Ndense: int >= 0",
        "sparse_types: list({float, int64, string}) >= 0",
        "Tdense: list({float, int64, string}) >= 0",
        "dense_shapes: list(shape) >= 0",
    ])
    .shape(|cx| example_shapes(cx, cx.ranked(0, 1, "the examples")?))
    .cpu(|cx| {
        cx.input(0).dims::<1>("the examples")?;
        let features = Features::of(cx.attrs())?;
        let keys = cx.inputs()[2..][..features.sparse.len() + features.dense.len()].iter();
        let keys = keys.map(|key| scalar_string(key, "a key")).collect::<Result<Vec<_>>>()?;
        set_outputs(parse(cx, &features, &keys)?, cx)
    })
    .no_gradient();

pub(super) const PARSE_EXAMPLE_V2: Op = Op::new("ParseExampleV2")
    .inputs(&[
        "serialized: string",
        "names: string",
        "sparse_keys: string",
        "dense_keys: string",
        "ragged_keys: string",
        "dense_defaults: Tdense",
    ])
    .outputs(&[
        "sparse_indices: num_sparse * int64",
        "sparse_values: sparse_types",
        "sparse_shapes: num_sparse * int64",
        "dense_values: Tdense",
        "ragged_values: ragged_value_types",
        "ragged_row_splits: ragged_split_types",
    ])
    .attrs(&[
        "Tdense: list({float, int64, string}) >= 0",
        "num_sparse: int >= 0",
        "sparse_types: list({float, int64, string}) >= 0",
        "ragged_value_types: list({float, int64, string}) >= 0",
        "ragged_split_types: list({int32, int64}) >= 0",
        "dense_shapes: list(shape) >= 0",
    ])
    .shape(|cx| example_shapes(cx, cx.input(0).clone()))
    .cpu(|cx| {
        let features = Features::of(cx.attrs())?;
        let mut keys = Vec::new();
        for (given, types) in
            cx.inputs()[2..].iter().zip([features.sparse, features.dense, features.ragged])
        {
            ensure!(given.len() == types.len(), "{} types have {} keys", types.len(), given.len());
            keys.extend(given.as_slice::<ByteString>()?.iter().map(Vec::as_slice));
        }
        set_outputs(parse(cx, &features, &keys)?, cx)
    })
    .no_gradient();

fn set_outputs(outputs: Vec<Tensor>, cx: &mut KernelContext) -> Result<()> {
    outputs.into_iter().enumerate().try_for_each(|(index, output)| cx.set_output(index, output))
}

/// The features that a node's attributes ask for.
struct Features<'a> {
    sparse: &'a [DType],
    dense: &'a [DType],
    /// A first size that is unknown means that the feature is padded to the longest example.
    dense_shapes: &'a [PartialShape],
    ragged: &'a [DType],
    ragged_splits: &'a [DType],
}

impl<'a> Features<'a> {
    fn of(attrs: &'a Attrs) -> Result<Self> {
        let types = |name| attrs.get::<&[DType]>(name).unwrap_or_default();
        let features = Self {
            sparse: types("sparse_types"),
            dense: types("Tdense"),
            dense_shapes: attrs.get("dense_shapes")?,
            ragged: types("ragged_value_types"),
            ragged_splits: types("ragged_split_types"),
        };
        let agrees =
            |name, list: &[DType]| attrs.get(name).map_or(true, |n: usize| n == list.len());
        ensure!(
            agrees("Nsparse", features.sparse)
                && agrees("num_sparse", features.sparse)
                && agrees("Ndense", features.dense)
                && features.dense.len() == features.dense_shapes.len()
                && features.ragged.len() == features.ragged_splits.len(),
            "the attributes disagree on the number of features"
        );
        for shape in features.dense_shapes {
            ensure!(
                shape.dims().is_some_and(|dims| dims.iter().skip(1).all(Option::is_some)),
                "only the first size of a dense shape may be unknown, but one is {shape}"
            );
        }
        Ok(features)
    }
}

fn example_shapes(cx: &mut ShapeContext, batch: PartialShape) -> Result<()> {
    let features = Features::of(cx.attrs())?;
    ensure!(batch.rank() <= Some(1), "the examples must be a scalar or a vector, not {batch}");
    let rank = batch.rank().map(|rank| rank + 1);
    let mut shapes: Vec<PartialShape> = Vec::new();
    for shape in [[None, rank].into(), [None].into(), [rank].into()] {
        shapes.extend(std::iter::repeat_n(shape, features.sparse.len()));
    }
    shapes.extend(features.dense_shapes.iter().map(|shape| match batch.dims().zip(shape.dims()) {
        Some((batch, dims)) => [batch, dims].concat().into(),
        None => PartialShape::UNKNOWN,
    }));
    for len in [None, add_dims(batch.dim(0), Some(1))?] {
        shapes.extend(std::iter::repeat_n([len].into(), features.ragged.len()));
    }
    shapes.into_iter().enumerate().try_for_each(|(index, shape)| cx.set_output(index, shape))
}

/// `keys` holds those of the sparse features, then the dense, then the ragged.
fn parse(cx: &KernelContext, features: &Features, keys: &[&[u8]]) -> Result<Vec<Tensor>> {
    let (batch, names) = (cx.input(0).shape(), cx.input(1).shape());
    ensure!(batch.rank() <= 1, "the examples must be a scalar or a vector, not {batch}");
    ensure!(
        cx.input(1).is_empty() || names == batch,
        "the names must be empty or have the examples' shape, {batch}, not {names}"
    );
    let records = Records::index(cx.input(0).as_slice()?, keys)?;
    let defaults = &cx.inputs()[cx.count() - features.dense.len()..];
    let (first_dense, first_ragged) = (features.sparse.len(), keys.len() - features.ragged.len());

    // The outputs come in six lists: three for sparse features, one for dense and two for ragged.
    let mut lists: [Vec<Tensor>; 6] = Default::default();
    let dtypes = features.sparse.iter().chain(features.dense).chain(features.ragged);
    for (at, (key, &dtype)) in keys.iter().zip(dtypes).enumerate() {
        let named = |error: Error| error.context(format_args!("feature '{}'", key.escape_ascii()));
        let column = records.column(key, dtype).map_err(named)?;
        let lengths: Vec<_> = column.lengths.iter().map(|length| length.unwrap_or(0)).collect();
        if let Some(at) = at.checked_sub(first_ragged) {
            // A single example's values are a plain vector, with no rows to split.
            let splits = if batch.rank() == 0 { Vec::new() } else { row_splits(&lengths) };
            lists[4].push(column.values);
            lists[5].push(counts(features.ragged_splits[at], &[splits.len()], &splits)?);
        } else if let Some(at) = at.checked_sub(first_dense) {
            let (shape, default) = (&features.dense_shapes[at], &defaults[at]);
            let dense = match shape.dims() {
                Some([None, row @ ..]) => {
                    padded(cx, &column.values, &lengths, row.to_vec().into(), default)
                }
                _ => fixed(cx, &column, shape, default),
            };
            lists[3].push(dense.map_err(named)?);
        } else {
            let [indices, shape] = match lengths[..] {
                [len] if batch.rank() == 0 => {
                    [tabulate(&[len, 1], |at| Ok(at as i64))?, Tensor::vector(&[len as i64])?]
                }
                _ => sparse_rows(&lengths)?,
            };
            lists
                .iter_mut()
                .zip([indices, column.values, shape])
                .for_each(|(list, t)| list.push(t));
        }
    }
    Ok(lists.concat())
}

/// A dense feature of a known shape, which is required if its default is empty.
fn fixed(
    cx: &KernelContext,
    column: &Column,
    shape: &PartialShape,
    default: &Tensor,
) -> Result<Tensor> {
    let (shape, given) = (exact(shape)?, default.shape());
    ensure!(default.is_empty() || *given == shape, "its default has shape {given}, not {shape}");
    let mut places = Vec::new();
    for (at, &length) in column.lengths.iter().enumerate() {
        match length {
            Some(length) if length == shape.element_count() => places.push(at),
            Some(length) => {
                return Err(invalid!("example {at} has {length} values for shape {shape}"));
            }
            None => ensure!(!default.is_empty(), "it is required, but example {at} lacks it"),
        }
    }
    let dims = [&cx.input(0).shape()[..], &shape].concat();
    if places.len() == column.lengths.len() {
        return column.values.clone().reshape(&dims);
    }
    let mut output = broadcast_to(cx.pool(), default, &dims)?;
    put_rows(&mut output, &places, &column.values)?;
    Ok(output)
}

/// A dense feature with any number of rows, which is padded to the longest example.
fn padded(
    cx: &KernelContext,
    values: &Tensor,
    lengths: &[usize],
    row: PartialShape,
    padding: &Tensor,
) -> Result<Tensor> {
    ensure!(padding.len() == 1, "its padding must be one value, not shape {}", padding.shape());
    let row = exact(&row)?;
    let (size, longest) = (row.element_count(), lengths.iter().copied().max().unwrap_or(0));
    let rows = |length: usize| length.checked_div(size).unwrap_or(0);
    let mut places = Vec::new();
    for (at, &length) in lengths.iter().enumerate() {
        ensure!(length.is_multiple_of(size), "example {at} has {length} values for rows of {row}");
        places.extend((0..rows(length)).map(|row| at * rows(longest) + row));
    }
    let dims = [&cx.input(0).shape()[..], &[rows(longest)], &row].concat();
    let mut output = broadcast_to(cx.pool(), &padding.clone().reshape(&[])?, &dims)?;
    put_rows(&mut output, &places, values)?;
    Ok(output)
}
