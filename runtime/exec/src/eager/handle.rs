//! Handles: tensors on devices, which may still be waiting for the op that makes them.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use runnel_core::{DType, Error, Result, Shape, Tensor, ensure, error, invalid};
use smallvec::SmallVec;

use super::Place;

/// An op's inputs or outputs, of which there are seldom many.
pub type Handles = SmallVec<[TensorHandle; 4]>;

/// A tensor that never changes. Clones are the same handle, and all of them outlive any context.
#[derive(Clone)]
pub struct TensorHandle(Arc<HandleState>);

/// What a [`TensorHandle`] points to.
pub struct HandleState {
    id: u64,
    dtype: DType,
    /// Where the op that made it ran.
    device: Place,
    /// Where its elements are.
    backing: Place,
    value: Value,
    /// A serialized `FullTypeDef` that the caller has attached.
    full_type: OnceLock<Box<[u8]>>,
}

enum Value {
    Ready(Tensor),
    Pending(OnceLock<Result<Tensor>>),
    /// One handle for each of several devices; never none.
    Packed(Vec<TensorHandle>),
    Foreign(Box<dyn ForeignTensor>),
}

/// A tensor that only its maker can read or compute with.
pub trait ForeignTensor: Any + Send + Sync {
    fn shape(&self) -> Result<Shape>;

    /// Why nothing else can use it, given the device that its handle names.
    fn refusal(&self, device: Place) -> Error {
        error!(Unimplemented, "a tensor on custom device {device} must be copied off it first")
    }
}

/// Tells whether anything still holds a handle, without keeping its tensor.
#[derive(Clone)]
pub struct WeakHandle(Weak<HandleState>);

impl WeakHandle {
    pub fn holders(&self) -> usize {
        self.0.strong_count()
    }
}

impl TensorHandle {
    /// A handle for a tensor in host memory.
    pub fn new(tensor: Tensor) -> Self {
        Self::placed(tensor, Place::host(), Place::host())
    }

    /// `tensor` is in the memory of `backing`, and was made on `device`.
    #[inline]
    pub fn placed(tensor: Tensor, device: Place, backing: Place) -> Self {
        Self::with_value(tensor.dtype(), device, backing, Value::Ready(tensor))
    }

    pub fn foreign(dtype: DType, device: Place, tensor: Box<dyn ForeignTensor>) -> Self {
        Self::with_value(dtype, device, device, Value::Foreign(tensor))
    }

    /// One handle for several. An op takes the part that is on its own device.
    pub fn packed(parts: Vec<Self>) -> Result<Self> {
        let first = parts.first().ok_or_else(|| invalid!("there are no handles to pack"))?;
        let (dtype, mut device) = (first.dtype(), first.device());
        for part in &parts {
            ensure!(part.dtype() == dtype, "cannot pack {} with {dtype}", part.dtype());
            ensure!(part.parts().is_none(), "a packed handle cannot be packed again");
        }
        if parts.iter().any(|part| part.device() != device) {
            device = Place::named(&format!("{}/device:COMPOSITE:0", Place::LOCAL_TASK))?;
        }
        Ok(Self::with_value(dtype, device, device, Value::Packed(parts)))
    }

    /// A handle whose readers wait for [`Self::fulfil`].
    pub(super) fn pending(dtype: DType, device: Place, backing: Place) -> Self {
        Self::with_value(dtype, device, backing, Value::Pending(OnceLock::new()))
    }

    #[inline]
    fn with_value(dtype: DType, device: Place, backing: Place, value: Value) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, full_type) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), OnceLock::new());
        Self(Arc::new(HandleState { id, dtype, device, backing, value, full_type }))
    }

    pub(super) fn fulfil(&self, result: Result<Tensor>) {
        if let Value::Pending(cell) = &self.0.value {
            cell.get_or_init(|| result);
        }
    }

    /// No other handle of the process has ever had this number.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// Where the op that made it ran.
    pub fn device(&self) -> Place {
        self.0.device
    }

    /// The device whose memory holds it.
    #[inline]
    pub fn backing_device(&self) -> Place {
        self.0.backing
    }

    /// Waits for the op that makes it.
    pub fn shape(&self) -> Result<Shape> {
        match &self.0.value {
            Value::Packed(parts) => parts[0].shape(),
            Value::Foreign(tensor) => tensor.shape(),
            _ => Ok(self.tensor()?.shape().clone()),
        }
    }

    /// The tensor, wherever it is. Waits for the op that makes it.
    #[inline]
    pub fn tensor(&self) -> Result<&Tensor> {
        match &self.0.value {
            Value::Ready(tensor) => Ok(tensor),
            Value::Pending(cell) => cell.wait().as_ref().map_err(Clone::clone),
            Value::Packed(_) => Err(invalid!("a packed handle has no single tensor")),
            Value::Foreign(tensor) => Err(tensor.refusal(self.device())),
        }
    }

    /// The tensor in host memory. Waits for the op that makes it.
    pub fn to_host(&self) -> Result<Tensor> {
        self.tensor()?.clone().moved_to(None)
    }

    /// The tensor, which a kernel may overwrite if this was the last handle to it.
    #[inline]
    pub(super) fn into_tensor(mut self) -> Result<Tensor> {
        if Arc::strong_count(&self.0) == 1
            && let Some(HandleState { value: Value::Ready(tensor), .. }) = Arc::get_mut(&mut self.0)
        {
            return Ok(std::mem::take(tensor));
        }
        self.tensor().cloned()
    }

    #[inline]
    pub fn parts(&self) -> Option<&[Self]> {
        match &self.0.value {
            Value::Packed(parts) => Some(parts),
            _ => None,
        }
    }

    #[inline]
    pub fn as_foreign<T: ForeignTensor>(&self) -> Option<&T> {
        match &self.0.value {
            Value::Foreign(tensor) => (&**tensor as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    pub fn full_type(&self) -> &OnceLock<Box<[u8]>> {
        &self.0.full_type
    }

    pub fn downgrade(&self) -> WeakHandle {
        WeakHandle(Arc::downgrade(&self.0))
    }

    /// The address that stands for the handle in C, valid while any clone lives.
    pub fn as_ptr(&self) -> *const HandleState {
        Arc::as_ptr(&self.0)
    }
}

impl From<Arc<HandleState>> for TensorHandle {
    fn from(state: Arc<HandleState>) -> Self {
        Self(state)
    }
}

impl From<TensorHandle> for Arc<HandleState> {
    fn from(handle: TensorHandle) -> Self {
        handle.0
    }
}
