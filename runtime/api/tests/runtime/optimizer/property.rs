//! Random graphs give the same results with the passes as with none.
//!
//! `RUNNEL_GRAPH_SEEDS=0..10000` tries other graphs than the usual few.

use std::collections::{BTreeSet, HashSet};
use std::env;
use std::ops::Range;

use runnel::Graph;
use runnel::internal::core::Tensor;
use runnel_proto::{GraphDef, RewriterConfig};

use super::generate::Generator;
use super::{OFF, configured, run};
use crate::import;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(range) = env::var("RUNNEL_GRAPH_SEEDS") else { return usual };
    let (start, end) = range.split_once("..").expect("a range such as 0..1000");
    start.parse().unwrap()..end.parse().unwrap()
}

struct Case {
    seed: u64,
    generator: Generator,
    graph: Graph,
    fetches: Vec<String>,
    expected: Vec<Tensor>,
}

impl Case {
    fn new(seed: u64, mut generator: Generator, fetches: Vec<String>) -> Self {
        generator.text.push_str("last = ReadVariableOp(v) dtype=float\n");
        let graph = import(&generator.text).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let mut case = Self { seed, generator, graph, fetches, expected: vec![] };
        let nothing = RewriterConfig { disable_meta_optimizer: true, ..Default::default() };
        case.expected = case.run(nothing, -1).0;
        case
    }

    fn tangle(seed: u64) -> Self {
        let mut generator = Generator::new(seed, true);
        generator.tangle();
        let values = generator.values.clone();
        let fetches = [generator.pick(&values).name, values[values.len() - 1].name.clone()];
        Self::new(seed, generator, fetches.into())
    }

    /// The fetches of two runs in a row, then the variable, and the graph of the first run.
    fn run(&self, rewrite: RewriterConfig, jit_level: i32) -> (Vec<Tensor>, GraphDef) {
        let session = configured(&self.graph, rewrite, jit_level);
        let run = |feeds: &[_], fetches: &[_], targets: &[_]| {
            run(&session, feeds, fetches, targets)
                .unwrap_or_else(|error| self.fail(&error.to_string()))
        };
        let feeds = self.generator.feeds.iter().map(|(name, value)| (&**name, value.clone()));
        let (feeds, fetches) =
            (Vec::from_iter(feeds), Vec::from_iter(self.fetches.iter().map(|it| &**it)));
        let targets = Vec::from_iter(self.generator.effects.last().map(|it| &**it));
        run(&[], &[], &["init"]);
        let (mut results, graph) = run(&feeds, &fetches, &targets);
        results.extend(run(&feeds, &fetches, &targets).0);
        results.extend(run(&[], &["last"], &[]).0);
        (results, graph)
    }

    /// `tolerance` is relative to the largest element. With 0, the signs of zeros must agree too.
    fn check(&self, rewrite: RewriterConfig, jit_level: i32, tolerance: f32) -> GraphDef {
        let (results, graph) = self.run(rewrite.clone(), jit_level);
        for (actual, expected) in results.iter().zip(&self.expected) {
            let [got, wanted] = [actual, expected].map(|it| it.as_slice::<f32>().unwrap());
            let finite = wanted.iter().filter(|it| it.is_finite());
            let limit = tolerance * finite.fold(1.0_f32, |most, it| most.max(it.abs()));
            let agree = |(a, b): (&f32, &f32)| {
                a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()) || (a - b).abs() < limit
            };
            if actual.shape() != expected.shape() || !got.iter().zip(wanted).all(agree) {
                self.fail(&format!("with {rewrite:?}\ngot {got:?}\nnot {wanted:?}"));
            }
        }
        self.check_order(&graph);
        graph
    }

    /// Steps run in the order of the nodes, so results alone would not show a lost edge.
    fn check_order(&self, graph: &GraphDef) {
        let find = |name: &String| graph.node.iter().find(|node| node.name == *name);
        let writes = self.generator.effects.iter().filter_map(find);
        let writes = Vec::from_iter(writes.filter(|node| node.op == "AssignSubVariableOp"));
        for pair in writes.windows(2) {
            let mut later = HashSet::from([&*pair[0].name]);
            for node in &graph.node {
                let mut sources =
                    node.input.iter().filter_map(|it| it.trim_start_matches('^').split(':').next());
                if sources.any(|source| later.contains(source)) {
                    later.insert(&node.name);
                }
            }
            if !later.contains(&*pair[1].name) {
                self.fail(&format!("{} no longer waits for {}", pair[1].name, pair[0].name));
            }
        }
    }

    fn fail(&self, what: &str) -> ! {
        panic!("seed {}, fetching {:?}: {what}\n{}", self.seed, self.fetches, self.generator.text)
    }
}

#[test]
fn simplifications_change_no_bit() {
    for seed in seeds(0..150) {
        let mut case = Case::tangle(seed);
        case.check(RewriterConfig { remapping: OFF, ..Default::default() }, -1, 0.0);
        let mut toggle = || case.generator.pick(&[0, OFF]);
        let some = RewriterConfig {
            disable_model_pruning: toggle() == OFF,
            function_optimization: toggle(),
            constant_folding: toggle(),
            arithmetic_optimization: toggle(),
            loop_optimization: toggle(),
            dependency_optimization: toggle(),
            common_subgraph_elimination: toggle(),
            remapping: OFF,
            ..Default::default()
        };
        case.check(some, -1, 0.0);
    }
}

#[test]
fn fusions_change_only_rounding() {
    let mut ops = BTreeSet::new();
    for seed in seeds(0..110) {
        let mut generator = Generator::new(seed, false);
        generator.stack();
        let fetches = generator.values.iter().map(|value| value.name.clone()).collect();
        for case in [Case::new(seed, generator, fetches), Case::tangle(seed)] {
            let graph = case.check(RewriterConfig::default(), 0, 1e-4);
            ops.extend(graph.node.into_iter().map(|node| node.op));
        }
    }
    for fused in FUSED_OPS {
        assert!(ops.contains(*fused), "no graph came to have {fused}");
    }
}

const FUSED_OPS: &[&str] = &[
    "_RunnelConv2D",
    "_RunnelDepthwiseConv2D",
    "_RunnelAttention",
    "_RunnelDense",
    "_RunnelElementwise",
    "_RunnelNormalize",
];
