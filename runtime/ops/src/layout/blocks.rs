//! Ops that trade blocks of space for batch entries or channels.

use runnel_core::{
    Backward, Dim, Dims, Emit, Gradients, KernelContext, Op, PartialShape, Result, Shape, Tensor,
    ensure, invalid,
};

use super::pad::{Margin, interior, margins, pad};
use crate::support::CpuContext;
use crate::support::indexing::op_like;
use crate::support::movement::Region;
use crate::support::operands::{
    Operands, add_dims, divide_dim, exact, multiply_dims, non_negative, of_rank,
};

/// The block size and the margin of each spatial axis, as far as they are known.
struct Blocks {
    input: Vec<Dim>,
    sizes: Vec<Dim>,
    margins: Option<Vec<Margin>>,
}

impl Blocks {
    /// `None` if the rank or the number of spatial axes is not known.
    fn of(cx: &dyn Operands, what: &str) -> Result<Option<Self>> {
        let Some(count) = cx.length(1, "block_shape")? else { return Ok(None) };
        let margins = margins(cx, 2, count, what)?;
        let input = cx.shape(0).with_rank_at_least(count + 1)?;
        let Some(input) = input.dims().map(<[_]>::to_vec) else { return Ok(None) };
        let sizes = match cx.ints(1) {
            Some(sizes) => non_negative(&sizes, "block sizes")?.into_iter().map(Some).collect(),
            None => vec![None; count],
        };
        ensure!(!sizes.contains(&Some(0)), "block sizes must be positive");
        Ok(Some(Self { input, sizes, margins }))
    }

    fn at_run_time(cx: &KernelContext, what: &str) -> Result<Self> {
        Self::of(cx, what)?.ok_or_else(|| invalid!("block_shape must be a vector"))
    }

    fn volume(&self) -> Result<Dim> {
        self.sizes.iter().copied().try_fold(Some(1), multiply_dims)
    }

    /// Both margins of a spatial axis together.
    fn margin(&self, axis: usize) -> Result<Dim> {
        let Some(margins) = &self.margins else { return Ok(None) };
        add_dims(Some(margins[axis][0]), Some(margins[axis][1]))
    }

    /// The margins, starting from the batch axis.
    fn all_margins(&self) -> Vec<Margin> {
        [[0, 0]].iter().chain(self.margins.iter().flatten()).copied().collect()
    }

    /// The input's shape with its margins added, and the shape of its blocks as batch entries.
    fn to_batch(&self) -> Result<[PartialShape; 2]> {
        let (mut padded, mut output) = (self.input.clone(), self.input.clone());
        output[0] = multiply_dims(output[0], self.volume()?)?;
        for (axis, &block) in self.sizes.iter().enumerate() {
            padded[axis + 1] = add_dims(padded[axis + 1], self.margin(axis)?)?;
            output[axis + 1] = divide_dim(padded[axis + 1], block, "a padded size")?;
        }
        Ok([padded.into(), output.into()])
    }

    /// The shape of the input's entries as blocks of space, before and after cropping.
    fn to_space(&self) -> Result<[PartialShape; 2]> {
        let mut whole = self.input.clone();
        whole[0] = divide_dim(whole[0], self.volume()?, "the batch size")?;
        let mut output = whole.clone();
        for (axis, &block) in self.sizes.iter().enumerate() {
            whole[axis + 1] = multiply_dims(whole[axis + 1], block)?;
            let cropped = whole[axis + 1].zip(self.margin(axis)?).map(|(size, crop)| {
                size.checked_sub(crop).ok_or_else(|| invalid!("cannot crop {crop} from {size}"))
            });
            output[axis + 1] = cropped.transpose()?;
        }
        Ok([whole.into(), output.into()])
    }

    /// The sizes of `space` with each spatial axis cut in two, the blocks and the places in one,
    /// and the order of those axes in which the places come before the batch.
    fn cut(&self, space: &Shape) -> (Dims, Dims) {
        let count = self.sizes.len();
        let pairs = space[1..].iter().zip(self.sizes.iter().flatten());
        let mut dims: Dims = pairs.flat_map(|(size, &block)| [size / block, block]).collect();
        dims.insert(0, space[0]);
        dims.push(space[count + 1..].iter().product());
        let places = (1..=count).map(|axis| 2 * axis);
        (dims, places.chain([0]).chain((0..=count).map(|axis| 2 * axis + 1)).collect())
    }
}

pub(super) const SPACE_TO_BATCH_ND: Op = Op::new("SpaceToBatchND")
    .inputs(&["input: T", "block_shape: Tblock_shape", "paddings: Tpaddings"])
    .outputs(&["output: T"])
    .attrs(&[
        "T: type",
        "Tblock_shape: {int32, int64} = int32",
        "Tpaddings: {int32, int64} = int32",
    ])
    .shape(|cx| match Blocks::of(cx, "paddings")? {
        Some(blocks) => cx.set_output(0, &blocks.to_batch()?[1]),
        None => cx.set_output(0, of_rank(cx.input(0).rank())?),
    })
    .cpu(space_to_batch)
    .gradient(|emit, call| undo(emit, call, "BatchToSpaceND"));

fn space_to_batch(cx: &mut KernelContext) -> Result<()> {
    let blocks = Blocks::at_run_time(cx, "paddings")?;
    let [space, shape] = blocks.to_batch()?.map(|shape| exact(&shape));
    let (space, shape) = (space?, shape?);
    if shape.contains(&0) {
        return cx.set_output(0, Tensor::zeros(cx.output_dtype(0), &shape)?);
    }
    let padded = pad(cx.pool(), cx.input(0), &space, &blocks.all_margins(), None)?;
    let (dims, order) = blocks.cut(&space);
    cx.set_output(0, Region::whole(&dims).permuted(order).read(cx.pool(), &padded, &shape)?)
}

pub(super) const BATCH_TO_SPACE_ND: Op = Op::new("BatchToSpaceND")
    .inputs(&["input: T", "block_shape: Tblock_shape", "crops: Tcrops"])
    .outputs(&["output: T"])
    .attrs(&["T: type", "Tblock_shape: {int32, int64} = int32", "Tcrops: {int32, int64} = int32"])
    .shape(|cx| match Blocks::of(cx, "crops")? {
        Some(blocks) => cx.set_output(0, &blocks.to_space()?[1]),
        None => cx.set_output(0, of_rank(cx.input(0).rank())?),
    })
    .cpu(batch_to_space)
    .gradient(|emit, call| undo(emit, call, "SpaceToBatchND"));

fn batch_to_space(cx: &mut KernelContext) -> Result<()> {
    let blocks = Blocks::at_run_time(cx, "crops")?;
    let [space, shape] = blocks.to_space()?.map(|shape| exact(&shape));
    let (space, shape) = (space?, shape?);
    if shape.contains(&0) {
        return cx.set_output(0, Tensor::zeros(cx.output_dtype(0), &shape)?);
    }
    let (dims, order) = blocks.cut(&space);
    let mut whole = Tensor::zeros(cx.output_dtype(0), &space)?;
    Region::whole(&dims).permuted(order).write(&mut whole, cx.input(0))?;
    cx.set_output(0, interior(&space, &blocks.all_margins()).read(cx.pool(), &whole, &shape)?)
}

/// The gradient of an op whose `inverse` takes the same arguments.
fn undo(emit: &mut dyn Emit, call: &Backward, inverse: &str) -> Result<Gradients> {
    let inputs = [call.upstream, &call.inputs[1..]].concat();
    Ok([Some(op_like(emit, inverse, &inputs, call, &["block_size", "data_format"])?)].into())
}

pub(super) const SPACE_TO_DEPTH: Op = Op::new("SpaceToDepth")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&[
        "T: type",
        "block_size: int >= 2",
        "data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'",
    ])
    .shape(|cx| cx.set_output(0, traded(cx, Toward::Depth)?))
    .cpu(|cx| trade(cx, Toward::Depth))
    .gradient(|emit, call| undo(emit, call, "DepthToSpace"));

pub(super) const DEPTH_TO_SPACE: Op = SPACE_TO_DEPTH
    .renamed("DepthToSpace")
    .shape(|cx| cx.set_output(0, traded(cx, Toward::Space)?))
    .cpu(|cx| trade(cx, Toward::Space))
    .gradient(|emit, call| undo(emit, call, "SpaceToDepth"));

#[derive(Clone, Copy, PartialEq)]
enum Toward {
    Depth,
    Space,
}

fn traded(cx: &dyn Operands, toward: Toward) -> Result<PartialShape> {
    let block = Some(cx.attrs().get("block_size")?);
    let area = multiply_dims(block, block)?;
    let (rank, [height, width, depth]) = match cx.attrs().get("data_format")? {
        "NHWC" => (4, [1, 2, 3]),
        "NCHW" => (4, [2, 3, 1]),
        _ => (5, [2, 3, 1]),
    };
    let mut dims = cx.ranked(0, rank, "input")?.dims().unwrap_or_default().to_vec();
    let axes =
        [(height, block, "the height"), (width, block, "the width"), (depth, area, "the depth")];
    for (axis, factor, name) in axes {
        dims[axis] = if (axis == depth) == (toward == Toward::Depth) {
            multiply_dims(dims[axis], factor)?
        } else {
            divide_dim(dims[axis], factor, name)?
        };
    }
    Ok(dims.into())
}

fn trade(cx: &mut KernelContext, toward: Toward) -> Result<()> {
    let (format, block) = (cx.attr::<&str>("data_format")?, cx.attr("block_size")?);
    ensure!(format == "NHWC", "the CPU kernel takes NHWC, not {format}");
    let (shape, input) = (exact(&traded(cx, toward)?)?, cx.input(0));
    if input.is_empty() {
        return cx.set_output(0, input.clone().reshape(&shape)?);
    }
    // Each way, the rows within a block change places with the columns of blocks.
    let [batch, height, width, depth] = input.dims("input")?;
    let dims = match toward {
        Toward::Depth => [batch * height / block, block, width / block, block * depth],
        Toward::Space => [batch * height, width, block, depth / block],
    };
    cx.set_output(0, Region::whole(&dims).permuted([0, 2, 1, 3]).read(cx.pool(), input, &shape)?)
}
