//! Several layers as one op, so that what passes between them never leaves the cache.

use runnel_core::{
    Attrs, DType, FunctionRef, Kernel, KernelContext, Op, PartialShape, Result, ShapeContext,
    Tensor, ensure, invalid,
};
use runnel_cpu::{Cpu, Layer, MAX_CHAIN, Pooling, Work};
use smallvec::SmallVec;

use super::{CONV_2D, Convolution, DEPTHWISE_CONV_2D, Fused, Kind, OPERANDS, Prepared};
use crate::pool::Pooler;
use crate::support::{CpuContext, exhausted};

/// `layers` holds the name and the attributes of each op, and `operands` their further inputs.
pub(in crate::conv) const CONV_CHAIN: Op = Op::new("_RunnelConvChain")
    .inputs(&["input: float", "operands: N * float"])
    .outputs(&["output: float"])
    .attrs(&["N: int >= 0", "layers: list(func) >= 1"])
    .shape(chain_shape)
    .cpu_with(|setup| Ok(Box::new(Chain::new(setup.attrs())?)));

struct Chain(Vec<Stage>);

enum Stage {
    /// With the number of the op's input that is its filter.
    Convolve(Fused, usize),
    Pool(Pooler<4>, Pooling),
}

/// A stage whose input's shape is known.
enum Step<'a> {
    Convolve(Prepared<'a>),
    Pool(Layer<'a>),
}

impl Chain {
    fn new(attrs: &Attrs) -> Result<Self> {
        let layers: &[FunctionRef] = attrs.get("layers")?;
        ensure!(layers.len() <= MAX_CHAIN, "a chain has at most {MAX_CHAIN} layers");
        let mut operands = 0;
        let mut convolve = |attrs, kind| {
            operands += OPERANDS;
            Ok(Stage::Convolve(Fused::new(attrs, kind)?, 1 + operands - OPERANDS))
        };
        let stages = layers.iter().map(|FunctionRef { name, attrs }| match name.as_str() {
            name if name == CONV_2D.name() => convolve(attrs, Kind::Grouped),
            name if name == DEPTHWISE_CONV_2D.name() => convolve(attrs, Kind::Depthwise),
            "MaxPool" => Stage::pool(attrs, Pooling::Max),
            "AvgPool" => Stage::pool(attrs, Pooling::Average),
            other => Err(invalid!("{other} cannot be a layer of a chain")),
        });
        let stages = stages.collect::<Result<_>>()?;
        ensure!(attrs.get::<usize>("N")? == operands, "the layers need {operands} operands");
        Ok(Self(stages))
    }
}

impl Stage {
    fn pool(attrs: &Attrs, pooling: Pooling) -> Result<Self> {
        ensure!(attrs.get("data_format") == Ok("NHWC"), "a chain pools only NHWC images");
        Ok(Self::Pool(Pooler::of(attrs)?, pooling))
    }
}

fn chain_shape(cx: &mut ShapeContext) -> Result<()> {
    let known = |index| <[usize; 4]>::try_from(&cx.input(index).to_shape()?[..]).ok();
    let mut dims = known(0);
    for stage in Chain::new(cx.attrs())?.0 {
        let Some(images) = dims else { break };
        dims = match stage {
            Stage::Convolve(Fused { sliding, kind, .. }, filter) => {
                let conv =
                    known(filter).map(|filter| Convolution::new(&sliding, kind, images, filter));
                conv.transpose()?.map(|conv| conv.output_dims())
            }
            Stage::Pool(pooler, _) => Some(pooler.across_pixels(images)?.1),
        };
    }
    cx.set_output(0, PartialShape::from(dims.map_or([None; 4], |dims| dims.map(Some))))
}

impl Kernel for Chain {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        cx.set_output(0, self.compute(Cpu::new(cx.pool()), cx.inputs())?)
    }
}

impl Chain {
    fn compute(&self, cpu: Cpu, inputs: &[Tensor]) -> Result<Tensor> {
        let mut dims = inputs[0].dims("input")?;
        let mut steps = SmallVec::<[Step; MAX_CHAIN]>::new();
        for stage in &self.0 {
            steps.push(match stage {
                Stage::Convolve(fused, filter) => {
                    let prepared = fused.prepare(cpu, dims, &inputs[*filter..])?;
                    dims = prepared.conv.output_dims();
                    Step::Convolve(prepared)
                }
                Stage::Pool(pooler, pooling) => {
                    let (volume, pooled) = pooler.across_pixels(dims)?;
                    dims = pooled;
                    Step::Pool(Layer { window: volume.plane, work: Work::Pool(*pooling) })
                }
            });
        }
        let layers = steps.iter().map(|step| match step {
            Step::Convolve(prepared) => prepared.layer(),
            Step::Pool(layer) => Ok(*layer),
        });
        let layers: SmallVec<[Layer; MAX_CHAIN]> = layers.collect::<Result<_>>()?;
        let mut output = Tensor::for_overwrite(DType::F32, &dims)?;
        cpu.chain(&layers, inputs[0].as_slice()?, output.as_mut_slice()?).map_err(exhausted)?;
        Ok(output)
    }
}
