//! Max and average pooling.

use runnel_core::{DType, KernelContext, Op, Result, ShapeContext, Tensor, ensure, error};
use runnel_cpu::{Axis, Cpu, Pool, Pooling, Window};

use crate::support::window::{Padding, Sliding};
use crate::support::{CpuContext, Real, via_f32};

pub(crate) const OPS: &[Op] = &[AVG_POOL, MAX_POOL];

const AVG_POOL: Op = Op::new("AvgPool")
    .inputs(&["value: T"])
    .outputs(&["output: T"])
    .attrs(&[
        "ksize: list(int) >= 4",
        "strides: list(int) >= 4",
        "padding: {'SAME', 'VALID'}",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "T: {half, bfloat16, float, double}",
    ])
    .shape(pool_shape)
    .cpu(|cx| via_f32(cx, &|cx| pool(cx, Pooling::Average)));

const MAX_POOL: Op = Op::new("MaxPool")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&[
        "T: {half, bfloat16, float, double, int32, int64, uint8, int16, int8, uint16, qint8} = float",
        "ksize: list(int) >= 4",
        "strides: list(int) >= 4",
        "padding: {'SAME', 'VALID', 'EXPLICIT'}",
        "explicit_paddings: list(int) = []",
        "data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'",
    ])
    .shape(pool_shape)
    .cpu(|cx| via_f32(cx, &|cx| pool(cx, Pooling::Max)));

fn pool_shape(cx: &mut ShapeContext) -> Result<()> {
    let sliding = Sliding::of(cx.attrs())?;
    let sizes = sliding.layout.read_attr(cx.attrs(), "ksize")?;
    let mut dims = sliding.layout.read_shape(cx.input(0))?;
    let pooled_axes = if sizes[3] > 1 { 3..4 } else { 1..3 };
    for axis in pooled_axes {
        dims[axis] = sliding.output_dim(axis, dims[axis], Some(sizes[axis]))?;
    }
    cx.set_output(0, sliding.layout.write_shape(dims))
}

fn pool(cx: &mut KernelContext, pooling: Pooling) -> Result<()> {
    let (sliding, pool) = (Sliding::of(cx.attrs())?, cx.pool());
    let sizes = sliding.layout.read_attr(cx.attrs(), "ksize")?;
    if sizes[0] != 1 || sliding.strides[0] != 1 {
        return Err(error!(Unimplemented, "ksize and strides must be 1 for the batch"));
    }
    let images = sliding.layout.read_images(pool, cx.take_input(0))?;
    let dims = images.dims("input")?;
    let (window, shape) = match sizes[3] {
        1 => across_pixels(&sliding, dims, sizes)?,
        _ => across_channels(&sliding, dims, sizes, pooling)?,
    };
    let mut output = Tensor::zeros(images.dtype(), &shape)?;
    match images.dtype() {
        DType::F32 => {
            Cpu::new(pool).pool2d(pooling, &window, images.as_slice()?, output.as_mut_slice()?);
        }
        dtype => dispatch!(dtype, T in signed + [f64, u8, u16] => {
            pool_plain::<T>(pool, pooling, &window, &images, &mut output)
        })?,
    }
    cx.set_output(0, sliding.layout.write_images(pool, output)?)
}

/// The window, and the output's shape.
type Plan = (Window, [usize; 4]);

fn across_pixels(sliding: &Sliding, dims: [usize; 4], sizes: [usize; 4]) -> Result<Plan> {
    let window = sliding.window(dims, [sizes[1], sizes[2]])?;
    if let Padding::Explicit(pairs) = sliding.padding {
        for (pair, size) in pairs.iter().zip(sizes) {
            ensure!(pair[0].max(pair[1]) < size, "padding {pair:?} must be less than ksize {size}");
        }
    }
    Ok((window, [window.batch, window.rows.output, window.cols.output, window.channels]))
}

/// Each run of channels is pooled as an image of its own, one pixel high.
fn across_channels(
    sliding: &Sliding,
    [batch, height, width, channels]: [usize; 4],
    sizes: [usize; 4],
    pooling: Pooling,
) -> Result<Plan> {
    let size = sizes[3];
    let is_supported = pooling == Pooling::Max
        && sizes == [1, 1, 1, sliding.strides[3]]
        && channels.is_multiple_of(size)
        && !matches!(sliding.padding, Padding::Explicit(_));
    if !is_supported {
        return Err(error!(
            Unimplemented,
            "only MaxPool pools channels, and only with no spatial window, no explicit padding, \
             and a window that equals its stride and divides the {channels} channels"
        ));
    }
    let whole = |size| Axis { input: size, output: 1, size, stride: 1, dilation: 1, pad_before: 0 };
    let shape = [batch, height, width, channels / size];
    let batch = shape.iter().product();
    Ok((Window { batch, rows: whole(1), cols: whole(size), channels: 1 }, shape))
}

fn pool_plain<T: Real>(
    pool: &Pool,
    pooling: Pooling,
    window: &Window,
    images: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    let (images, channels) = (images.as_slice::<T>()?, window.channels);
    // As in TensorFlow, a maximum starts from the lowest finite value.
    let start = if pooling == Pooling::Max { T::from_f64(f64::MIN) } else { T::ZERO };
    let cost = window.area().saturating_mul(channels);
    pool.for_each_rows(output.as_mut_slice::<T>()?, channels, cost, &|first, pixels| {
        for (pixel, results) in (first..).zip(pixels.chunks_mut(channels)) {
            results.fill(start);
            let mut count = T::ZERO;
            for (offset, _) in window.sources(pixel) {
                count = count.plus(T::ONE);
                for (result, &value) in results.iter_mut().zip(&images[offset..]) {
                    match pooling {
                        Pooling::Max if value > *result => *result = value,
                        Pooling::Max => {}
                        Pooling::Average => *result = result.plus(value),
                    }
                }
            }
            if pooling == Pooling::Average {
                results.iter_mut().for_each(|sum| *sum = *sum / count);
            }
        }
    });
    Ok(())
}
