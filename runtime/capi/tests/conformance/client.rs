//! A session, driven through the C functions alone.

use std::ffi::{CStr, CString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use runnel::{Code, DType, Error};
use tensorflow::*;

use crate::tensor::Tensor;

pub enum Failure {
    Status(Error),
    Other(String),
}

/// A handle that is deleted when dropped.
pub struct Owned<T>(pub *mut T, pub unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: each handle is paired with its own deleter, and dropped once.
        unsafe { (self.1)(self.0) }
    }
}

/// Makes a call with a new status, and checks it.
pub fn checked<T>(call: impl FnOnce(*mut TF_Status) -> T) -> Result<T, Failure> {
    let status = Owned(TF_NewStatus(), TF_DeleteStatus);
    let result = call(status.0);
    // SAFETY: the status is live.
    let (code, message) = unsafe { (TF_GetCode(status.0), CStr::from_ptr(TF_Message(status.0))) };
    if code == 0 {
        return Ok(result);
    }
    let code = Code::from_number(code).expect("a TF_Code");
    Err(Failure::Status(Error::new(code, message.to_string_lossy())))
}

pub fn c_string(text: impl AsRef<[u8]>) -> CString {
    CString::new(text.as_ref()).expect("a name without NUL")
}

unsafe extern "C" fn delete_session(session: *mut TF_Session) {
    // SAFETY: the caller gives up the session.
    unsafe { TF_DeleteSession(session, ptr::null_mut()) }
}

pub struct Session {
    session: Owned<TF_Session>,
    graph: Owned<TF_Graph>,
    pub meta_graph: Vec<u8>,
}

impl Session {
    pub fn import(graph_def: &[u8]) -> Result<Self, Failure> {
        let graph = Owned(TF_NewGraph(), TF_DeleteGraph);
        let import_options = Owned(TF_NewImportGraphDefOptions(), TF_DeleteImportGraphDefOptions);
        let options = Owned(TF_NewSessionOptions(), TF_DeleteSessionOptions);
        let (data, length) = (graph_def.as_ptr().cast(), graph_def.len());
        let buffer = TF_Buffer { data, length, data_deallocator: None };
        // SAFETY: the handles are live, and the buffer describes `graph_def`.
        let session = unsafe {
            checked(|status| TF_GraphImportGraphDef(graph.0, &buffer, import_options.0, status))?;
            checked(|status| TF_NewSession(graph.0, options.0, status))?
        };
        Ok(Self { session: Owned(session, delete_session), graph, meta_graph: Vec::new() })
    }

    pub fn load(folder: &Path, tags: &[String]) -> Result<Self, Failure> {
        let graph = Owned(TF_NewGraph(), TF_DeleteGraph);
        let options = Owned(TF_NewSessionOptions(), TF_DeleteSessionOptions);
        let buffer = Owned(TF_NewBuffer(), TF_DeleteBuffer);
        let folder = c_string(folder.as_os_str().as_bytes());
        let tags: Vec<_> = tags.iter().map(c_string).collect();
        let tags: Vec<_> = tags.iter().map(|tag| tag.as_ptr()).collect();
        // SAFETY: the handles and strings are live, and a load that succeeds fills the buffer.
        let (session, meta_graph) = unsafe {
            let session = checked(|status| {
                TF_LoadSessionFromSavedModel(
                    options.0,
                    ptr::null(),
                    folder.as_ptr(),
                    tags.as_ptr(),
                    tags.len() as c_int,
                    graph.0,
                    buffer.0,
                    status,
                )
            })?;
            let TF_Buffer { data, length, .. } = TF_GetBuffer(buffer.0);
            (session, slice::from_raw_parts(data.cast(), length).to_vec())
        };
        Ok(Self { session: Owned(session, delete_session), graph, meta_graph })
    }

    pub fn run(
        &self,
        feeds: &[(&str, Tensor)],
        fetches: &[&str],
        targets: &[String],
    ) -> Result<Vec<Tensor>, Failure> {
        let inputs = self.outputs(feeds.iter().map(|(name, _)| *name))?;
        let outputs = self.outputs(fetches.iter().copied())?;
        let targets = self.outputs(targets.iter().map(String::as_str))?;
        let targets: Vec<_> = targets.iter().map(|target| target.oper.cast_const()).collect();
        let fed: Vec<_> = feeds.iter().map(|(_, tensor)| write(tensor)).collect();
        let values: Vec<_> = fed.iter().map(|tensor| tensor.0).collect();
        let mut results = vec![ptr::null_mut(); outputs.len()];
        // SAFETY: the handles are live, and each array is as long as its count.
        checked(|status| unsafe {
            TF_SessionRun(
                self.session.0,
                ptr::null(),
                inputs.as_ptr(),
                values.as_ptr(),
                inputs.len() as c_int,
                outputs.as_ptr(),
                results.as_mut_ptr(),
                outputs.len() as c_int,
                targets.as_ptr(),
                targets.len() as c_int,
                ptr::null_mut(),
                status,
            );
        })?;
        Ok(results.into_iter().map(|result| read(&Owned(result, TF_DeleteTensor))).collect())
    }

    fn outputs<'a>(&self, names: impl Iterator<Item = &'a str>) -> Result<Vec<TF_Output>, Failure> {
        let output = |name: &str| {
            let (node, index) = name.split_once(':').unwrap_or((name, "0"));
            // SAFETY: the graph and the string are live.
            let oper = unsafe { TF_GraphOperationByName(self.graph.0, c_string(node).as_ptr()) };
            if oper.is_null() {
                return Err(Failure::Other(format!("the graph has no operation {node}")));
            }
            Ok(TF_Output { oper, index: index.parse().expect("an output's index") })
        };
        names.map(output).collect()
    }
}

/// Strings are views of `tensor`, which must outlive the result.
pub fn write(tensor: &Tensor) -> Owned<TF_Tensor> {
    let Tensor { dtype, shape, data } = tensor;
    let strings = (*dtype == DType::String).then(|| tensor.elements());
    let len = strings.as_ref().map_or(data.len(), |it| it.len() * size_of::<TF_TString>());
    // SAFETY: the new tensor has `len` bytes, and no more are written.
    unsafe {
        let handle = TF_AllocateTensor(*dtype as c_int, shape.as_ptr(), shape.len() as c_int, len);
        assert!(!handle.is_null(), "TF_AllocateTensor refused {dtype}{shape:?}");
        let memory = TF_TensorData(handle);
        match strings {
            None => ptr::copy_nonoverlapping(data.as_ptr(), memory.cast(), len),
            Some(strings) => strings.iter().enumerate().for_each(|(index, string)| {
                let cell = memory.cast::<TF_TString>().add(index);
                TF_StringInit(cell);
                TF_StringAssignView(cell, string.as_ptr().cast(), string.len());
            }),
        }
        Owned(handle, TF_DeleteTensor)
    }
}

pub fn read(&Owned(handle, _): &Owned<TF_Tensor>) -> Tensor {
    // SAFETY: the tensor is live, and nothing is read beyond the sizes that it reports.
    unsafe {
        let dtype = DType::from_number(TF_TensorType(handle)).expect("a tensor with a dtype");
        let shape = (0..TF_NumDims(handle)).map(|axis| TF_Dim(handle, axis)).collect();
        let memory = TF_TensorData(handle);
        if dtype != DType::String {
            let data = slice::from_raw_parts(memory.cast(), TF_TensorByteSize(handle)).to_vec();
            return Tensor { dtype, shape, data };
        }
        let cells = slice::from_raw_parts(memory.cast(), TF_TensorElementCount(handle) as usize);
        let bytes = |cell: &TF_TString| {
            slice::from_raw_parts(TF_StringGetDataPointer(cell).cast(), TF_StringGetSize(cell))
        };
        Tensor::of_strings(shape, cells.iter().map(bytes))
    }
}
