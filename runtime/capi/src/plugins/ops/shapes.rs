//! ops.h: what a custom op's shape function may call.

use std::ffi::{c_char, c_int};

use runnel::internal::core::{Dim, PartialShape, ShapeContext, ensure, invalid};
use runnel::{DType, Result};

use crate::TF_Status;
use crate::boundary::{delete, guard, new_handle, required, text_argument, write_results};

#[repr(transparent)]
pub struct TF_ShapeInferenceContext<'a>(ShapeContext<'a>);

pub struct TF_ShapeHandle(PartialShape);

pub struct TF_DimensionHandle(Dim);

/// # Safety
/// Each pointer is null or live.
unsafe fn with_context(
    ctx: *mut TF_ShapeInferenceContext,
    status: *mut TF_Status,
    body: impl FnOnce(&mut ShapeContext) -> Result<()>,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (ctx, status) = unsafe { (ctx.as_mut(), status.as_mut()) };
    guard(status, (), || body(&mut required(ctx, "ctx")?.0));
}

/// A copy, since a handle may also be the place for a result.
///
/// # Safety
/// `handle` is null or live.
unsafe fn shape_of(handle: *const TF_ShapeHandle) -> Result<PartialShape> {
    // SAFETY: the caller vouches for a non-null pointer.
    Ok(required(unsafe { handle.as_ref() }, "handle")?.0.clone())
}

/// Sets `result` to a shape that is made from that of `handle`.
///
/// # Safety
/// Each pointer is null or live.
unsafe fn derive(
    handle: *const TF_ShapeHandle,
    result: *mut TF_ShapeHandle,
    status: *mut TF_Status,
    make: impl FnOnce(PartialShape) -> Result<PartialShape>,
) {
    // SAFETY: the caller vouches for non-null pointers, which are borrowed in turn.
    unsafe {
        guard(status.as_mut(), (), || {
            let shape = make(shape_of(handle)?)?;
            required(result.as_mut(), "result")?.0 = shape;
            Ok(())
        });
    }
}

fn position(index: c_int, count: usize, what: &str) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|&index| index < count);
    position.ok_or_else(|| invalid!("{what} index {index} is out of range: the op has {count}"))
}

fn rank_argument(rank: i64) -> Result<usize> {
    rank.try_into().map_err(|_| invalid!("{rank} is not a rank"))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewShapeHandle() -> *mut TF_ShapeHandle {
    new_handle(TF_ShapeHandle(PartialShape::UNKNOWN))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteShapeHandle(handle: *mut TF_ShapeHandle) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(handle) }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewDimensionHandle() -> *mut TF_DimensionHandle {
    new_handle(TF_DimensionHandle(None))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteDimensionHandle(handle: *mut TF_DimensionHandle) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(handle) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DimensionHandleValue(handle: *mut TF_DimensionHandle) -> i64 {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { handle.as_ref() }.and_then(|handle| handle.0).map_or(-1, |size| size as i64)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DimensionHandleValueKnown(handle: *mut TF_DimensionHandle) -> c_int {
    // SAFETY: the contract is the same.
    (unsafe { TF_DimensionHandleValue(handle) } >= 0).into()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextNumInputs(
    ctx: *mut TF_ShapeInferenceContext,
) -> i64 {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { ctx.as_ref() }.map_or(0, |ctx| ctx.0.input_count() as i64)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextGetInput(
    ctx: *mut TF_ShapeInferenceContext,
    index: c_int,
    handle: *mut TF_ShapeHandle,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, |cx| {
            let shape = cx.input(position(index, cx.input_count(), "input")?);
            required(handle.as_mut(), "handle")?.0 = shape.clone();
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextSetOutput(
    ctx: *mut TF_ShapeInferenceContext,
    index: c_int,
    handle: *mut TF_ShapeHandle,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, |cx| {
            cx.set_output(position(index, cx.output_count(), "output")?, shape_of(handle)?)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextSetUnknownShape(
    ctx: *mut TF_ShapeInferenceContext,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, |cx| {
            (0..cx.output_count()).try_for_each(|index| cx.set_output(index, PartialShape::UNKNOWN))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContext_GetAttrType(
    ctx: *mut TF_ShapeInferenceContext,
    name: *const c_char,
    value: *mut c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, |cx| {
            let name = text_argument(name, "attr_name")?;
            let dtype: DType = crate::plugins::kernels::attr(cx.op(), name)?;
            write_results(value, vec![dtype as c_int], "val")
        });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextScalar(
    _: *mut TF_ShapeInferenceContext,
) -> *mut TF_ShapeHandle {
    new_handle(TF_ShapeHandle(PartialShape::scalar()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextVectorFromSize(
    _: *mut TF_ShapeInferenceContext,
    size: usize,
) -> *mut TF_ShapeHandle {
    // A size of -1 arrives as a huge one.
    new_handle(TF_ShapeHandle([Some(size).filter(|&size| i64::try_from(size).is_ok())].into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextRank(
    _: *mut TF_ShapeInferenceContext,
    handle: *mut TF_ShapeHandle,
) -> i64 {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { handle.as_ref() }.and_then(|handle| handle.0.rank()).map_or(-1, |rank| rank as i64)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextRankKnown(
    ctx: *mut TF_ShapeInferenceContext,
    handle: *mut TF_ShapeHandle,
) -> c_int {
    // SAFETY: the contract is the same.
    (unsafe { TF_ShapeInferenceContextRank(ctx, handle) } >= 0).into()
}

fn with_rank_at_most(shape: &PartialShape, most: usize) -> Result<PartialShape> {
    ensure!(shape.rank().is_none_or(|rank| rank <= most), "{shape} must have rank {most} at most");
    Ok(shape.clone())
}

macro_rules! rank_checks {
    ($($function:ident => $check:path;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(
            _: *mut TF_ShapeInferenceContext,
            handle: *mut TF_ShapeHandle,
            rank: i64,
            result: *mut TF_ShapeHandle,
            status: *mut TF_Status,
        ) {
            // SAFETY: the caller vouches for non-null pointers.
            unsafe { derive(handle, result, status, |shape| $check(&shape, rank_argument(rank)?)) }
        }
    )*};
}

rank_checks! {
    TF_ShapeInferenceContextWithRank => PartialShape::with_rank;
    TF_ShapeInferenceContextWithRankAtLeast => PartialShape::with_rank_at_least;
    TF_ShapeInferenceContextWithRankAtMost => with_rank_at_most;
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextDim(
    _: *mut TF_ShapeInferenceContext,
    handle: *mut TF_ShapeHandle,
    axis: i64,
    result: *mut TF_DimensionHandle,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (handle, Some(result)) = (unsafe { (handle.as_ref(), result.as_mut()) }) else { return };
    result.0 = handle.and_then(|handle| {
        let dims = handle.0.dims()?;
        *dims.get(usize::try_from(if axis < 0 { axis + dims.len() as i64 } else { axis }).ok()?)?
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextSubshape(
    _: *mut TF_ShapeInferenceContext,
    handle: *mut TF_ShapeHandle,
    start: i64,
    end: i64,
    result: *mut TF_ShapeHandle,
    status: *mut TF_Status,
) {
    let cut = |shape: PartialShape| {
        let Some(dims) = shape.dims() else { return Ok(shape) };
        let rank = dims.len() as i64;
        let [from, to] = [start, end].map(|it| if it < 0 { it + rank } else { it.min(rank) });
        ensure!(0 <= from && from <= to, "{shape} has no dimensions from {start} to {end}");
        Ok(dims[from as usize..to as usize].iter().copied().collect())
    };
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { derive(handle, result, status, cut) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextConcatenateShapes(
    _: *mut TF_ShapeInferenceContext,
    first: *mut TF_ShapeHandle,
    second: *mut TF_ShapeHandle,
    result: *mut TF_ShapeHandle,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let second = shape_of(second);
        derive(first, result, status, |first| {
            Ok(match (first.dims(), second?.dims()) {
                (Some(first), Some(second)) => [first, second].concat().into(),
                _ => PartialShape::UNKNOWN,
            })
        });
    }
}
