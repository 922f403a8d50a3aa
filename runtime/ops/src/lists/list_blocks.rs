//! The `TensorList` ops that turn a tensor's rows into elements, and back.

use runnel_core::{Dim, KernelContext, Op, PartialShape, Result, Tensor, ensure, invalid};

use super::list::{
    TYPED, TYPED_AND_SHAPED, create, edit, inferred_element, inferred_shape, read_shape, same_list,
    set_list_facts, typed_list,
};
use super::variant::TensorList;
use super::{gradients, position, resize, rows, scalar};

/// The shape of `count` elements under a new first axis.
pub(super) fn stacked(count: Dim, element: &PartialShape) -> PartialShape {
    let dims = element.dims().map(|dims| [&[count], dims].concat().into());
    dims.unwrap_or(PartialShape::UNKNOWN)
}

/// The first size, and the shape that the others make.
fn first_and_rest(shape: &PartialShape) -> Result<(Dim, PartialShape)> {
    let shape = shape.with_rank_at_least(1)?;
    let rest = shape.dims().map_or(PartialShape::UNKNOWN, |dims| dims[1..].to_vec().into());
    Ok((shape.dim(0), rest))
}

fn put_all(list: &mut TensorList, items: impl IntoIterator<Item = (usize, Tensor)>) -> Result<()> {
    items.into_iter().try_for_each(|(index, item)| list.put(index, item))
}

pub(super) const FROM_TENSOR: Op = Op::new("TensorListFromTensor")
    .inputs(&["tensor: element_dtype", "element_shape: shape_type"])
    .outputs(&["output_handle: variant"])
    .attrs(TYPED_AND_SHAPED)
    .shape(|cx| {
        let element = inferred_shape(cx, 1)?;
        first_and_rest(cx.input(0))?.1.merge(&element)?;
        set_list_facts(cx, element)
    })
    .cpu(|cx| {
        create(cx, 1, |list, cx| {
            list.expect_fit(rows::first_and_rest(cx.input(0))?.1)?;
            put_all(list, rows::unstack(cx.input(0))?.into_iter().enumerate())
        })
    })
    .gradient(gradients::from_tensor);

pub(super) const STACK: Op = Op::new("TensorListStack")
    .inputs(&["input_handle: variant", "element_shape: int32"])
    .outputs(&["tensor: element_dtype"])
    .attrs(&["element_dtype: type", "num_elements: int = -1"])
    .shape(|cx| cx.set_output(0, stacked(cx.attr("num_elements").ok(), &inferred_element(cx, 1)?)))
    .cpu(|cx| {
        let (list, expected) = (typed_list(cx)?, cx.attr::<i64>("num_elements")?);
        let len = list.items.len();
        ensure!([-1, len as i64].contains(&expected), "expected {expected} elements, not {len}");
        let items = Vec::from_iter(list.items.iter().map(Option::as_ref));
        cx.set_output(0, stack(list, cx.input(1), &items)?)
    })
    .gradient(gradients::stack);

pub(super) const GATHER: Op = Op::new("TensorListGather")
    .inputs(&["input_handle: variant", "indices: int32", "element_shape: int32"])
    .outputs(&["values: element_dtype"])
    .attrs(TYPED)
    .shape(|cx| cx.set_output(0, stacked(cx.input(1).element_count(), &inferred_element(cx, 2)?)))
    .cpu(|cx| {
        let list = typed_list(cx)?;
        let item = |index| Ok(list.items[position(index, list.items.len())?].as_ref());
        let items: Vec<_> = cx.input(1).to_ints()?.into_iter().map(item).collect::<Result<_>>()?;
        cx.set_output(0, stack(list, cx.input(2), &items)?)
    })
    .gradient(gradients::gather);

fn stack(list: &TensorList, hint: &Tensor, items: &[Option<&Tensor>]) -> Result<Tensor> {
    let shape = list.full_shape(&read_shape(hint)?, items.iter().flatten().copied())?;
    rows::stack(list.dtype, &shape, items)
}

pub(super) const SCATTER: Op = FROM_TENSOR
    .renamed("TensorListScatter")
    .inputs(&["tensor: element_dtype", "indices: int32", "element_shape: shape_type"])
    .shape(|cx| set_list_facts(cx, inferred_shape(cx, 2)?))
    .cpu(|cx| create(cx, 2, scatter))
    .gradient(gradients::scatter);

pub(super) const SCATTER_V2: Op = SCATTER.renamed("TensorListScatterV2").inputs(&[
    "tensor: element_dtype",
    "indices: int32",
    "element_shape: shape_type",
    "num_elements: int32",
]);

fn scatter(list: &mut TensorList, cx: &KernelContext) -> Result<()> {
    let len = cx.inputs().get(3).map_or(Ok(-1), |len| scalar(len, "num_elements"))?;
    ensure!(len >= -1, "num_elements must be -1 or more, not {len}");
    let items = rows::scatter(cx.input(0), cx.input(1))?;
    if let Ok(len) = usize::try_from(len) {
        items.iter().try_for_each(|&(index, _)| position(index as i64, len).map(drop))?;
        resize(&mut list.items, len)?;
    }
    put_all(list, items)
}

pub(super) const SCATTER_INTO: Op = Op::new("TensorListScatterIntoExistingList")
    .inputs(&["input_handle: variant", "tensor: element_dtype", "indices: int32"])
    .outputs(&["output_handle: variant"])
    .attrs(TYPED)
    .shape(same_list)
    .cpu(|cx| {
        typed_list(cx)?;
        edit(cx, |list, cx| put_all(list, rows::scatter(cx.input(1), cx.input(2))?))
    })
    .gradient(gradients::scatter_into);

pub(super) const SPLIT: Op = FROM_TENSOR
    .renamed("TensorListSplit")
    .inputs(&["tensor: element_dtype", "element_shape: shape_type", "lengths: int64"])
    .shape(|cx| set_list_facts(cx, inferred_shape(cx, 1)?))
    .cpu(|cx| {
        create(cx, 1, |list, cx| {
            let (_, row) = first_and_rest(&cx.input(0).shape().into())?;
            row.merge(&first_and_rest(&list.element_shape)?.1)?;
            put_all(list, rows::split(cx.input(0), cx.input(2))?.into_iter().enumerate())
        })
    })
    .gradient(gradients::split);

pub(super) const CONCAT: Op = Op::new("TensorListConcat")
    .inputs(&["input_handle: variant"])
    .outputs(&["tensor: element_dtype", "lengths: int64"])
    .attrs(&["element_dtype: type", "element_shape: shape = ?"])
    .shape(|cx| {
        let (_, row) = first_and_rest(&cx.input_facts(0).handle_shape)?;
        cx.set_output(0, stacked(None, &row))?;
        cx.set_output(1, [None])
    })
    .cpu(|cx| concat(cx, cx.attr("element_shape")?, &[]))
    .gradient(gradients::concat);

pub(super) const CONCAT_V2: Op = CONCAT
    .renamed("TensorListConcatV2")
    .inputs(&["input_handle: variant", "element_shape: shape_type", "leading_dims: int64"])
    .attrs(TYPED_AND_SHAPED)
    .cpu(|cx| concat(cx, &read_shape(cx.input(1))?, &cx.input(2).to_ints()?));

/// An unset element has as many rows as `hint` says, or the others agree on, or `fallbacks` says.
fn concat(cx: &mut KernelContext, hint: &PartialShape, fallbacks: &[i64]) -> Result<()> {
    let list = typed_list(cx)?;
    let (mut usual, (_, mut row)) =
        (hint.dim(0), first_and_rest(&list.element_shape.merge(hint)?)?);
    let mut set = list.items.iter().flatten();
    if let Some(first) = set.next() {
        let (length, first_row) = first_and_rest(&first.shape().into())?;
        row = row.merge(&first_row)?;
        let all_agree = set.all(|item| item.shape().first().copied() == length);
        usual = usual.or(length.filter(|_| all_agree));
    }
    let row = row.to_shape().ok_or_else(|| invalid!("the rows' shape {row} is not fully known"))?;

    let length = |(index, item): (usize, &Option<Tensor>)| match item {
        Some(item) if hint.admits(item.shape()) => Ok(rows::first_and_rest(item)?.0),
        Some(item) => Err(invalid!("element {index} has shape {}, not {hint}", item.shape())),
        None => (usual.or_else(|| (*fallbacks.get(index)?).try_into().ok()))
            .ok_or_else(|| invalid!("element {index} is not set, and its length is unknown")),
    };
    let lengths: Vec<_> = list.items.iter().enumerate().map(length).collect::<Result<_>>()?;
    let items = Vec::from_iter(list.items.iter().map(Option::as_ref));
    let [joined, lengths] = rows::concat(list.dtype, &row, &items, &lengths)?;
    cx.set_output(0, joined)?;
    cx.set_output(1, lengths)
}
