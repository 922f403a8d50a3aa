//! Strided blocks of tensors, and the copy from one to another.

use runnel_core::{Dims, Result, Shape, Tensor, ensure};

use crate::api::Address;
use crate::gpu::Gpu;
use crate::launch::{Launch, MAX_LEN};
use crate::memory::element_size;
use crate::source::{Source, source};

/// As in prelude.cu.
const RANK: usize = 6;
/// The most bytes that one instruction moves.
const WIDEST_WORD: usize = 16;

/// Some of a tensor's elements, seen as an array. Every method keeps it within the tensor.
#[derive(Clone)]
pub(super) struct Region<'a> {
    pub tensor: &'a Tensor,
    origin: usize,
    dims: Dims,
    strides: Vec<isize>,
}

impl<'a> Region<'a> {
    pub fn whole(tensor: &'a Tensor) -> Self {
        Self::dense(tensor, tensor.shape())
    }

    /// The whole tensor under another shape.
    pub fn reshaped(tensor: &'a Tensor, dims: &[usize]) -> Result<Self> {
        ensure!(Shape::new(dims)?.element_count() == tensor.len(), "{tensor:?} is no {dims:?}");
        Ok(Self::dense(tensor, dims))
    }

    fn dense(tensor: &'a Tensor, dims: &[usize]) -> Self {
        let stride = |axis: usize| dims[axis + 1..].iter().product::<usize>() as isize;
        Self {
            tensor,
            origin: 0,
            dims: dims.into(),
            strides: (0..dims.len()).map(stride).collect(),
        }
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// Keeps `count` places of an axis, `step` apart from `first` on.
    pub fn stepped(mut self, axis: usize, first: usize, count: usize, step: i64) -> Result<Self> {
        let size = self.dims.get(axis).copied().unwrap_or(0);
        let last = first as i128 + (count as i128 - 1) * i128::from(step);
        ensure!(count > 0 && first < size && (0..size as i128).contains(&last), "out of range");
        self.origin = self.origin.wrapping_add_signed(first as isize * self.strides[axis]);
        self.strides[axis] *= if count > 1 { step as isize } else { 1 };
        self.dims[axis] = count;
        Ok(self)
    }

    pub fn narrowed(self, axis: usize, first: usize, count: usize) -> Result<Self> {
        self.stepped(axis, first, count, 1)
    }

    /// The same elements with the axes in another order.
    pub fn permuted(self, order: &[usize]) -> Result<Self> {
        let rank = self.dims.len();
        let is_order = order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
        ensure!(is_order, "{order:?} is no order of {rank} axes");
        let (dims, strides) =
            order.iter().map(|&axis| (self.dims[axis], self.strides[axis])).unzip();
        Ok(Self { dims, strides, ..self })
    }

    pub fn broadcast(self, dims: &[usize]) -> Result<Self> {
        let mut pairs = self.dims.iter().rev().zip(dims.iter().rev());
        let fits =
            self.dims.len() <= dims.len() && pairs.all(|(&size, &to)| size == to || size == 1);
        ensure!(fits, "cannot broadcast {:?} to {dims:?}", self.dims);
        let mut strides = vec![0; dims.len() - self.dims.len()];
        let own = self.dims.iter().zip(&self.strides);
        strides.extend(own.map(|(&size, &stride)| if size == 1 { 0 } else { stride }));
        Ok(Self { dims: dims.into(), strides, ..self })
    }

    /// Whether the elements lie one after another.
    pub fn is_dense(&self) -> bool {
        let mut expected = 1;
        self.dims.iter().zip(&self.strides).rev().all(|(&size, &stride)| {
            let fits = size == 1 || stride == expected;
            expected = expected.saturating_mul(size as isize);
            fits
        })
    }

    /// The elements as a tensor of shape `dims`, which shares the memory if they are dense.
    pub fn read(self, gpu: &Gpu, dims: &[usize]) -> Result<Tensor> {
        let len = Shape::new(&self.dims)?.element_count();
        ensure!(Shape::new(dims)?.element_count() == len, "{:?} is no {dims:?}", self.dims);
        if self.is_dense() {
            return gpu.view(self.tensor, self.origin, dims);
        }
        let output = gpu.allocate(self.tensor.dtype(), dims)?;
        Region::dense(&output, &self.dims).write(gpu, Some(&self))?;
        Ok(output)
    }

    /// Copies `source`, or else zeros, into this region of a tensor that is being made.
    pub fn write(&self, gpu: &Gpu, source: Option<&Region>) -> Result<()> {
        let from = source.unwrap_or(self);
        ensure!(from.tensor.dtype() == self.tensor.dtype(), "the types differ");
        let mut walk = Walk::new(gpu, [from, self])?;
        let mut word = element_size(self.tensor.dtype())?;
        while word < WIDEST_WORD && walk.is_dense_within() && walk.can_group(2) {
            walk.take_words_of(2);
            word *= 2;
        }
        if source.is_none() {
            walk.operands[0].address = 0;
        }
        let mut launch = Launch::new(gpu);
        walk.push_operands(&mut launch)?;
        let count = walk.push(&mut launch)?;
        // SAFETY: the arguments are copy.cu's, and a region lies within its tensor.
        unsafe { launch.run(&source!("copy", word_setting(word)), count) }
    }
}

/// Declares `Word`, a type of so many bytes.
pub(super) fn word_setting(bytes: usize) -> &'static str {
    match bytes {
        2 => "using Word = unsigned short;",
        4 => "using Word = unsigned;",
        8 => "using Word = Vector<unsigned, 2>;",
        _ => "using Word = Vector<unsigned, 4>;",
    }
}

pub(super) fn sources() -> Vec<Source> {
    [2, 4, 8, 16].map(|bytes| source!("copy", word_setting(bytes))).into()
}

/// A `Strided` of prelude.cu.
struct Operand {
    address: Address,
    element_size: usize,
    strides: [isize; RANK],
}

/// Regions of one shape, in as few axes as can describe them all, with the innermost first.
pub(super) struct Walk {
    rank: usize,
    sizes: [usize; RANK],
    operands: Vec<Operand>,
}

impl Walk {
    /// There is at least one region.
    pub fn new<'a>(gpu: &Gpu, regions: impl IntoIterator<Item = &'a Region<'a>>) -> Result<Self> {
        let regions = Vec::from_iter(regions);
        let dims = &regions[0].dims;
        let mut walk = Self { rank: 0, sizes: [1; RANK], operands: vec![] };
        for Region { tensor, origin, dims: own, .. } in &regions {
            ensure!(own == dims && tensor.len() <= MAX_LEN, "a region differs, or is too large");
            let element_size = element_size(tensor.dtype())?;
            let address = gpu.address(tensor)? + (origin * element_size) as Address;
            walk.operands.push(Operand { address, element_size, strides: [0; RANK] });
        }
        for (axis, &size) in dims.iter().enumerate().rev().filter(|(_, size)| **size != 1) {
            let strides = || regions.iter().map(|region| region.strides[axis]);
            let continues = |inner: usize| {
                let spans =
                    walk.operands.iter().map(|it| it.strides[inner] * walk.sizes[inner] as isize);
                spans.eq(strides())
            };
            if !walk.rank.checked_sub(1).is_some_and(continues) {
                ensure!(walk.rank < RANK, "the GPU's kernels walk at most {RANK} axes");
                for (operand, stride) in walk.operands.iter_mut().zip(strides()) {
                    operand.strides[walk.rank] = stride;
                }
                walk.rank += 1;
            }
            walk.sizes[walk.rank - 1] *= size;
        }
        Ok(walk)
    }

    fn is_dense_within(&self) -> bool {
        self.operands.iter().all(|operand| operand.strides[0] == 1)
    }

    /// Whether, along the innermost axis, each operand is constant or comes in aligned groups.
    pub fn can_group(&self, width: usize) -> bool {
        self.sizes[0].is_multiple_of(width)
            && self.operands.iter().all(|Operand { address, element_size, strides }| {
                let is_aligned = address.is_multiple_of((width * element_size) as Address)
                    && strides[1..].iter().all(|stride| stride % width as isize == 0);
                strides[0] == 0 || (strides[0] == 1 && is_aligned)
            })
    }

    /// Visits only the first element of each group.
    pub fn take_groups_of(&mut self, width: usize) {
        self.sizes[0] /= width;
        self.operands.iter_mut().for_each(|operand| operand.strides[0] *= width as isize);
    }

    /// Makes each group one larger element.
    fn take_words_of(&mut self, width: usize) {
        self.take_groups_of(width);
        for operand in &mut self.operands {
            operand.element_size *= width;
            operand.strides.iter_mut().for_each(|stride| *stride /= width as isize);
        }
    }

    /// Adds a `Strided` for each region, which must outlive the launch.
    pub fn push_operands(&self, launch: &mut Launch) -> Result<()> {
        let mut operands = self.operands.iter();
        operands.try_for_each(|it| launch.pointer(it.address).ints(it.strides).map(drop))
    }

    /// Adds the `Walk` of prelude.cu, and returns the number of its places.
    pub fn push(&self, launch: &mut Launch) -> Result<usize> {
        let count = self.sizes.iter().product();
        launch.sizes([count, self.rank])?.sizes(self.sizes)?;
        Ok(count)
    }
}
