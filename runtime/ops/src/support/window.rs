//! The attributes and the output sizes that convolutions and pooling share.

use std::array::from_fn;

use runnel_core::{Attrs, Dim, Item, PartialShape, Result, Shape, Tensor, ensure, invalid};
use runnel_cpu::{Axis, Pool, Window};

use super::movement::{Region, copy_row};

/// The order of an image's axes. Kernels compute in NHWC, and convert NCHW on the way in and out.
/// With five axes, these stand for NDHWC and NCDHW.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Nhwc,
    Nchw,
}

impl Layout {
    fn of(attrs: &Attrs) -> Result<Self> {
        match attrs.get("data_format")? {
            "NHWC" | "NDHWC" => Ok(Self::Nhwc),
            "NCHW" | "NCDHW" => Ok(Self::Nchw),
            other => Err(invalid!("the CPU supports data_format NHWC and NCHW, not {other}")),
        }
    }

    /// Puts one value for each axis into NHWC order.
    pub fn read<T, const N: usize>(self, mut values: [T; N]) -> [T; N] {
        values[1..].rotate_left((self == Self::Nchw).into());
        values
    }

    /// Undoes [`Self::read`].
    fn write<T, const N: usize>(self, mut nhwc: [T; N]) -> [T; N] {
        nhwc[1..].rotate_right((self == Self::Nchw).into());
        nhwc
    }

    /// The sizes of images, in NHWC order.
    pub fn read_shape<const N: usize>(self, shape: &PartialShape) -> Result<[Dim; N]> {
        let shape = shape.with_rank(N)?;
        Ok(self.read(from_fn(|axis| shape.dim(axis))))
    }

    pub fn write_shape<const N: usize>(self, nhwc: [Dim; N]) -> PartialShape {
        self.write(nhwc).into()
    }

    /// Images in this layout, as NHWC.
    pub fn read_images<const N: usize>(self, pool: &Pool, images: Tensor) -> Result<Tensor> {
        permute::<N>(pool, images, self.read(from_fn(|axis| axis)))
    }

    pub fn write_images<const N: usize>(self, pool: &Pool, nhwc: Tensor) -> Result<Tensor> {
        permute::<N>(pool, nhwc, self.write(from_fn(|axis| axis)))
    }

    /// An attribute with one value for each axis, in NHWC order.
    pub fn read_attr<const N: usize>(self, attrs: &Attrs, name: &str) -> Result<[usize; N]> {
        let values: &[i64] = attrs.get(name)?;
        let sizes = small_sizes(values).filter(|sizes| !sizes.contains(&0));
        let problem = || invalid!("{name} must be {N} positive int32 values, not {values:?}");
        Ok(self.read(sizes.ok_or_else(problem)?))
    }
}

/// The shape that a vector of `N` sizes describes. `what` names the vector in the error.
pub fn described_dims<const N: usize>(sizes: &Tensor, what: &str) -> Result<[usize; N]> {
    ensure!(sizes.dims(what)? == [N], "{what} must hold {N} sizes, not {}", sizes.len());
    let shape = Shape::from_signed(&sizes.to_ints()?)?;
    Ok(from_fn(|axis| shape[axis]))
}

fn permute<const N: usize>(pool: &Pool, images: Tensor, axes: [usize; N]) -> Result<Tensor> {
    let dims = images.dims::<N>("input")?;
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
    pub fn of(attrs: &Attrs, layout: Layout) -> Result<Self> {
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

/// How a window slides over tensors of rank `N`. The arrays, and the axes that methods take, are
/// in NHWC order.
pub struct Sliding<const N: usize> {
    pub layout: Layout,
    pub padding: Padding,
    pub strides: [usize; N],
    pub dilations: [usize; N],
}

impl<const N: usize> Sliding<N> {
    pub fn of(attrs: &Attrs) -> Result<Self> {
        let layout = Layout::of(attrs)?;
        let dilations = match attrs.value("dilations") {
            Some(_) => layout.read_attr(attrs, "dilations")?,
            None => [1; N],
        };
        let (padding, strides) = (Padding::of(attrs, layout)?, layout.read_attr(attrs, "strides")?);
        Ok(Self { layout, padding, strides, dilations })
    }

    /// Whether there is no stride or dilation along the batch or the channels.
    pub fn is_spatial(&self) -> bool {
        [self.strides, self.dilations].iter().all(|steps| steps[0] == 1 && steps[N - 1] == 1)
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

    /// The geometry of a window over NHWC images. `sizes` starts with its taps along each
    /// spatial axis.
    pub fn volume(&self, images: [usize; N], sizes: &[usize]) -> Result<Volume> {
        let axis = |axis: usize| self.axis(axis, images[axis], sizes[axis - 1]);
        let (rows, cols) = (axis(N - 3)?, axis(N - 2)?);
        let plane = Window { batch: images[0], rows, cols, channels: images[N - 1] };
        Ok(Volume { slices: if N == 5 { axis(1)? } else { whole(1) }, plane })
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

/// A window that covers an axis of this size at once.
pub fn whole(size: usize) -> Axis {
    Axis { input: size, output: 1, size, stride: 1, dilation: 1, pad_before: 0 }
}

/// A window over stacks of images. A flat image is a stack of one.
pub struct Volume {
    pub slices: Axis,
    pub plane: Window,
}

impl Volume {
    /// The output's shape, in NHWC order.
    pub fn output_dims<const N: usize>(&self, channels: usize) -> [usize; N] {
        let Window { batch, rows, cols, .. } = self.plane;
        let mut dims = [self.slices.output; N];
        dims[0] = batch;
        dims[N - 3..].copy_from_slice(&[rows.output, cols.output, channels]);
        dims
    }

    /// The number of taps in the window.
    pub fn taps(&self) -> usize {
        self.plane.area().saturating_mul(self.slices.size)
    }

    /// As [`Window::sources`].
    pub fn sources(&self, index: usize) -> impl Iterator<Item = (usize, usize)> {
        let Self { slices, plane } = self;
        let pixels = plane.rows.output * plane.cols.output;
        let (stack, z) = (index / pixels / slices.output, index / pixels % slices.output);
        let (slice_len, area) =
            (plane.rows.input * plane.cols.input * plane.channels, plane.area());
        slices.taps(z).flat_map(move |deep| {
            let start = (stack * slices.input + slices.source(z, deep)) * slice_len;
            let within = plane.sources(index % pixels);
            within.map(move |(offset, tap)| {
                (start + offset, deep.wrapping_mul(area).wrapping_add(tap))
            })
        })
    }

    /// Fills one row of `patches` for each output pixel from number `first` on, with the first
    /// `channels` values under each tap. Padding gives zeros.
    pub fn gather<T: Item>(
        &self,
        pool: &Pool,
        images: &[T],
        [first, channels]: [usize; 2],
        patches: &mut [T],
    ) {
        let len = self.taps() * channels;
        pool.for_each_rows(patches, len, len, &|skipped, patches| {
            for (pixel, patch) in (first + skipped..).zip(patches.chunks_mut(len)) {
                patch.fill(T::default());
                self.sources(pixel).for_each(|(offset, tap)| {
                    copy_row(
                        &mut patch[tap * channels..][..channels],
                        &images[offset..][..channels],
                    );
                });
            }
        });
    }
}
