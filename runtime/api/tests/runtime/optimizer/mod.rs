//! The built-in passes: what each does to a graph, and that none changes a result.

mod generate;
mod layers;
mod property;
mod simplify;

use runnel::internal::core::Tensor;
use runnel::internal::{self, RunOptions};
use runnel::{Graph, Result, Session, SessionOptions};
use runnel_proto::{ConfigProto, GraphDef, Message, RewriterConfig};

const OFF: i32 = 2;

fn configured(graph: &Graph, rewrite: RewriterConfig, jit_level: i32) -> Session {
    let mut config = ConfigProto::default();
    config.graph_options.get_or_insert_default().rewrite_options = rewrite.into();
    let mut options = SessionOptions::from_config(&config.encode_to_vec()).unwrap().threads(1);
    internal::set_jit_level(&mut options, jit_level);
    Session::new(graph, &options).unwrap()
}

/// The results of a run, and the graph that computed them.
fn run(
    session: &Session,
    feeds: &[(&str, Tensor)],
    fetches: &[&str],
    targets: &[&str],
) -> Result<(Vec<Tensor>, GraphDef)> {
    let graph = internal::read(session.graph());
    let port = |name: &str| graph.find_port(name).unwrap();
    let feeds = feeds.iter().map(|(name, value)| (port(name), value.clone())).collect();
    let fetches: Vec<_> = fetches.iter().map(|name| port(name)).collect();
    let targets: Vec<_> = targets.iter().map(|name| graph.find_node(name).unwrap()).collect();
    drop(graph);
    let options = RunOptions { output_partition_graphs: true, ..Default::default() };
    let (results, mut metadata) = internal::run_with(session, feeds, &fetches, &targets, &options)?;
    Ok((results, metadata.partition_graphs.remove(0)))
}
