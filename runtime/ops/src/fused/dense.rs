//! `activation(input × weights + bias + residual)`, along the input's last axis.

use runnel_core::{DType, Kernel, KernelContext, Op, Result, Tensor, ensure, invalid, merge_dim};
use runnel_cpu::{Activation, Cpu, Epilogue, Matrix};

use super::{optional_inputs, optional_values};
use crate::support::packed::packed_matrix;
use crate::support::{CpuContext, activation, exhausted};

/// The residual has as many elements as the output, in any shape.
pub(super) const DENSE: Op = Op::new("_RunnelDense")
    .inputs(&[
        "input: float",
        "weights: float",
        "bias: num_bias * float",
        "residual: num_residual * float",
    ])
    .outputs(&["output: float"])
    .attrs(&[
        "transpose_b: bool = false",
        "num_bias: int >= 0 = 0",
        "num_residual: int >= 0 = 0",
        "activation: string = 'Identity'",
        "alpha: float = 0.2",
    ])
    .shape(|cx| {
        let (input, weights) = (cx.input(0).with_rank_at_least(1)?, cx.input(1).with_rank(2)?);
        let is_transposed = usize::from(cx.attr::<bool>("transpose_b")?);
        let Some([rows @ .., depth]) = input.dims() else { return Ok(()) };
        merge_dim(*depth, weights.dim(is_transposed))?;
        cx.set_output(0, [rows, &[weights.dim(1 - is_transposed)]].concat())
    })
    .cpu_with(|setup| {
        let [bias, residual] = optional_inputs(setup.attrs(), 2, ["num_bias", "num_residual"])?;
        let (is_transposed, activation) = (setup.attr("transpose_b")?, activation(setup.attrs())?);
        Ok(Box::new(Dense { is_transposed, bias, residual, activation }))
    });

struct Dense {
    is_transposed: bool,
    bias: Option<usize>,
    residual: Option<usize>,
    activation: Activation,
}

impl Kernel for Dense {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        let (input, weights) = (cx.input(0), cx.input(1));
        let [down, across] = weights.dims("the weights")?;
        let (depth, cols) = if self.is_transposed { (across, down) } else { (down, across) };
        let mut dims = input.shape().to_dims();
        let inner = dims.pop().ok_or_else(|| invalid!("cannot multiply a scalar by a matrix"))?;
        ensure!(
            inner == depth,
            "cannot multiply {} by {}: inner dimensions {inner} and {depth} differ",
            input.shape(),
            weights.shape()
        );
        let rows = dims.iter().product();
        dims.push(cols);
        let mut output = Tensor::for_overwrite(DType::F32, &dims)?;
        let epilogue = Epilogue {
            bias: optional_values(cx.inputs(), self.bias, cols, "the bias")?,
            residual: optional_values(cx.inputs(), self.residual, rows * cols, "the residual")?,
            activation: self.activation,
            ..Epilogue::default()
        };
        let cpu = Cpu::new(cx.pool());
        let packed = packed_matrix(cpu, weights, [depth, cols], self.is_transposed)?;
        let input = Matrix::new(input.as_slice()?, rows, depth);
        cpu.gemm(input, &packed, epilogue, output.as_mut_slice()?).map_err(exhausted)?;
        cx.set_output(0, output)
    }
}
