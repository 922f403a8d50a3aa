//! What a context notes about its ops while run metadata or graph collection is on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use runnel_core::{Graph, Result};
use runnel_proto::{DeviceStepStats, GraphDef, NodeExecStats, RunMetadata, StepStats};

use super::{Context, Place, lock};
use crate::export::graph_def;
use crate::monitor::{MAX_RECORDS, node_stats};

#[derive(Default)]
pub(super) struct Collector(Mutex<Collected>);

#[derive(Default)]
struct Collected {
    /// By the device's name.
    steps: BTreeMap<String, Vec<NodeExecStats>>,
    /// Each function once, before and after the optimizer.
    graphs: Vec<Arc<[Graph; 2]>>,
}

impl Collected {
    fn add_steps(&mut self, device: String, records: Vec<NodeExecStats>) {
        let known = self.steps.entry(device).or_default();
        known.extend(records.into_iter().take(MAX_RECORDS - known.len()));
    }
}

impl Collector {
    /// Notes that a kernel ran from `start` until now.
    #[cold]
    pub(super) fn add_op(&self, op: &str, device: Place, start: SystemTime) {
        let since_epoch = start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO);
        let record = node_stats(op, op, "", since_epoch, start.elapsed().unwrap_or_default());
        lock(&self.0).add_steps(device.to_string(), vec![record]);
    }

    pub(super) fn add_call(&self, mut metadata: RunMetadata, graphs: Option<&Arc<[Graph; 2]>>) {
        for device in metadata.step_stats.take().into_iter().flat_map(|it| it.dev_stats) {
            lock(&self.0).add_steps(device.device, device.node_stats);
        }
        if let Some(graphs) = graphs {
            let known = &mut lock(&self.0).graphs;
            if !known.iter().any(|other| Arc::ptr_eq(other, graphs)) {
                known.push(graphs.clone());
            }
        }
    }
}

impl Context {
    /// Waits for this thread's executor, and takes the step statistics, and the graph of each
    /// function before and after the optimizer.
    pub fn take_metadata(&self) -> Result<(RunMetadata, Vec<[GraphDef; 2]>)> {
        self.executor().wait()?;
        let Collected { steps, graphs } = std::mem::take(&mut *lock(&self.0.collector.0));
        let mut metadata = RunMetadata::default();
        for (device, node_stats) in steps {
            let stats: &mut StepStats = metadata.step_stats.get_or_insert_default();
            stats.dev_stats.push(DeviceStepStats { device, node_stats, ..Default::default() });
        }
        let export = |pair: &Arc<[Graph; 2]>| Ok([graph_def(&pair[0])?, graph_def(&pair[1])?]);
        Ok((metadata, graphs.iter().map(export).collect::<Result<_>>()?))
    }

    /// The ops in the optimized graphs that have been collected.
    pub fn collected_ops(&self) -> BTreeSet<String> {
        self.drain();
        let collected = lock(&self.0.collector.0);
        let nodes = collected.graphs.iter().flat_map(|pair| pair[1].nodes());
        nodes.map(|node| node.op.name().to_owned()).collect()
    }
}
