//! What is left of small graphs, with each pass on and off.

use std::fmt::Write;

use runnel::internal::core::Tensor;
use runnel::{Code, Result};
use runnel_proto::{GraphDef, RewriterConfig};

use super::{OFF, configured, run};
use crate::{assert_fails, import};

const PRELUDE: &str = "
    x = Placeholder() dtype=float shape=<2,3>
    zero = Const() dtype=float value=float<>:0
    one = Const() dtype=float value=float<>:1
    yes = Const() dtype=bool value=bool<>:true
    swap = Const() dtype=int32 value=int32<2>:1,0
    v = VarHandleOp() dtype=float shape=<2,3> shared_name='v'
    any = PlaceholderWithDefault(one) dtype=float shape=?
    init = AssignVariableOp(v, any) dtype=float
    fn negate(a: float) -> (b: float)
      out = Neg(a) T=float
      return b=out:y:0
    fn square(a: float) -> (b: float)
      out = Square(a) T=float
      return b=out:y:0
";

/// Computes `y` from a 2x3 `x` of ones, without fusions.
fn optimize(rewrite: RewriterConfig, text: &str) -> Result<(Vec<Tensor>, GraphDef)> {
    let graph = import(&format!("{PRELUDE}{}", text.replace(';', "\n"))).unwrap();
    let session = configured(&graph, RewriterConfig { remapping: OFF, ..rewrite }, -1);
    run(&session, &[], &[], &["init"])?;
    run(&session, &[("x", Tensor::from_slice(&[2, 3], &[1.0_f32; 6])?)], &["y"], &[])
}

/// `expected` lists the ops after the feed, each with a `^` for each control edge into it.
#[track_caller]
fn check_with(rewrite: RewriterConfig, text: &str, expected: &str) {
    let (_, graph) = optimize(rewrite, text).unwrap();
    let ops = graph.node[1..].iter().map(|node| {
        let controls = node.input.iter().filter(|input| input.starts_with('^')).count();
        format!("{}{}", node.op, "^".repeat(controls))
    });
    assert_eq!(Vec::from_iter(ops).join(" "), expected, "{text}");
}

#[track_caller]
fn check(text: &str, expected: &str) {
    check_with(RewriterConfig::default(), text, expected);
}

#[test]
fn each_pass_has_its_switch() {
    let check = |text, on, off, name: &str, turn_off: fn(&mut RewriterConfig)| {
        check(text, on);
        let mut rewrite = RewriterConfig::default();
        turn_off(&mut rewrite);
        check_with(rewrite.clone(), text, off);
        let listed = ["pruning", "function", "constfold", "arithmetic", "loop", "dependency"];
        let listed = listed.into_iter().chain(["common_subgraph_elimination"]);
        let optimizers = listed.filter(|&other| other != name).map(String::from).collect();
        check_with(RewriterConfig { optimizers, ..Default::default() }, text, off);
    };
    let text = "a = StopGradient(x) T=float; y = Exp(a) T=float";
    check(text, "Exp", "StopGradient Exp", "pruning", |it| it.disable_model_pruning = true);
    let text = "a = negate(x); y = Exp(a) T=float";
    check(text, "Neg Exp", "negate Exp", "function", |it| it.function_optimization = OFF);
    let text = "y = Exp(one) T=float";
    check(text, "Const", "Const Exp", "constfold", |it| it.constant_folding = OFF);
    let text = "a = Mul(x, one) T=float; y = Exp(a) T=float";
    check(text, "Exp", "Const Mul Exp", "arithmetic", |it| it.arithmetic_optimization = OFF);
    let text = "a = StatelessIf(yes, x) Tcond=bool Tin=[float] Tout=[float] then_branch=@negate else_branch=@square
        y = Exp(a) T=float";
    check(text, "Neg Exp", "Const StatelessIf Exp", "loop", |it| it.loop_optimization = OFF);
    let text = "a = Identity(x) T=float; y = Exp(a) T=float";
    check(text, "Exp", "Identity Exp", "dependency", |it| it.dependency_optimization = OFF);
    let text = "a = Exp(x) T=float; b = Exp(x) T=float; y = Sub(a, b) T=float";
    let name = "common_subgraph_elimination";
    check(text, "Exp Sub", "Exp Exp Sub", name, |it| it.common_subgraph_elimination = OFF);
}

#[test]
fn what_follows_from_shapes_and_frozen_variables_is_folded() {
    check("a = Exp(x) T=float; y = Shape(a) T=float", "Const");
    check(
        "a = ReadVariableOp(v) dtype=float; b = Exp(a) T=float; y = Sub(b, x) T=float",
        "Const Sub",
    );
    check("a = Unpack(swap) T=int32 num=2; y = Range(a:1, a, a) Tidx=int32", "Const");
}

#[test]
fn folding_leaves_what_is_random_or_large() {
    check("y = RandomUniform(swap) T=int32 dtype=float", "Const RandomUniform");
    check(
        "n = Const() dtype=int32 value=int32<1>:300000; y = Fill(n, one) T=float",
        "Const Const Fill",
    );
}

#[test]
fn declared_shapes_are_not_trusted() {
    let number =
        |text: &str| optimize(RewriterConfig::default(), text).unwrap().0[0].to_int().unwrap();
    let assigned = "a = ReadVariableOp(v, ^init) dtype=float";
    assert_eq!(number(&format!("{assigned}; y = Rank(a) T=float")), 0);
    assert_eq!(number("a = ReadVariableOp(v) dtype=float; y = Size(a) T=float"), 1);
    assert_eq!(number("a = PlaceholderWithDefault(x) dtype=float shape=?; y = Size(a) T=float"), 6);
}

#[test]
fn only_exact_arithmetic_is_removed() {
    let check = |text, expected| check(&format!("{text}; y = Exp(a) T=float"), expected);
    check("a = Sub(x, zero) T=float", "Exp");
    check("a = AddV2(x, zero) T=float", "Const AddV2 Exp");
    check("a = Mul(x, zero) T=float", "Const Mul Exp");
    check("c = Const() dtype=float value=float<3>:1; a = Mul(c, x) T=float", "Exp");
    check("c = Const() dtype=float value=float<1,1,1>:1; a = Mul(c, x) T=float", "Const Mul Exp");
    check("s = Shape(x) T=float; a = Reshape(x, s) T=float", "Exp");
    check("a = Cast(x) SrcT=float DstT=float", "Exp");
    check("t = Transpose(x, swap) T=float; a = Transpose(t, swap) T=float", "Exp");
    check("a = EnsureShape(x) T=float shape=<?,3>", "Exp");
    check("ok = Assert(yes, x) T=[float]; a = Identity(x, ^ok) T=float", "Exp");
}

#[test]
fn control_edges_stay_only_between_effects() {
    let read = "r = ReadVariableOp(v) dtype=float; done = NoOp(^r)";
    check(&format!("{read}; a = Neg(x, ^done) T=float; y = Exp(a) T=float"), "Neg Exp");
    let write = "set = AssignVariableOp(v, x) dtype=float; a = Neg(x, ^set) T=float";
    check(&format!("{write}; y = Exp(a) T=float"), "VarHandleOp AssignVariableOp Neg Exp^");
    check(
        &format!("{write}; y = ReadVariableOp(v, ^a) dtype=float"),
        "VarHandleOp AssignVariableOp ReadVariableOp^",
    );
}

#[test]
fn checks_and_errors_outlive_the_values_that_they_guard() {
    let check = |text, code, fragment| {
        assert_fails(optimize(RewriterConfig::default(), text), code, fragment);
    };
    let invalid = Code::InvalidArgument;
    let text = "no = LogicalNot(yes); bad = Assert(no, x) T=[float]
        a = Neg(x, ^bad) T=float; y = Shape(a) T=float";
    check(text, invalid, "node 'bad'");
    let text = "a = Identity(x) T=float; n = Size(a) T=float; z = Sub(n, n) T=int32
        y = FloorDiv(n, z) T=int32";
    check(text, invalid, "node 'y'");
    let text = "p = Placeholder() dtype=float shape=<2>; y = Shape(p) T=float";
    check(text, invalid, "node 'p'");
    let text = "r = ReadVariableOp(v, ^init) dtype=float
        a = EnsureShape(r) T=float shape=<2,3>; y = Shape(a) T=float";
    check(text, invalid, "node 'a'");
    let text = "a = Exp(one) T=float device=/device:NONE:0; y = Exp(a) T=float";
    check(text, invalid, "cannot assign a device");
}

/// A pass that is quadratic in any of these, or recursive, would not get to the end.
#[test]
fn long_chains_and_wide_fans_are_simplified() {
    let mut text = String::from("n0 = Identity(x) T=float\n");
    for n in 1..=20_000 {
        let before = n - 1;
        let node = match n % 4 {
            0 => format!("Identity(n{before}, ^n0)"),
            1 => format!("Mul(n{before}, one)"),
            _ => format!("Neg(n{before})"),
        };
        writeln!(text, "n{n} = {node} T=float").unwrap();
    }
    check(&format!("{text}y = Exp(n20000) T=float"), "Exp");
}
