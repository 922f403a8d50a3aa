//! A kernel's hold on a variable, which may span several of its calls.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use runnel::Result;
use runnel::internal::core::{PartialShape, Stream, Tensor, Variable, ensure};

use super::TF_OpKernelContext;
use crate::TF_Tensor;
use crate::boundary::lock;

/// A plugin's function that copies its second argument's elements into its third.
pub(super) type Copier =
    unsafe extern "C" fn(*mut TF_OpKernelContext, *mut TF_Tensor, *mut TF_Tensor);

pub(super) struct Access {
    /// It borrows from `handle`, so it is declared, and dropped, first.
    held: Mutex<Option<MutexGuard<'static, Option<Tensor>>>>,
    variable: &'static Variable,
    _handle: Tensor,
    /// The value is shared with nothing but this kernel's own views.
    is_writable: AtomicBool,
}

// SAFETY: only the guard is not `Send`, and a futex may be unlocked by any thread.
unsafe impl Send for Access {}
// SAFETY: the guard is behind a lock of its own.
unsafe impl Sync for Access {}

impl TF_OpKernelContext<'_> {
    /// The variable behind a resource or reference input. Two inputs may give the same one.
    pub(super) fn variable(&self, index: c_int) -> Result<Arc<Access>> {
        let handle = self.input(index)?;
        let variable = ptr::from_ref(handle.to_resource::<Variable>()?);
        let known = &mut self.state().variables;
        if let Some(access) = known.iter().find(|access| ptr::eq(access.variable, variable)) {
            return Ok(access.clone());
        }
        // SAFETY: the variable is on the heap, and the access keeps its handle for as long.
        let variable = unsafe { &*variable };
        let (held, is_writable) = Default::default();
        let access = Arc::new(Access { held, variable, _handle: handle, is_writable });
        known.push(access.clone());
        Ok(access)
    }

    /// Makes `value` safe to change in place, and returns a view for doing so.
    ///
    /// # Safety
    /// The plugin vouches for `copy`.
    pub(super) unsafe fn writable(
        &self,
        access: &Access,
        value: &mut Option<Tensor>,
        copy: Option<Copier>,
    ) -> Result<TF_Tensor> {
        let dtype = access.variable.dtype();
        ensure!(dtype.size().is_some(), "a plugin cannot change a {dtype} variable in place");
        let stream = self.stream_unless(false);
        let value = access.variable.settle(value, stream)?;
        if !access.is_writable.swap(true, Ordering::Relaxed) {
            match copy {
                _ if stream.is_none() => value.as_mut_bytes().map(|_| ())?,
                _ if value.is_unique() => {}
                None => *value = value.clone().moved_to(None)?.moved_to(stream)?,
                Some(copy) => {
                    let mut source = TF_Tensor::view_of(value.clone())?;
                    let mut target =
                        TF_Tensor::view_of(self.allocate(dtype, value.shape(), false)?)?;
                    // SAFETY: the caller vouches for the function, and the tensors outlive it.
                    unsafe { copy(self.as_ptr(), &raw mut source, &raw mut target) };
                    *value = target.to_kernel_tensor()?;
                }
            }
        }
        TF_Tensor::view_of(value.clone())
    }
}

/// Locks by address, so that two kernels cannot each wait for the other.
pub(super) fn lock_in_order(variables: &[Arc<Access>]) {
    let mut sorted = Vec::from_iter(variables);
    sorted.sort_by_key(|access| ptr::from_ref(access.variable));
    for access in sorted {
        lock(&access.held).get_or_insert_with(|| access.variable.lock());
    }
}

impl Access {
    pub(super) fn variable(&self) -> &Variable {
        self.variable
    }

    pub(super) fn unlock(&self) {
        *lock(&self.held) = None;
    }

    /// Shows `body` the value, which is locked meanwhile if the kernel does not hold it.
    pub(super) fn with_value<T>(&self, body: impl FnOnce(&mut Option<Tensor>) -> T) -> T {
        match &mut *lock(&self.held) {
            Some(value) => body(value),
            None => body(&mut self.variable.lock()),
        }
    }

    pub(super) fn read(&self, stream: Option<&dyn Stream>) -> Result<Tensor> {
        self.with_value(|value| self.variable.settle(value, stream).cloned())
    }

    /// The value, wherever it is.
    pub(super) fn current(&self) -> Result<Tensor> {
        self.with_value(|value| value.clone()).map_or_else(|| self.read(None), Ok)
    }

    pub(super) fn assign(&self, new: Tensor) -> Result<()> {
        let (name, dtype) = (self.variable.name(), self.variable.dtype());
        ensure!(new.dtype() == dtype, "variable '{name}' is {dtype}, not {}", new.dtype());
        let new = new.into_private()?;
        self.is_writable.store(false, Ordering::Relaxed);
        self.with_value(|value| *value = Some(new));
        Ok(())
    }

    /// Unknown while there is no value.
    pub(super) fn shape(&self) -> PartialShape {
        self.with_value(|value| {
            value.as_ref().map_or(PartialShape::UNKNOWN, |it| it.shape().into())
        })
    }
}
