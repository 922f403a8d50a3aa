use std::fmt::Write;

use runnel::Code::{self, InvalidArgument, NotFound, ResourceExhausted, Unimplemented};
use runnel::{Graph, Session, SessionOptions, internal};
use runnel_proto::Message;

use crate::{assert_fails, damaged, fetch, floats, import, session, text};

const X: &str = "x = Placeholder() dtype=float shape=<2>";

#[track_caller]
fn check_refused(nodes: &str, code: Code, fragment: &str) {
    assert_fails(import(&format!("{X}\n{nodes}")), code, fragment);
}

fn shape_of(graph: &Graph, name: &str) -> String {
    let graph = internal::read(graph);
    graph.facts(graph.find_port(name).unwrap()).shape.to_string()
}

#[test]
fn broken_graphs_are_refused() {
    check_refused("y = Frobnicate(x)", NotFound, "'Frobnicate'");
    check_refused("x = NoOp()", InvalidArgument, "two nodes are named 'x'");
    check_refused("a b = NoOp()", InvalidArgument, "not a valid name");
    check_refused("y = Identity(z) T=float", InvalidArgument, "unknown input 'z'");
    check_refused("y = Identity(x:y) T=float", InvalidArgument, "unknown input 'x:y'");
    check_refused("y = NoOp(^z)", InvalidArgument, "unknown input '^z'");
    check_refused("y = Identity(x:1) T=float", InvalidArgument, "no output 1");
    check_refused("y = Identity(y) T=float", InvalidArgument, "cycle");
    check_refused("y = Identity() T=float", InvalidArgument, "takes 1 inputs, but got 0");
    check_refused("y = Identity(^x, x) T=float", InvalidArgument, "after a control input");
    check_refused("y = Identity(x)", InvalidArgument, "attribute 'T' is missing");
    check_refused("y = Identity(x) T=3", InvalidArgument, "attribute 'T' must be");
    check_refused("y = Identity(x) T=$T", InvalidArgument, "no enclosing function");
    check_refused("y = Identity(x) T=int32", InvalidArgument, "must be int32, but 'x:0' is float");
    check_refused("y = Assign(x, x) T=float", InvalidArgument, "must be float_ref");
    check_refused("y = Shape(x) T=float out_type=bool", InvalidArgument, "one of int32, int64");
    check_refused("y = ShapeN() T=float N=0", InvalidArgument, "below 1");
    check_refused("y = ShapeN(x) T=float N=9999999999", InvalidArgument, "cannot be a list");
    check_refused("y = EnsureShape(x) T=float shape=<3>", InvalidArgument, "[2] and [3]");
    check_refused("y = Const() dtype=float value=float<?>:1", InvalidArgument, "shape [?]");
}

#[test]
fn a_graph_for_a_later_tensorflow_is_refused() {
    let mut def = text::graph_def(X);
    def.versions.get_or_insert_default().min_consumer = 9000;
    assert_fails(Graph::new().import(&def.encode_to_vec()), InvalidArgument, "9000");
}

#[test]
fn nodes_may_come_in_any_order_and_omit_defaults() {
    let graph = import(&format!("z = Shape(y) T=float\ny = Identity(x) T=float newer=1\n{X}"));
    assert_eq!(shape_of(&graph.unwrap(), "z"), "[1]");
}

#[test]
fn an_old_scalar_placeholder_has_an_unknown_shape() {
    let mut def = text::graph_def("x = Placeholder() dtype=float shape=<>");
    for (producer, shape) in [(21, "?"), (22, "[]")] {
        def.versions.get_or_insert_default().producer = producer;
        let graph = Graph::new();
        graph.import(&def.encode_to_vec()).unwrap();
        assert_eq!(shape_of(&graph, "x"), shape);
    }
}

#[test]
fn a_failed_import_adds_nothing() {
    let graph = import(X).unwrap();
    let broken = "a = NoOp()\nb = Frobnicate()\nfn f() -> ()\nreturn";
    assert_fails(graph.import(&text::encode(broken)), NotFound, "Frobnicate");
    assert_eq!(internal::read(&graph).nodes().len(), 1);
    graph.import(&text::encode("a = NoOp()\nfn f(other: float) -> ()\nreturn")).unwrap();
}

#[test]
fn a_prefix_lets_one_graph_be_imported_twice() {
    let source = format!("{X}\ny = f(x)\nfn f(a: float) -> (b: float)\nreturn b=a");
    let session = session(&source);
    assert_fails(session.graph().import(&text::encode(&source)), InvalidArgument, "two nodes");
    session.graph().import_with_prefix(&text::encode(&source), "again").unwrap();
    assert_eq!(fetch(&session, &[("again/x", &floats(&[4.0]))], "again/y").unwrap(), [4.0]);
}

#[test]
fn ops_that_only_tensorflow_has_stop_only_the_runs_that_need_them() {
    let session = session(&format!(
        "{X}
        a = Qr(x) T=float
        b = Cholesky(a:1) T=float
        after = Identity(b) T=float
        apart = Identity(x) T=float"
    ));
    let one = floats(&[1.0]);
    assert_eq!(fetch(&session, &[("x", &one)], "apart").unwrap(), [1.0]);
    assert_eq!(fetch(&session, &[("b", &one)], "after").unwrap(), [1.0]);
    assert_fails(fetch(&session, &[("x", &one)], "after"), Unimplemented, "Cholesky, Qr");
}

#[test]
fn a_tensorflow_1_loop_is_not_a_cycle() {
    let session = session(&format!(
        "{X}
        merge = Merge(next, x) T=float N=2
        next = NextIteration(merge) T=float"
    ));
    assert_fails(
        fetch(&session, &[("x", &floats(&[1.0]))], "next"),
        InvalidArgument,
        "not inside a loop",
    );
    check_refused(
        "m = Merge(n) T=float N=1\nn = NextIteration(m) T=float",
        InvalidArgument,
        "cycle",
    );
}

#[test]
fn a_huge_constant_costs_nothing_until_it_runs() {
    let session = session("c = Const() dtype=float value=float<1000000000,1000000000>:1");
    assert_fails(fetch(&session, &[], "c"), ResourceExhausted, "node 'c' (Const)");
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let mut chain = String::from("n0 = Const() dtype=float value=float<3>:7");
    for index in 1..=20_000 {
        write!(chain, "\nn{index} = StopGradient(n{}) T=float", index - 1).unwrap();
    }
    let run = move || assert_eq!(fetch(&session(&chain), &[], "n20000").unwrap(), [7.0; 3]);
    std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn damaged_bytes_give_an_error_or_a_result_but_no_panic() {
    let whole = text::encode(
        "x = Const() dtype=float value=float<2,3>:1,2
        y = StatefulPartitionedCall(x) Tin=[float] Tout=[float] f=@f
        fn f(a: float) -> (b: float)
          sizes = Const() dtype=int32 value=int32<2>:3,-1
          out = Reshape(a, sizes:output:0, ^sizes) T=float
          return b=out:output:0 ^out",
    );
    let run = |bytes: &[u8]| {
        let graph = Graph::new();
        graph.import(bytes)?;
        fetch(&Session::new(&graph, &SessionOptions::new().threads(1))?, &[], "y")
    };
    assert_eq!(run(&whole).unwrap(), [1.0, 2.0, 2.0, 2.0, 2.0, 2.0]);
    // Small changes keep most of the framing intact, and so reach further than a complement.
    let nudged = (0..whole.len() * 3).map(|case| {
        let mut bytes = whole.clone();
        bytes[case / 3] ^= 1 << (case % 3);
        bytes
    });
    for bytes in damaged(&whole).chain(nudged) {
        assert_ne!(run(&bytes).err().map(|error| error.code()), Some(Code::Internal));
    }
}
