//! A model in the library: its graph, its session, and runs of it.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use anyhow::{Context, Result, ensure};
use runnel_proto::{Bytes, ConfigProto, Message, RunMetadata, RunOptions};

use super::library::{Buffer, Handle, Library, Output, Owned, text};
use super::tensor::Tensor;
use crate::array::{Array, DType};
use crate::graph::split_tensor_name;
use crate::model::{Model, Origin};

/// `RunOptions.FULL_TRACE`
const FULL_TRACE: i32 = 3;

pub struct Session<'a> {
    library: &'a Library,
    graph: Owned,
    handle: Handle,
    /// Serialized; empty unless it is a SavedModel's.
    pub meta_graph: Bytes,
}

impl<'a> Session<'a> {
    /// With `threads`, each op may use that many, and ops run one at a time.
    pub fn load(library: &'a Library, model: &Model, threads: Option<u16>) -> Result<Self> {
        let config = threads.map(|threads| ConfigProto {
            intra_op_parallelism_threads: threads.into(),
            inter_op_parallelism_threads: 1,
            ..ConfigProto::default()
        });
        Self::open(library, &model.origin, config.as_ref())
            .with_context(|| format!("cannot load {}", model.path.display()))
    }

    pub fn open(
        library: &'a Library,
        origin: &Origin,
        config: Option<&ConfigProto>,
    ) -> Result<Self> {
        // SAFETY: each is a matching pair of functions.
        let (graph, options) = unsafe {
            (
                Owned::new(library.TF_NewGraph, library.TF_DeleteGraph),
                Owned::new(library.TF_NewSessionOptions, library.TF_DeleteSessionOptions),
            )
        };
        if let Some(config) = config.map(Message::encode_to_vec) {
            // SAFETY: the options are live, and the pointer and length are those of `config`.
            library.checked(|status| unsafe {
                (library.TF_SetConfig)(options.handle, config.as_ptr(), config.len(), status)
            })?;
        }
        let mut session =
            Self { library, graph, handle: ptr::null_mut(), meta_graph: Bytes::new() };
        session.handle = match origin {
            Origin::SavedModel { folder, tags } => session.restore(&options, folder, tags)?,
            Origin::GraphDef(bytes) => {
                session.import(bytes, &[])?;
                // SAFETY: the handles are live.
                library.checked(|status| unsafe {
                    (library.TF_NewSession)(session.graph.handle, options.handle, status)
                })?
            }
        };
        Ok(session)
    }

    fn restore(&mut self, options: &Owned, folder: &Path, tags: &[String]) -> Result<Handle> {
        let folder = CString::new(folder.as_os_str().as_bytes())?;
        let tags =
            tags.iter().map(|tag| CString::new(tag.as_str())).collect::<Result<Vec<_>, _>>()?;
        let pointers = Vec::from_iter(tags.iter().map(|tag| tag.as_ptr()));
        let tag_count = pointers.len().try_into()?;
        let library = self.library;
        // SAFETY: the handles and strings are live, and the buffer is new.
        library.checked(|status| unsafe {
            let buffer = (library.TF_NewBuffer)();
            let handle = (library.TF_LoadSessionFromSavedModel)(
                options.handle,
                ptr::null(),
                folder.as_ptr(),
                pointers.as_ptr(),
                tag_count,
                self.graph.handle,
                buffer,
                status,
            );
            self.meta_graph = library.take_buffer(buffer);
            handle
        })
    }

    /// Adds a binary `GraphDef`, whose nodes may read the `existing` tensors of the graph.
    pub fn import(&self, graph_def: &[u8], existing: &[String]) -> Result<()> {
        let library = self.library;
        // SAFETY: the handles are live, the options copy each name, and `graph_def` outlives its buffer.
        unsafe {
            let options = Owned::new(
                library.TF_NewImportGraphDefOptions,
                library.TF_DeleteImportGraphDefOptions,
            );
            for name in existing {
                let (output, node) = (self.output(name)?, CString::new(split_tensor_name(name).0)?);
                (library.TF_ImportGraphDefOptionsAddInputMapping)(
                    options.handle,
                    node.as_ptr(),
                    output.index,
                    output,
                );
            }
            let buffer = Buffer::borrowing(graph_def);
            library.checked(|status| {
                (library.TF_GraphImportGraphDef)(self.graph.handle, &buffer, options.handle, status)
            })
        }
    }

    /// An operation, and how many outputs it has.
    fn operation(&self, node: &str) -> Result<(Handle, i32)> {
        let name = CString::new(node)?;
        // SAFETY: the graph is live, and owns its operations.
        unsafe {
            let operation =
                (self.library.TF_GraphOperationByName)(self.graph.handle, name.as_ptr());
            ensure!(!operation.is_null(), "the graph has no node '{node}'");
            Ok((operation, (self.library.TF_OperationNumOutputs)(operation)))
        }
    }

    fn output(&self, tensor: &str) -> Result<Output> {
        let (node, index) = split_tensor_name(tensor);
        let (operation, count) = self.operation(node)?;
        let index = i32::try_from(index)?;
        // An op that the library lacks may show no outputs, and a run gives the better error.
        ensure!(
            index < count.max(1),
            "there is no tensor '{tensor}': its node has {count} outputs"
        );
        Ok(Output { operation, index })
    }

    /// The type of each output of `node`.
    pub fn output_types(&self, node: &str) -> Result<Vec<DType>> {
        let (operation, count) = self.operation(node)?;
        // SAFETY: the operation is live, and has that many outputs.
        let number =
            |index| unsafe { (self.library.TF_OperationOutputType)(Output { operation, index }) };
        Ok((0..count).map(|index| DType::of_tensor(number(index))).collect())
    }

    /// What the graph knows of a tensor's shape.
    pub fn shape(&self, tensor: &str) -> Result<Option<Vec<Option<usize>>>> {
        let (library, graph, output) = (self.library, self.graph.handle, self.output(tensor)?);
        // SAFETY: the handles are live, and there is room for a size on each axis.
        unsafe {
            let rank =
                library.checked(|it| (library.TF_GraphGetTensorNumDims)(graph, output, it))?;
            let Ok(mut sizes) = usize::try_from(rank).map(|rank| vec![0; rank]) else {
                return Ok(None);
            };
            let room = sizes.as_mut_ptr();
            library
                .checked(|it| (library.TF_GraphGetTensorShape)(graph, output, room, rank, it))?;
            Ok(Some(sizes.into_iter().map(|size| size.try_into().ok()).collect()))
        }
    }

    /// The type of each device.
    pub fn device_types(&self) -> Result<Vec<String>> {
        let library = self.library;
        // SAFETY: the session is live, and so is the list until its names have been copied.
        unsafe {
            let list = library.checked(|it| (library.TF_SessionListDevices)(self.handle, it))?;
            let kind = |at| library.checked(|it| (library.TF_DeviceListType)(list, at, it));
            let kinds =
                (0..(library.TF_DeviceListCount)(list)).map(|at| Ok(text(kind(at)?))).collect();
            (library.TF_DeleteDeviceList)(list);
            kinds
        }
    }

    /// Readies a run from `feeds` to `fetches`, which are named as tensors.
    pub fn prepare(&self, feeds: &[(String, Array)], fetches: &[String]) -> Result<Call<'_>> {
        Ok(Call {
            session: self,
            inputs: feeds.iter().map(|(name, _)| self.output(name)).collect::<Result<_>>()?,
            values: feeds
                .iter()
                .map(|(_, it)| Tensor::new(self.library, it))
                .collect::<Result<_>>()?,
            outputs: fetches.iter().map(|name| self.output(name)).collect::<Result<_>>()?,
            fetches: fetches.to_vec(),
            targets: Vec::new(),
        })
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the session is not used again.
            _ = self
                .library
                .checked(|status| unsafe { (self.library.TF_DeleteSession)(self.handle, status) });
        }
    }
}

pub struct Call<'a> {
    session: &'a Session<'a>,
    inputs: Vec<Output>,
    values: Vec<Tensor<'a>>,
    outputs: Vec<Output>,
    fetches: Vec<String>,
    targets: Vec<Handle>,
}

impl<'a> Call<'a> {
    /// Also runs these nodes, for their effects.
    pub fn with_targets(mut self, nodes: &[String]) -> Result<Self> {
        let operation = |node: &String| Ok(self.session.operation(split_tensor_name(node).0)?.0);
        self.targets = nodes.iter().map(operation).collect::<Result<_>>()?;
        Ok(self)
    }

    pub fn run(&self) -> Result<Vec<Array>> {
        let results = self.call(None, ptr::null_mut())?;
        let copy = |(result, name): (&Tensor, _)| {
            result.to_array().with_context(|| format!("cannot read '{name}'"))
        };
        results.iter().zip(&self.fetches).map(copy).collect()
    }

    /// Runs without copying the results.
    pub fn run_and_discard(&self) -> Result<()> {
        self.call(None, ptr::null_mut()).map(drop)
    }

    pub fn trace(&self) -> Result<RunMetadata> {
        let library = self.session.library;
        let options =
            RunOptions { trace_level: FULL_TRACE, ..RunOptions::default() }.encode_to_vec();
        // SAFETY: the buffer is new, and is taken once the run has filled it.
        let (result, metadata) = unsafe {
            let buffer = (library.TF_NewBuffer)();
            (self.call(Some(&Buffer::borrowing(&options)), buffer), library.take_buffer(buffer))
        };
        result?;
        runnel_proto::decode(metadata).context("the library's step statistics are damaged")
    }

    fn call(&self, options: Option<&Buffer>, metadata: Handle) -> Result<Vec<Tensor<'a>>> {
        let library = self.session.library;
        let values = Vec::from_iter(self.values.iter().map(|value| value.handle));
        let mut results = vec![ptr::null_mut(); self.outputs.len()];
        let (input_count, output_count) = (values.len().try_into()?, results.len().try_into()?);
        let target_count = self.targets.len().try_into()?;
        // SAFETY: the handles are live, and each array is as long as its count.
        library.checked(|status| unsafe {
            (library.TF_SessionRun)(
                self.session.handle,
                options.map_or(ptr::null(), ptr::from_ref),
                self.inputs.as_ptr(),
                values.as_ptr(),
                input_count,
                self.outputs.as_ptr(),
                results.as_mut_ptr(),
                output_count,
                self.targets.as_ptr(),
                target_count,
                metadata,
                status,
            );
        })?;
        ensure!(results.iter().all(|it| !it.is_null()), "the library left a result out");
        // SAFETY: a run hands its results over.
        Ok(results.into_iter().map(|result| unsafe { Tensor::fetched(library, result) }).collect())
    }
}
