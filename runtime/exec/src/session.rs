//! Sessions: the state of a graph's variables and kernels, and a cache of plans.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use runnel_core::{
    Arena, BoundOp, Code, DType, Environment, Error, FileSystem, Graph, Kernel, KernelSetup, Node,
    NodeId, Pass, Port, Registry, Resources, Result, Subgraph, Tensor, ensure,
};
use runnel_proto::{RunMetadata, RunOptions};

use crate::Devices;
use crate::export;
use crate::monitor::Monitor;
use crate::passes::extract;
use crate::placement::Placement;
use crate::plan::FunctionPlans;
use crate::specialize::Plans;

/// Beyond this many combinations of feeds, fetches and targets, the oldest loses its plans.
const MAX_REQUESTS: usize = 128;

/// The parts that a session is put together from.
pub struct Runtime {
    pub registry: Arc<Registry>,
    pub devices: Devices,
    /// Applied in order to the part of the graph that a run needs.
    pub passes: Vec<Box<dyn Pass>>,
    /// Applied after `passes`, once variables that a run only reads have become constants and the
    /// feeds' shapes are known. They also see subgraphs where neither has happened.
    pub specializers: Vec<Box<dyn Pass>>,
    pub files: Arc<dyn FileSystem>,
    /// Whether a node may run elsewhere if the device that it names is absent or cannot run it.
    pub soft_placement: bool,
    /// How long a run may take, unless its own options say.
    pub timeout: Option<Duration>,
}

pub struct Session {
    runtime: Runtime,
    environment: Arc<Environment>,
    /// Newest first.
    requests: RwLock<VecDeque<Arc<Request>>>,
    /// One for each of the most runs that have been in progress at once, serving all plans.
    idle_arenas: Mutex<Vec<Arena>>,
    /// By node name. These are shared by all plans, so that a random op has one stream.
    stateful_kernels: Mutex<HashMap<String, Vec<StatefulKernel>>>,
    function_plans: FunctionPlans,
    is_closed: AtomicBool,
    /// Why variables have no values, if the loader knows.
    unset_variables: OnceLock<String>,
}

struct Request {
    feeds: Vec<(Port, DType)>,
    fetches: Vec<Port>,
    targets: Vec<NodeId>,
    plans: Plans,
}

struct StatefulKernel {
    /// Tells apart nodes to which inlining gave the same name in different plans.
    op: Arc<BoundOp>,
    device: usize,
    kernel: Arc<dyn Kernel>,
}

impl Session {
    pub fn new(runtime: Runtime) -> Self {
        let files = runtime.files.clone();
        Self::with_environment(
            runtime,
            Environment { resources: Resources::default(), files }.into(),
        )
    }

    /// A session that shares its variables with others.
    pub(crate) fn with_environment(runtime: Runtime, environment: Arc<Environment>) -> Self {
        Self {
            environment,
            runtime,
            requests: RwLock::default(),
            idle_arenas: Mutex::default(),
            stateful_kernels: Mutex::default(),
            function_plans: FunctionPlans::default(),
            is_closed: AtomicBool::new(false),
            unset_variables: OnceLock::new(),
        }
    }

    /// Every call must be given the same graph, which may have grown. It is locked only while a
    /// new plan copies its part.
    pub fn run(
        &self,
        graph: &RwLock<Graph>,
        feeds: Vec<(Port, Tensor)>,
        fetches: &[Port],
        targets: &[NodeId],
    ) -> Result<Vec<Tensor>> {
        Ok(self.run_with(graph, feeds, fetches, targets, &RunOptions::default())?.0)
    }

    /// [`Self::run`] with a timeout or a trace.
    pub fn run_with(
        &self,
        graph: &RwLock<Graph>,
        feeds: Vec<(Port, Tensor)>,
        fetches: &[Port],
        targets: &[NodeId],
        options: &RunOptions,
    ) -> Result<(Vec<Tensor>, RunMetadata)> {
        let request = self.request(graph, &feeds, fetches, targets)?;
        let plan = request.plans.get(self, &feeds)?;
        let mut partition_graphs = vec![];
        if options.output_partition_graphs {
            partition_graphs.push(export::graph_def(&request.plans.graph(self, &feeds)?.graph)?);
        }
        let mut monitor = self.monitor(options);
        let values = feeds.into_iter().map(|(_, value)| value);
        let results = self.with_arena(|| plan.run(self, &mut monitor, values));
        let metadata = RunMetadata { partition_graphs, ..monitor.into_metadata(&self.runtime) };
        Ok((results.map_err(|error| self.explained(error))?, metadata))
    }

    pub(crate) fn explain_unset_variables(&self, why: String) {
        self.unset_variables.get_or_init(|| why);
    }

    fn explained(&self, error: Error) -> Error {
        match self.unset_variables.get() {
            Some(why) if error.code() == Code::FailedPrecondition => error.context(why),
            _ => error,
        }
    }

    /// Makes the runs in progress, and all later ones, fail with `CANCELLED`.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        crate::collective::cancel_all(&self.environment);
    }

    fn request(
        &self,
        graph: &RwLock<Graph>,
        feeds: &[(Port, Tensor)],
        fetches: &[Port],
        targets: &[NodeId],
    ) -> Result<Arc<Request>> {
        let feed_types = || feeds.iter().map(|(port, value)| (*port, value.dtype()));
        let find = |requests: &VecDeque<Arc<Request>>| {
            let mut similar =
                requests.iter().filter(|it| it.fetches == fetches && it.targets == targets);
            similar.find(|it| feed_types().eq(it.feeds.iter().copied())).cloned()
        };
        if let Some(known) = find(&self.requests.read().unwrap_or_else(PoisonError::into_inner)) {
            return Ok(known);
        }
        let feeds: Vec<_> = feed_types().collect();
        let plans = Plans::new(self, self.subgraph(graph, &feeds, fetches, targets)?);

        let mut requests = self.requests.write().unwrap_or_else(PoisonError::into_inner);
        Ok(find(&requests).unwrap_or_else(|| {
            let (fetches, targets) = (fetches.to_vec(), targets.to_vec());
            let request = Arc::new(Request { feeds, fetches, targets, plans });
            requests.truncate(MAX_REQUESTS - 1);
            requests.push_front(request.clone());
            request
        }))
    }

    pub(crate) fn with_arena<R>(&self, run: impl FnOnce() -> R) -> R {
        let idle = || self.idle_arenas.lock().unwrap_or_else(PoisonError::into_inner);
        let mut arena = idle().pop().unwrap_or_default();
        let result = arena.serve(run);
        idle().push(arena);
        result
    }

    /// The part of the graph that a request needs, after the passes.
    pub(crate) fn subgraph(
        &self,
        graph: &RwLock<Graph>,
        feeds: &[(Port, DType)],
        fetches: &[Port],
        targets: &[NodeId],
    ) -> Result<Subgraph> {
        ensure!(!fetches.is_empty() || !targets.is_empty(), "a run needs a fetch or a target");
        let ports = feeds.iter().map(|(port, _)| port).chain(fetches);
        let graph = Self::lock_checked(graph, ports, targets)?;
        let subgraph = extract(&self.runtime.registry, &graph, feeds, fetches, targets)?;
        drop(graph);
        self.apply_passes(subgraph)
    }

    pub(crate) fn apply_passes(&self, subgraph: Subgraph) -> Result<Subgraph> {
        self.runtime.passes.iter().try_fold(subgraph, |subgraph, pass| pass.run(subgraph))
    }

    pub(crate) fn specialize(&self, subgraph: Subgraph) -> Result<Subgraph> {
        self.runtime.specializers.iter().try_fold(subgraph, |subgraph, pass| pass.run(subgraph))
    }

    /// Locks a graph, which must have the given tensors and nodes.
    pub(crate) fn lock_checked<'a, 'b>(
        graph: &'a RwLock<Graph>,
        mut ports: impl Iterator<Item = &'b Port> + Clone,
        targets: &'b [NodeId],
    ) -> Result<RwLockReadGuard<'a, Graph>> {
        let graph = graph.read().unwrap_or_else(PoisonError::into_inner);
        let mut nodes = ports.clone().map(|port| &port.node).chain(targets);
        ensure!(nodes.all(|id| id.0 < graph.nodes().len()), "a node is not in the session's graph");
        ports.try_for_each(|port| graph[port.node].port(port.index).map(drop))?;
        Ok(graph)
    }

    pub(crate) fn monitor(&self, options: &RunOptions) -> Monitor<'_> {
        Monitor::new(&self.runtime, &self.is_closed, options)
    }

    pub(crate) fn function_plans(&self) -> &FunctionPlans {
        &self.function_plans
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    pub(crate) fn forget_plans(&self) {
        self.requests.write().unwrap_or_else(PoisonError::into_inner).clear();
        self.idle_arenas.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    pub(crate) fn kernel(&self, node: &Node, placement: &Placement) -> Result<Arc<dyn Kernel>> {
        let (op, device) = (&*node.op, &*self.runtime.devices[placement.device]);
        let setup =
            KernelSetup { node_name: &node.name, op, device, environment: &self.environment };
        let build = || (placement.kernel.build)(&setup).map(Arc::from);
        if !op.schema().stateful && !placement.kernel.is_foreign {
            return build();
        }
        let mut all = self.stateful_kernels.lock().unwrap_or_else(PoisonError::into_inner);
        let named = all.entry(node.name.clone()).or_default();
        if let Some(known) = named
            .iter()
            .find(|known| Arc::ptr_eq(&known.op, &node.op) && known.device == placement.device)
        {
            return Ok(known.kernel.clone());
        }
        let kernel: Arc<dyn Kernel> = build()?;
        named.push(StatefulKernel {
            op: node.op.clone(),
            device: placement.device,
            kernel: kernel.clone(),
        });
        Ok(kernel)
    }
}
