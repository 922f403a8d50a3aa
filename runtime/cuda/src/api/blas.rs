//! Matrix products, by cuBLASLt.

use std::ffi::{c_int, c_void};
use std::ptr;

use cudarc::cublaslt::sys::{
    self, cublasComputeType_t as Compute, cublasLtEpilogue_t as Epilogue,
    cublasLtHandle_t as RawHandle, cublasLtMatmulAlgo_t as Algorithm,
    cublasLtMatmulDesc_t as Operation, cublasLtMatmulDescAttributes_t as OperationKey,
    cublasLtMatmulHeuristicResult_t as Choice, cublasLtMatmulPreference_t as Preference,
    cublasLtMatmulPreferenceAttributes_t as PreferenceKey, cublasLtMatrixLayout_t as Layout,
    cublasLtMatrixLayoutAttribute_t as LayoutKey, cublasStatus_t as Status,
    cudaDataType_t as DataType,
};
use libloading::Library;
use runnel_core::{Result, error};

use super::driver::{Entered, Stream};
use super::{Address, Opaque, functions};

type In = *const c_void;
type Out = *mut c_void;

functions! {
    cublasLtGetVersion() -> usize;
    cublasLtCreate(*mut RawHandle) -> Status;
    cublasLtMatmulDescCreate(*mut Operation, Compute, DataType) -> Status;
    cublasLtMatmulDescSetAttribute(Operation, OperationKey, In, usize) -> Status;
    cublasLtMatmulDescDestroy(Operation) -> Status;
    cublasLtMatrixLayoutCreate(*mut Layout, DataType, u64, u64, i64) -> Status;
    cublasLtMatrixLayoutSetAttribute(Layout, LayoutKey, In, usize) -> Status;
    cublasLtMatrixLayoutDestroy(Layout) -> Status;
    cublasLtMatmulPreferenceCreate(*mut Preference) -> Status;
    cublasLtMatmulPreferenceSetAttribute(Preference, PreferenceKey, In, usize) -> Status;
    cublasLtMatmulPreferenceDestroy(Preference) -> Status;
    cublasLtMatmulAlgoGetHeuristic(RawHandle, Operation, Layout, Layout, Layout, Layout, Preference, c_int, *mut Choice, *mut c_int) -> Status;
    cublasLtMatmul(RawHandle, Operation, In, In, Layout, In, Layout, In, In, Layout, Out, Layout, *const Algorithm, Out, usize, sys::cudaStream_t) -> Status;
}

fn check(status: Status) -> Result<()> {
    match status {
        Status::CUBLAS_STATUS_SUCCESS => Ok(()),
        Status::CUBLAS_STATUS_ALLOC_FAILED => {
            Err(error!(ResourceExhausted, "cuBLASLt is out of memory; lower the memory limit"))
        }
        Status::CUBLAS_STATUS_NOT_SUPPORTED => {
            Err(error!(Unimplemented, "cuBLASLt has no algorithm for this product"))
        }
        failure => Err(error!(Internal, "cuBLASLt gave {failure:?}")),
    }
}

/// # Safety
/// `object` is alive, and `T` is the type that cuBLASLt documents for `key`.
unsafe fn set<Object, Key, T>(
    setter: unsafe extern "C" fn(Object, Key, In, usize) -> Status,
    object: Object,
    key: Key,
    value: T,
) -> Result<()> {
    // SAFETY: the caller vouches for it, and the value is copied.
    check(unsafe { setter(object, key, (&raw const value).cast(), size_of::<T>()) })
}

/// A dense, row-major factor.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Factor {
    pub is_transposed: bool,
    /// If not, one matrix serves the whole batch.
    pub is_batched: bool,
}

/// `batch` products of `[rows, depth]` and `[depth, columns]`, in floats.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Product {
    pub batch: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub left: Factor,
    pub right: Factor,
    /// Applied last, after the bias and the residual have been added.
    pub rectifies: bool,
    pub uses_tf32: bool,
}

/// Where a product's tensors are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Operands {
    pub left: Address,
    pub right: Address,
    pub bias: Option<Address>,
    pub residual: Option<Address>,
    pub output: Address,
}

impl Operands {
    /// All that a plan depends on: which operands there are, and how they are aligned.
    pub fn alignments(self) -> Self {
        let alignment = |address: Address| 1 << (address | 256).trailing_zeros();
        Self {
            left: alignment(self.left),
            right: alignment(self.right),
            bias: self.bias.map(alignment),
            residual: self.residual.map(alignment),
            output: alignment(self.output),
        }
    }

    /// cuBLASLt's A, B, C and D. It is column-major, so it computes the transposed product, in
    /// which the factors change places.
    fn matrices(self) -> [Address; 4] {
        [self.right, self.left, self.residual.unwrap_or(self.output), self.output]
    }
}

/// A loaded cuBLASLt.
pub(crate) struct Blas(Functions);

/// cuBLASLt's state for one GPU, which threads may share. We never destroy it.
#[derive(Clone, Copy)]
pub(crate) struct Handle(&'static Functions, Opaque<RawHandle>);

impl Blas {
    pub fn of(library: &Library) -> Result<Self, String> {
        Functions::of(library).map(Self)
    }

    /// 120405 is 12.4.5.
    pub fn version(&self) -> usize {
        // SAFETY: it takes no arguments and needs no GPU.
        unsafe { (self.0.cublasLtGetVersion)() }
    }

    pub fn handle(&'static self, _: &Entered) -> Result<Handle> {
        let mut handle = ptr::null_mut();
        // SAFETY: the pointer is to a local, and a context is current.
        check(unsafe { (self.0.cublasLtCreate)(&mut handle) })?;
        Ok(Handle(&self.0, Opaque(handle)))
    }
}

/// Memory that a product may use while it runs, aligned to 256 bytes.
#[derive(Clone, Copy)]
pub(crate) struct Workspace {
    pub address: Address,
    pub bytes: usize,
}

/// The descriptors and the algorithm of one product, for operands with given alignments.
pub(crate) struct Plan {
    handle: Handle,
    operation: Opaque<Operation>,
    /// Of A, of B, and of both C and D.
    layouts: [Opaque<Layout>; 3],
    preference: Opaque<Preference>,
    algorithm: Algorithm,
    workspace: Workspace,
}

impl Plan {
    /// Fails with `UNIMPLEMENTED` if cuBLASLt has no algorithm.
    pub fn new(
        handle: Handle,
        _: &Entered,
        product: &Product,
        operands: Operands,
        workspace: Workspace,
    ) -> Result<Self> {
        // Dropping this destroys whatever has been created by then.
        let mut plan = Self {
            handle,
            operation: Opaque(ptr::null_mut()),
            layouts: [Opaque(ptr::null_mut()); 3],
            preference: Opaque(ptr::null_mut()),
            algorithm: Algorithm { data: [0; 8] },
            workspace,
        };
        plan.describe_operation(product, operands.bias)?;
        plan.describe_layouts(product)?;
        plan.choose_algorithm(operands)?;
        Ok(plan)
    }

    fn describe_operation(&mut self, product: &Product, bias: Option<Address>) -> Result<()> {
        use OperationKey::*;
        let compute = match product.uses_tf32 {
            true => Compute::CUBLAS_COMPUTE_32F_FAST_TF32,
            false => Compute::CUBLAS_COMPUTE_32F,
        };
        let epilogue = match (bias.is_some(), product.rectifies) {
            (false, false) => Epilogue::CUBLASLT_EPILOGUE_DEFAULT,
            (false, true) => Epilogue::CUBLASLT_EPILOGUE_RELU,
            (true, false) => Epilogue::CUBLASLT_EPILOGUE_BIAS,
            (true, true) => Epilogue::CUBLASLT_EPILOGUE_RELU_BIAS,
        };
        // CUBLAS_OP_N is 0, and CUBLAS_OP_T is 1.
        let [a, b] = [product.right, product.left].map(|factor| i32::from(factor.is_transposed));
        let (blas, operation) = (self.handle.0, &mut self.operation.0);
        let setter = blas.cublasLtMatmulDescSetAttribute;
        // SAFETY: the descriptor is created first, and the values have their documented types.
        unsafe {
            check((blas.cublasLtMatmulDescCreate)(operation, compute, DataType::CUDA_R_32F))?;
            set(setter, *operation, CUBLASLT_MATMUL_DESC_TRANSA, a)?;
            set(setter, *operation, CUBLASLT_MATMUL_DESC_TRANSB, b)?;
            set(setter, *operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue as u32)?;
        }
        // The choice of an algorithm depends on this pointer's alignment.
        self.set_bias(bias)
    }

    fn set_bias(&mut self, bias: Option<Address>) -> Result<()> {
        let setter = self.handle.0.cublasLtMatmulDescSetAttribute;
        let key = OperationKey::CUBLASLT_MATMUL_DESC_BIAS_POINTER;
        // SAFETY: the descriptor is alive, and the value is a pointer.
        bias.map_or(Ok(()), |bias| unsafe { set(setter, self.operation.0, key, bias as In) })
    }

    fn describe_layouts(&mut self, product: &Product) -> Result<()> {
        use LayoutKey::*;
        let Product { batch, rows, depth, columns, left, right, .. } = *product;
        let output = Factor { is_transposed: false, is_batched: true };
        let matrices = [(right, depth, columns), (left, rows, depth), (output, rows, columns)];
        let blas = self.handle.0;
        let (create, setter) =
            (blas.cublasLtMatrixLayoutCreate, blas.cublasLtMatrixLayoutSetAttribute);
        for (Opaque(layout), (factor, height, width)) in self.layouts.iter_mut().zip(matrices) {
            // A stored row is what cuBLASLt calls a column.
            let (count, len) = if factor.is_transposed { (width, height) } else { (height, width) };
            let stride = if factor.is_batched { (count * len) as i64 } else { 0 };
            // SAFETY: the layout is created first, and the values have their documented types.
            unsafe {
                check(create(layout, DataType::CUDA_R_32F, len as u64, count as u64, len as i64))?;
                if batch > 1 {
                    set(setter, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch as i32)?;
                    set(setter, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride)?;
                }
            }
        }
        Ok(())
    }

    fn choose_algorithm(&mut self, operands: Operands) -> Result<()> {
        use PreferenceKey::*;
        let alignment_keys = [
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
        ];
        let (Handle(blas, Opaque(handle)), preference) = (self.handle, &mut self.preference.0);
        let (operation, [a, b, d]) = (self.operation.0, self.layouts.map(|layout| layout.0));
        let (setter, room) =
            (blas.cublasLtMatmulPreferenceSetAttribute, self.workspace.bytes as u64);
        // SAFETY: the descriptors are alive, the values have their documented types, and zeros are
        // a valid choice, of which cuBLASLt fills in at most one.
        let (choice, found) = unsafe {
            check((blas.cublasLtMatmulPreferenceCreate)(preference))?;
            set(setter, *preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, room)?;
            for (key, alignment) in alignment_keys.into_iter().zip(operands.alignments().matrices())
            {
                set(setter, *preference, key, alignment as u32)?;
            }
            let (mut choice, mut found) = (std::mem::zeroed::<Choice>(), 0);
            let choose = blas.cublasLtMatmulAlgoGetHeuristic;
            check(choose(handle, operation, a, b, d, d, *preference, 1, &mut choice, &mut found))?;
            (choice, found)
        };
        self.algorithm = choice.algo;
        check(if found == 1 { choice.state } else { Status::CUBLAS_STATUS_NOT_SUPPORTED })
    }

    /// # Safety
    /// As for the methods of [`Stream`]. The operands have the sizes and alignments of the plan's.
    pub unsafe fn queue(&mut self, stream: Stream, operands: Operands) -> Result<()> {
        self.set_bias(operands.bias)?;
        let Handle(blas, Opaque(handle)) = self.handle;
        let (alpha, beta) = (1.0_f32, f32::from(operands.residual.is_some()));
        let [a, b, c, d] = operands.matrices().map(|address| address as Out);
        let [a_layout, b_layout, d_layout] = self.layouts.map(|layout| layout.0);
        // SAFETY: the caller vouches for it. The descriptors and the two scalars are read at once.
        check(unsafe {
            (blas.cublasLtMatmul)(
                handle,
                self.operation.0,
                (&raw const alpha).cast(),
                a,
                a_layout,
                b,
                b_layout,
                (&raw const beta).cast(),
                c,
                d_layout,
                d,
                d_layout,
                &self.algorithm,
                self.workspace.address as Out,
                self.workspace.bytes,
                stream.raw().cast(),
            )
        })
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        let blas = self.handle.0;
        // SAFETY: each descriptor is null or ours, and work that is queued no longer needs it.
        unsafe {
            for layout in self.layouts.iter().filter(|layout| !layout.0.is_null()) {
                (blas.cublasLtMatrixLayoutDestroy)(layout.0);
            }
            if !self.operation.0.is_null() {
                (blas.cublasLtMatmulDescDestroy)(self.operation.0);
            }
            if !self.preference.0.is_null() {
                (blas.cublasLtMatmulPreferenceDestroy)(self.preference.0);
            }
        }
    }
}
