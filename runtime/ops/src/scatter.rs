//! Ops that change some rows of a variable, through a resource handle or a reference.

use runnel_core::{KernelContext, Op, PartialShape, Result, ShapeContext, ensure};

use crate::forward::forward;
use crate::gather::{indices_below, row_shape};
use crate::support::accumulate::Fold;
use crate::support::movement::put_rows;
use crate::support::operands::{Operands, exact};
use crate::support::{CpuContext, broadcast_to, narrow, widen};
use crate::variables::created_variable;

pub(crate) const OPS: &[Op] = &[
    RESOURCE_UPDATE,
    RESOURCE_ADD,
    RESOURCE_ADD.renamed("ResourceScatterSub").cpu(|cx| scatter(cx, Some(Fold::Subtract))),
    UPDATE,
    ADD,
    ADD.renamed("ScatterSub").cpu(|cx| scatter(cx, Some(Fold::Subtract))),
];

const RESOURCE_UPDATE: Op = Op::new("ResourceScatterUpdate")
    .inputs(&["resource: resource", "indices: Tindices", "updates: dtype"])
    .attrs(&["dtype: type", "Tindices: {int32, int64}"])
    .stateful()
    .shape(|cx| updates_shape(cx, &cx.input_facts(0).handle_shape).map(drop))
    .cpu(|cx| scatter(cx, None))
    .no_gradient();

const RESOURCE_ADD: Op = RESOURCE_UPDATE
    .renamed("ResourceScatterAdd")
    .attrs(&["dtype: numbertype", "Tindices: {int32, int64}"])
    .cpu(|cx| scatter(cx, Some(Fold::Add)));

const UPDATE: Op = Op::new("ScatterUpdate")
    .inputs(&["ref: Ref(T)", "indices: Tindices", "updates: T"])
    .outputs(&["output_ref: Ref(T)"])
    .attrs(&["T: type", "Tindices: {int32, int64}", "use_locking: bool = true"])
    .shape(reference_shape)
    .cpu(|cx| scatter(cx, None))
    .no_gradient();

const ADD: Op = UPDATE
    .renamed("ScatterAdd")
    .attrs(&["T: numbertype", "Tindices: {int32, int64}", "use_locking: bool = false"])
    .cpu(|cx| scatter(cx, Some(Fold::Add)));

fn reference_shape(cx: &mut ShapeContext) -> Result<()> {
    updates_shape(cx, cx.input(0))?;
    cx.set_output(0, cx.input(0))
}

/// The shape of one row for each index, which the updates must have unless they are a scalar.
fn updates_shape(cx: &dyn Operands, variable: &PartialShape) -> Result<PartialShape> {
    let (indices, updates) = (cx.shape(1), cx.shape(2));
    let row = row_shape(&variable.with_rank_at_least(1)?, &[None].into())?;
    let Some((outer, row)) = indices.dims().zip(row.dims()) else {
        return Ok(PartialShape::UNKNOWN);
    };
    let expected: PartialShape = [outer, row].concat().into();
    ensure!(
        updates.rank() == Some(0) || updates.merge(&expected).is_ok(),
        "the updates must be a scalar or have shape {expected}, not {updates}"
    );
    Ok(expected)
}

/// Folds the updates into their rows, or overwrites the rows. A bad index changes none.
fn scatter(cx: &mut KernelContext, fold: Option<Fold>) -> Result<()> {
    let dtype = cx.input(2).dtype();
    created_variable(cx)?.update(dtype, |value| {
        let shape = exact(&updates_shape(cx, &value.shape().into())?)?;
        let places = indices_below(cx.input(1), value.shape()[0])?;
        let updates = broadcast_to(cx.pool(), cx.input(2), &shape)?;
        let Some(fold) = fold else { return put_rows(value, &places, &updates) };
        let updates = widen(updates)?;
        if updates.dtype() == dtype {
            return fold.rows(value, &places, &updates);
        }
        let mut wide = widen(value.clone())?;
        fold.rows(&mut wide, &places, &updates)?;
        *value = narrow(wide, dtype)?;
        Ok(())
    })?;
    forward(cx)
}
