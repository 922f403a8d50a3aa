//! kernels_experimental.h: arithmetic on lists and optionals, with the plugin doing the numbers.

use runnel::internal::core::{Tensor, ensure};
use runnel::internal::{add_with, zeros_like_with};
use runnel::{DType, Result};

use super::{TF_OpKernelContext, with_kernel_context};
use crate::boundary::required;
use crate::{TF_Status, TF_Tensor};

type Adder =
    unsafe extern "C" fn(*mut TF_OpKernelContext, *mut TF_Tensor, *mut TF_Tensor, *mut TF_Tensor);
type Clearer = unsafe extern "C" fn(*mut TF_OpKernelContext, *mut TF_Tensor, *mut TF_Tensor);

impl TF_OpKernelContext<'_> {
    fn variant_inputs(&self) -> Result<Vec<Tensor>> {
        let inputs = self.state().inputs.clone();
        let are_variants = inputs.iter().all(|input| input.dtype() == DType::Variant);
        ensure!(are_variants && !inputs.is_empty(), "the kernel's inputs must be variants");
        Ok(inputs)
    }

    fn element_view(&self, element: &Tensor) -> Result<TF_Tensor> {
        TF_Tensor::view_of(element.clone().moved_to(self.stream_unless(false))?)
    }

    /// A new element like `model`, which `fill` computes on the device.
    fn compute_element(&self, model: &Tensor, fill: impl FnOnce(*mut TF_Tensor)) -> Result<Tensor> {
        let mut result = TF_Tensor::view_of(self.allocate(model.dtype(), model.shape(), false)?)?;
        fill(&raw mut result);
        result.to_runtime()
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddNVariant(
    ctx: *mut TF_OpKernelContext,
    add: Option<Adder>,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for its function.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let (add, mut inputs) = (required(add, "binary_add_func")?, ctx.variant_inputs()?);
            let add_elements = |sum: Tensor, other: &Tensor| {
                let (mut a, mut b) = (ctx.element_view(&sum)?, ctx.element_view(other)?);
                ctx.compute_element(&sum, |out| add(ctx.as_ptr(), &raw mut a, &raw mut b, out))
            };
            let first = inputs.remove(0);
            let sum = inputs.iter().try_fold(first, |sum, it| add_with(sum, it, &add_elements));
            ctx.set_output(0, TF_Tensor::view_of(sum?)?)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ZerosLikeVariant(
    ctx: *mut TF_OpKernelContext,
    clear: Option<Clearer>,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for its function.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let clear = required(clear, "zeros_like_func")?;
            let zeros = zeros_like_with(&ctx.variant_inputs()?[0], &|element| {
                let mut input = ctx.element_view(element)?;
                ctx.compute_element(element, |out| clear(ctx.as_ptr(), &raw mut input, out))
            });
            ctx.set_output(0, TF_Tensor::view_of(zeros?)?)
        });
    }
}
