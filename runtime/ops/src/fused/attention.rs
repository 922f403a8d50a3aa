//! `softmax(keep ? query · key * scale + bias : fill) · value`, for each example and head.

use runnel_core::{
    Attrs, DType, Dim, Element, Kernel, KernelContext, Op, Result, ShapeContext, Tensor, ensure,
    invalid,
};
use runnel_cpu::{Attention, Cpu, Heads};

use super::optional_inputs;
use crate::support::{CpuContext, broadcast_strides, exhausted};

/// Each of the `axes` says where a tensor has its examples, heads, positions and features. Keys and
/// values are broadcast to the query's examples and heads, and both masks to
/// `[examples, heads, queries, keys]`. With `clears_masked`, the softmax is made zero where `keep`
/// is false.
pub(super) const ATTENTION: Op = Op::new("_RunnelAttention")
    .inputs(&[
        "query: float",
        "key: float",
        "value: float",
        "bias: num_bias * float",
        "keep: num_keep * bool",
    ])
    .outputs(&["output: float"])
    .attrs(&[
        "query_axes: list(int)",
        "key_axes: list(int)",
        "value_axes: list(int)",
        "output_axes: list(int)",
        "scale: float = 1",
        "fill: float = 0",
        "clears_masked: bool = false",
        "num_bias: int >= 0 = 0",
        "num_keep: int >= 0 = 0",
    ])
    .shape(attention_shape)
    .cpu_with(|setup| {
        let [query, key, value, output] = all_axes(setup.attrs())?;
        ensure!(matches!(output, IN_ORDER | INTERLEAVED), "output_axes cannot be {output:?}");
        let [bias, keep] = optional_inputs(setup.attrs(), 3, ["num_bias", "num_keep"])?;
        let (scale, fill) = (setup.attr("scale")?, setup.attr("fill")?);
        let clears_masked = setup.attr("clears_masked")?;
        Ok(Box::new(Attend { query, key, value, output, bias, keep, scale, fill, clears_masked }))
    });

type Axes = [usize; 4];
const IN_ORDER: Axes = [0, 1, 2, 3];
const INTERLEAVED: Axes = [0, 2, 1, 3];

fn all_axes(attrs: &Attrs) -> Result<[Axes; 4]> {
    let axes = |name| {
        let given: &[i64] = attrs.get(name)?;
        let is_order = given.len() == 4 && (0..4).all(|axis| given.contains(&axis));
        ensure!(is_order, "{name} must be an order of 0 to 3, not {given:?}");
        Ok(std::array::from_fn(|index| given[index] as usize))
    };
    Ok([axes("query_axes")?, axes("key_axes")?, axes("value_axes")?, axes("output_axes")?])
}

fn attention_shape(cx: &mut ShapeContext) -> Result<()> {
    let [query_axes, _, value_axes, output_axes] = all_axes(cx.attrs())?;
    let (query, value) = (cx.input(0).with_rank(4)?, cx.input(2).with_rank(4)?);
    let mut dims: [Dim; 4] = [value.dim(value_axes[3]); 4];
    (0..3).for_each(|role| dims[output_axes[role]] = query.dim(query_axes[role]));
    cx.set_output(0, dims)
}

struct Attend {
    query: Axes,
    key: Axes,
    value: Axes,
    output: Axes,
    bias: Option<usize>,
    keep: Option<usize>,
    scale: f32,
    fill: f32,
    clears_masked: bool,
}

impl Kernel for Attend {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        let (query, value) =
            (cx.input(0).dims::<4>("the query")?, cx.input(2).dims::<4>("the value")?);
        let [examples, heads, queries, depth] = self.query.map(|axis| query[axis]);
        let [.., keys, value_depth] = self.value.map(|axis| value[axis]);
        let scores = [examples, heads, queries, keys];
        let attention = Attention {
            examples,
            heads,
            queries,
            keys,
            depth,
            value_depth,
            query: view(cx.input(0), self.query, [examples, heads, queries, depth])?,
            key: view(cx.input(1), self.key, [examples, heads, keys, depth])?,
            value: view(cx.input(2), self.value, [examples, heads, keys, value_depth])?,
            scale: self.scale,
            bias: self.bias.map(|index| view(cx.input(index), IN_ORDER, scores)).transpose()?,
            keep: self.keep.map(|index| view(cx.input(index), IN_ORDER, scores)).transpose()?,
            fill: self.fill,
            clears_masked: self.clears_masked,
            interleaves_heads: self.output == INTERLEAVED,
        };
        let dims = self.output.map(|role| [examples, heads, queries, value_depth][role]);
        let mut output = Tensor::for_overwrite(DType::F32, &dims)?;
        if !output.is_empty() {
            ensure!(keys > 0 && depth > 0, "the keys, of shape {}, are empty", cx.input(1).shape());
            Cpu::new(cx.pool()).attend(&attention, output.as_mut_slice()?).map_err(exhausted)?;
        }
        cx.set_output(0, output)
    }
}

/// `tensor` with its axes in the order of `axes`, and broadcast to `sizes`.
fn view<T: Element>(tensor: &Tensor, axes: Axes, sizes: [usize; 4]) -> Result<Heads<'_, T>> {
    let shape = tensor.shape();
    let misfit = || invalid!("shape {shape} with axes {axes:?} cannot be broadcast to {sizes:?}");
    let missing = 4_usize.checked_sub(shape.rank()).ok_or_else(misfit)?;
    let size = |axis: usize| axis.checked_sub(missing).map_or(1, |axis| shape[axis]);
    if axes.iter().zip(sizes).any(|(&axis, wanted)| ![1, wanted].contains(&size(axis))) {
        return Err(misfit());
    }
    let strides = broadcast_strides(shape, 4);
    Ok(Heads { data: tensor.as_slice()?, strides: axes.map(|axis| strides[axis].unsigned_abs()) })
}
