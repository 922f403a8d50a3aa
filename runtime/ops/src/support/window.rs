//! The attributes and the output sizes that convolutions and pooling share.

use runnel_core::{Attrs, Dim, PartialShape, Result, Tensor, ensure, error, invalid};
use runnel_cpu::{Axis, Pool, Window};

use super::movement::Region;

/// The order of an image's axes. Kernels compute in NHWC, and convert NCHW on the way in and out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Nhwc,
    Nchw,
}

impl Layout {
    fn of(attrs: &Attrs) -> Result<Self> {
        match attrs.get("data_format")? {
            "NHWC" => Ok(Self::Nhwc),
            "NCHW" => Ok(Self::Nchw),
            other => Err(invalid!("the CPU supports data_format NHWC and NCHW, not {other}")),
        }
    }

    /// Puts one value for each axis into NHWC order.
    fn read<T>(self, [n, a, b, c]: [T; 4]) -> [T; 4] {
        if self == Self::Nhwc { [n, a, b, c] } else { [n, b, c, a] }
    }

    /// Undoes [`Self::read`].
    fn write<T>(self, [n, h, w, c]: [T; 4]) -> [T; 4] {
        if self == Self::Nhwc { [n, h, w, c] } else { [n, c, h, w] }
    }

    /// The sizes of images, in NHWC order.
    pub fn read_shape(self, shape: &PartialShape) -> Result<[Dim; 4]> {
        let shape = shape.with_rank(4)?;
        Ok(self.read([0, 1, 2, 3].map(|axis| shape.dim(axis))))
    }

    pub fn write_shape(self, nhwc: [Dim; 4]) -> PartialShape {
        self.write(nhwc).into()
    }

    /// Images in this layout, as NHWC.
    pub fn read_images(self, pool: &Pool, images: Tensor) -> Result<Tensor> {
        permute(pool, images, self.read([0, 1, 2, 3]))
    }

    pub fn write_images(self, pool: &Pool, nhwc: Tensor) -> Result<Tensor> {
        permute(pool, nhwc, self.write([0, 1, 2, 3]))
    }

    /// An attribute with one value for each axis, in NHWC order.
    pub fn read_attr(self, attrs: &Attrs, name: &str) -> Result<[usize; 4]> {
        let values: &[i64] = attrs.get(name)?;
        let sizes = small_sizes(values).filter(|sizes| !sizes.contains(&0));
        let problem = || invalid!("{name} must be 4 positive int32 values, not {values:?}");
        Ok(self.read(sizes.ok_or_else(problem)?))
    }
}

fn permute(pool: &Pool, images: Tensor, axes: [usize; 4]) -> Result<Tensor> {
    let dims = images.dims::<4>("input")?;
    if axes.is_sorted() {
        return Ok(images);
    }
    let region = Region::whole(&dims).permuted(axes);
    region.read(pool, &images, &region.dims)
}

/// Exactly `N` values that are not negative and fit an int32.
fn small_sizes<const N: usize>(values: &[i64]) -> Option<[usize; N]> {
    let values: [i64; N] = values.try_into().ok()?;
    let are_small = values.iter().all(|value| (0..=i32::MAX.into()).contains(value));
    are_small.then(|| values.map(|value| value as usize))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Padding {
    Valid,
    Same,
    /// Before and after each axis, in NHWC order.
    Explicit([[usize; 2]; 4]),
}

impl Padding {
    fn of(attrs: &Attrs, layout: Layout) -> Result<Self> {
        let kind: &str = attrs.get("padding")?;
        let amounts: &[i64] = attrs.get("explicit_paddings").unwrap_or_default();
        if kind != "EXPLICIT" {
            ensure!(amounts.is_empty(), "explicit_paddings must be empty when padding is {kind}");
            return Ok(if kind == "SAME" { Self::Same } else { Self::Valid });
        }
        let sizes: [usize; 8] = small_sizes(amounts).ok_or_else(|| {
            invalid!("explicit_paddings must be 8 non-negative int32 values, not {amounts:?}")
        })?;
        let pairs = layout.read([0, 2, 4, 6].map(|at| [sizes[at], sizes[at + 1]]));
        ensure!(
            pairs[0] == [0, 0] && pairs[3] == [0, 0],
            "explicit_paddings {amounts:?} must not pad the batch or the channels"
        );
        Ok(Self::Explicit(pairs))
    }
}

/// How a window slides. The arrays, and the axes that methods take, are in NHWC order.
pub struct Sliding {
    pub layout: Layout,
    pub padding: Padding,
    pub strides: [usize; 4],
    dilations: [usize; 4],
}

impl Sliding {
    pub fn of(attrs: &Attrs) -> Result<Self> {
        let layout = Layout::of(attrs)?;
        let dilations = match attrs.value("dilations") {
            Some(_) => layout.read_attr(attrs, "dilations")?,
            None => [1; 4],
        };
        let (padding, strides) = (Padding::of(attrs, layout)?, layout.read_attr(attrs, "strides")?);
        Ok(Self { layout, padding, strides, dilations })
    }

    /// Refuses a stride or a dilation along the batch or the channels.
    pub fn expect_spatial(&self) -> Result<()> {
        if [self.strides, self.dilations].iter().all(|steps| steps[0] == 1 && steps[3] == 1) {
            return Ok(());
        }
        Err(error!(Unimplemented, "strides and dilations must be 1 for the batch and the channels"))
    }

    /// The output's size along `axis`, for a window of `size` taps.
    pub fn output_dim(&self, axis: usize, input: Dim, size: Dim) -> Result<Dim> {
        if self.padding == Padding::Same {
            return Ok(input.map(|input| input.div_ceil(self.strides[axis])));
        }
        let (Some(input), Some(size)) = (input, size) else { return Ok(None) };
        let output = self.axis(axis, input, size)?.output;
        ensure!(output > 0, "a window of {size} does not fit an input of size {input}");
        Ok(Some(output))
    }

    /// The geometry of a window of `height` by `width` taps over NHWC images.
    pub fn window(&self, images: [usize; 4], [height, width]: [usize; 2]) -> Result<Window> {
        let (rows, cols) = (self.axis(1, images[1], height)?, self.axis(2, images[2], width)?);
        Ok(Window { batch: images[0], rows, cols, channels: images[3] })
    }

    fn axis(&self, axis: usize, input: usize, size: usize) -> Result<Axis> {
        let (stride, dilation) = (self.strides[axis], self.dilations[axis]);
        let (len, step) = (input as i128, stride as i128);
        let span = (size as i128 - 1) * dilation as i128 + 1;
        // The division truncates, as TensorFlow's does: a window that is only a little too large
        // gives an empty output, not an error.
        let padded = |[before, after]: [usize; 2]| {
            ((len + before as i128 + after as i128 - span + step) / step, before as i128)
        };
        let (output, before) = match self.padding {
            Padding::Valid => padded([0, 0]),
            Padding::Explicit(pairs) => padded(pairs[axis]),
            Padding::Same => {
                let output = input.div_ceil(stride) as i128;
                (output, ((output - 1) * step + span - len).max(0) / 2)
            }
        };
        ensure!(output >= 0, "a window that spans {span} does not fit an input of size {input}");
        ensure!(len + span < (isize::MAX / 2) as i128, "the input or the window is too large");
        let (output, pad_before) = (output as usize, before as usize);
        Ok(Axis { input, output, size, stride, dilation, pad_before })
    }
}
