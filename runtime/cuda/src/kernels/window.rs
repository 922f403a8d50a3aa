//! How a window slides over images, as convolutions and pooling share it.

use runnel_core::{Attrs, KernelContext, Result, Tensor, ensure, invalid};

use super::output_shape;
use super::region::Region;
use crate::gpu::Gpu;
use crate::launch::{Launch, MAX_LEN};

/// An `Axis` of prelude.cu.
#[derive(Clone, Copy)]
struct Axis {
    input: usize,
    output: usize,
    taps: usize,
    stride: usize,
    dilation: usize,
    padding: usize,
}

/// Kernels compute in NHWC. Images in NCHW are transposed on the way in and out.
pub(super) struct Window {
    /// The op's first input, in NHWC.
    pub images: Tensor,
    /// The output's shape, in NHWC.
    pub output: [usize; 4],
    axes: [Axis; 2],
    is_nchw: bool,
}

/// An attribute with one value for each axis of the images, of which only the two inner may be above 1.
pub(super) fn spatial_attr(attrs: &Attrs, name: &str) -> Result<[usize; 2]> {
    match (attrs.get("data_format")?, attrs.get::<&[i64]>(name)?) {
        ("NHWC", &[1, down, across, 1]) | ("NCHW", &[1, 1, down, across])
            if down.min(across) > 0 && down.max(across) <= MAX_LEN as i64 =>
        {
            Ok([down as usize, across as usize])
        }
        (format, values) => Err(invalid!("the GPU cannot use {name} {values:?} with {format}")),
    }
}

impl Window {
    pub fn new(gpu: &Gpu, cx: &KernelContext, taps: [usize; 2]) -> Result<Self> {
        let (attrs, shape) = (cx.attrs(), output_shape(cx)?);
        let strides = spatial_attr(attrs, "strides")?;
        let has_dilations = attrs.value("dilations").is_some();
        let dilations = if has_dilations { spatial_attr(attrs, "dilations")? } else { [1, 1] };
        let is_nchw = attrs.get::<&str>("data_format")? == "NCHW";
        let order = if is_nchw { [0, 2, 3, 1] } else { [0, 1, 2, 3] };

        let images = Region::whole(cx.input(0)).permuted(&order)?;
        let (input, output) =
            (order.map(|axis| cx.input(0).shape()[axis]), order.map(|axis| shape[axis]));
        let axis = |index: usize| {
            let (input, output) = (input[index + 1], output[index + 1]);
            let (taps, stride, dilation) = (taps[index], strides[index], dilations[index]);
            let reach = ((output - 1).saturating_mul(stride))
                .saturating_add((taps - 1).saturating_mul(dilation).saturating_add(1));
            let padding = match attrs.get("padding")? {
                "SAME" => reach.saturating_sub(input) / 2,
                "VALID" => 0,
                _ => {
                    let pairs = attrs.get::<&[i64]>("explicit_paddings")?;
                    pairs.get(2 * order[index + 1]).map_or(usize::MAX, |&before| before as usize)
                }
            };
            // The kernels add these up in 32 bits.
            ensure!(reach.max(padding).max(input) <= MAX_LEN / 2, "the window reaches too far");
            Ok(Axis { input, output, taps, stride, dilation, padding })
        };
        let axes = [axis(0)?, axis(1)?];
        Ok(Self { images: images.read(gpu, &input)?, output, axes, is_nchw })
    }

    pub fn channels(&self) -> usize {
        self.images.shape()[3]
    }

    /// Whether each output pixel sees its own input pixel, and no other.
    pub fn is_pointwise(&self) -> bool {
        let is_plain =
            |it: &Axis| (it.taps, it.stride, it.padding, it.output) == (1, 1, 0, it.input);
        self.axes.iter().all(is_plain)
    }

    /// Whether some output pixel sees nothing but padding.
    pub fn misses_images(&self) -> bool {
        let misses = |it: &Axis| {
            it.padding >= it.taps || (it.output - 1) * it.stride >= it.padding + it.input
        };
        self.axes.iter().any(misses)
    }

    /// Adds the `Window` of prelude.cu.
    pub fn push(&self, launch: &mut Launch) -> Result<()> {
        for Axis { input, output, taps, stride, dilation, padding } in self.axes {
            launch.sizes([input, output, taps, stride, dilation, padding])?;
        }
        launch.sizes([self.channels()]).map(drop)
    }

    /// A result in NHWC, in the op's own layout.
    pub fn restore(&self, gpu: &Gpu, result: Tensor) -> Result<Tensor> {
        let result = result.reshape(&self.output)?;
        if !self.is_nchw {
            return Ok(result);
        }
        let order = [0, 3, 1, 2];
        Region::whole(&result).permuted(&order)?.read(gpu, &order.map(|axis| self.output[axis]))
    }
}
