//! Computing, once, what depends on no feed and no state.

use std::sync::Arc;

use runnel_core::{
    CPU, DType, Facts, KernelContext, KernelSetup, NodeId, NodeSpec, Result, Tensor,
};

use super::keep_waiting;
use crate::passes::Rewriter;

/// A result may take this much, or four times as much as its inputs: bytes cast to floats.
const MAX_SMALL_RESULT_BYTES: usize = 1 << 20;
const MAX_GROWTH: usize = 4;
/// All results together may take this much more than the graph's constants allow for.
const BASE_BUDGET_BYTES: usize = 64 << 20;
/// Multiplications for one node. No timeout can interrupt them.
const MAX_WORK: usize = 1 << 30;

pub(super) fn fold_constants(rewriter: &mut Rewriter) -> Result<()> {
    let constants = rewriter.live_nodes().filter_map(|id| rewriter.const_value(id));
    let weights =
        constants.map(|value| bytes(value.dtype(), value.len())).fold(0, usize::saturating_add);
    let mut budget = weights.saturating_mul(MAX_GROWTH).saturating_add(BASE_BUDGET_BYTES);
    let mut is_better_known = false;
    rewriter.walk(|rewriter, id| {
        if is_better_known {
            rewriter.refresh(id);
        }
        let node = rewriter.node(id);
        let is_candidate = !node.inputs.is_empty() && !node.op.output_types().is_empty();
        if !is_candidate || !rewriter.is_pure(id) || rewriter.may_be_dead(id) {
            return Ok(());
        }
        let values = inferred(rewriter, id).or_else(|| {
            let values = computed(rewriter, id, &mut budget)?;
            is_better_known = true;
            Some(values)
        });
        values.map_or(Ok(()), |values| substitute(rewriter, id, values))
    })
}

/// Values that follow from shapes, such as that of `Size`, whether or not the inputs are constant.
fn inferred(rewriter: &Rewriter, id: NodeId) -> Option<Vec<Tensor>> {
    let outputs = 0..rewriter.node(id).op.output_types().len();
    outputs.map(|index| rewriter.facts(id.output(index)).value.clone()).collect()
}

fn bytes(dtype: DType, len: usize) -> usize {
    len.saturating_mul(dtype.size().unwrap_or(size_of::<Vec<u8>>()))
}

/// `None` if the kernel fails, so that the run reports it.
fn computed(rewriter: &Rewriter, id: NodeId, budget: &mut usize) -> Option<Vec<Tensor>> {
    let node = rewriter.node(id);
    let inputs: Vec<_> = node
        .inputs
        .iter()
        .map(|port| rewriter.const_value(port.node).cloned())
        .collect::<Option<_>>()?;
    let input_bytes: usize = inputs.iter().map(|input| bytes(input.dtype(), input.len())).sum();
    let limit = input_bytes.saturating_mul(MAX_GROWTH).max(MAX_SMALL_RESULT_BYTES).min(*budget);
    if !is_affordable(rewriter, id, &inputs, limit) {
        return None;
    }
    let values = match node.op.name() {
        "Transpose" | "Cast" if inputs[0].len() > Facts::MAX_VALUE_LEN => {
            vec![rearranged(rewriter, node, &inputs)?]
        }
        _ => run(rewriter, node, inputs.clone())?,
    };
    let size = |value: &Tensor| bytes(value.dtype(), value.len());
    if values.iter().map(size).sum::<usize>() > limit {
        return None;
    }
    *budget -= values.iter().filter(|value| value.is_unique()).map(size).sum::<usize>();
    Some(values.into_iter().map(Tensor::into_weights).collect())
}

fn is_affordable(rewriter: &Rewriter, id: NodeId, inputs: &[Tensor], limit: usize) -> bool {
    let mut lens = Vec::from_iter(inputs.iter().map(Tensor::len));
    lens.sort_unstable_by(|a, b| b.cmp(a));
    // About what a product or a convolution spends on each element of its result.
    let work_per_element = lens.get(1).map_or(1, |len| len.isqrt());
    rewriter.node(id).op.output_types().iter().enumerate().all(|(index, output)| {
        let fits = match rewriter.shape(id.output(index)).element_count() {
            Some(len) => {
                bytes(output.dtype, len) <= limit
                    && len.saturating_mul(work_per_element) <= MAX_WORK
            }
            None => lens[0] <= Facts::MAX_VALUE_LEN,
        };
        fits && !matches!(output.dtype, DType::Resource | DType::Variant)
    })
}

/// Transposed or cast weights. They are kept with the originals, for all plans to share.
fn rearranged(rewriter: &Rewriter, node: &NodeSpec, inputs: &[Tensor]) -> Option<Tensor> {
    struct Rearranged(Option<Tensor>);

    let key: Vec<_> = match inputs.get(1) {
        Some(axes) => axes.to_ints().ok()?.into_iter().map(|axis| axis as usize).collect(),
        None => {
            let truncates = node.op.attrs().get("Truncate") == Ok(true);
            vec![usize::MAX, node.op.output_types()[0].dtype as usize, truncates.into()]
        }
    };
    let compute = || run(rewriter, node, inputs.to_vec())?.pop();
    // A result that shares the original's memory would keep both alive for ever.
    let own = || Ok(Rearranged(compute().filter(Tensor::is_unique).map(Tensor::into_weights)));
    inputs[0].derived(&key, own).ok()?.0.clone().or_else(compute)
}

/// Runs the library's own CPU kernel. A plugin's is called only by the runs that its user asks for.
fn run(rewriter: &Rewriter, node: &NodeSpec, mut inputs: Vec<Tensor>) -> Option<Vec<Tensor>> {
    let machine = rewriter.machine();
    let kernel = machine.registry.kernel(&node.op, CPU).filter(|kernel| !kernel.is_foreign)?;
    let device = &**machine.devices.iter().find(|device| device.device_type() == CPU)?;
    let environment = &machine.environment;
    let setup = KernelSetup { node_name: &node.name, op: &node.op, device, environment };
    let types = node.op.output_types();
    let mut outputs = vec![None; types.len()];
    let mut cx = KernelContext::new(setup, &mut inputs, &mut outputs);
    (kernel.build)(&setup).and_then(|kernel| kernel.run(&mut cx)).ok()?;
    let typed = outputs.into_iter().zip(types);
    typed.map(|(value, declared)| value.filter(|value| value.dtype() == declared.dtype)).collect()
}

fn substitute(rewriter: &mut Rewriter, id: NodeId, values: Vec<Tensor>) -> Result<()> {
    let ops = values.into_iter().map(|value| rewriter.constant_op(value));
    let ops: Vec<_> = ops.collect::<Result<_>>()?;
    keep_waiting(rewriter, id, |_, _| true);
    if let [op] = &ops[..] {
        rewriter.replace(id, Arc::clone(op), vec![]);
        return Ok(());
    }
    for (index, op) in ops.into_iter().enumerate() {
        if rewriter.consumers(id.output(index)).next().is_none() {
            continue;
        }
        let constant = rewriter.add(id, &format!("output{index}"), op, vec![]);
        rewriter.set_controls(constant, rewriter.node(id).controls.clone());
        rewriter.redirect(id.output(index), constant.output(0));
    }
    Ok(())
}
