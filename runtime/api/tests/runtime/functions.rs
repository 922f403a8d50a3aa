use runnel::Code::{self, InvalidArgument, NotFound, ResourceExhausted};

use crate::{assert_fails, fetch, floats, session};

const VARIABLE: &str = "
    v = VarHandleOp() dtype=float shape=<1>
    zero = Const() dtype=float value=float<1>:0
    init = AssignVariableOp(v, zero) dtype=float
    fn bump(handle: resource, x: float) -> (y: float)
      one = Const() dtype=float value=float<1>:1
      add = AssignAddVariableOp(handle, one:output:0) dtype=float
      return y=x
    fn read(handle: resource, ignored: float) -> (y: float)
      value = ReadVariableOp(handle) dtype=float
      return y=value:value:0";

#[track_caller]
fn check_refused(functions: &str, code: Code, fragment: &str) {
    let call =
        "x = Placeholder() dtype=float\ny = PartitionedCall(x) Tin=[float] Tout=[float] f=@f";
    let session = session(&format!("{call}\n{functions}"));
    assert_fails(fetch(&session, &[("x", &floats(&[1.0]))], "y"), code, fragment);
}

#[test]
fn broken_functions_fail_the_run_that_calls_them() {
    let f = |body: &str| format!("fn f(a: float) -> (b: float)\n{body}");
    check_refused("", NotFound, "no function is named 'f'");
    check_refused(
        "fn f(a: int32) -> (b: int32)\nreturn b=a",
        InvalidArgument,
        "(int32) -> (int32)",
    );
    check_refused(&f("return"), InvalidArgument, "'b' is never returned");
    check_refused(&f("return b=c"), InvalidArgument, "unknown tensor 'c'");
    check_refused(&f("return b=a:1"), InvalidArgument, "unknown tensor 'a:1'");
    check_refused(&f("return b=a ^c"), InvalidArgument, "unknown control output 'c'");
    check_refused(&f("n = Frobnicate(a)\nreturn b=a"), NotFound, "Frobnicate");
    check_refused(&f("n = Rank(a) T=float\nreturn b=n:output:0"), InvalidArgument, "must be float");
    check_refused(&f("n = Rank(a) T=float\nreturn b=n:z:0"), InvalidArgument, "'n:z:0'");
    check_refused(&f("n = f(a)\nreturn b=n:b:0"), InvalidArgument, "recursive");
}

#[test]
fn calls_that_multiply_without_end_are_refused() {
    let mut text = String::from("fn f0(a: float) -> (b: float)\nreturn b=a\n");
    for level in 1..=4 {
        let name = if level == 4 { "f".into() } else { format!("f{level}") };
        text += &format!("fn {name}(a: float) -> (b: float)\nn0 = f{}(a)\n", level - 1);
        text.extend((1..30).map(|n| format!("n{n} = f{}(n{}:b:0)\n", level - 1, n - 1)));
        text += "return b=n29:b:0\n";
    }
    check_refused(&text, ResourceExhausted, "expands to over");
}

#[test]
fn outputs_without_end_are_refused() {
    let calls: String = (0..20).map(|n| format!("n{n} = wide() N=130000\n")).collect();
    let text = format!(
        "fn wide() -> (ys: N * float) N:int\nreturn\nfn f(a: float) -> (b: float)\n{calls}return b=a"
    );
    check_refused(&text, ResourceExhausted, "outputs");
}

#[test]
fn attributes_and_lists_are_instantiated_for_each_call() {
    let session = session(
        "a = Const() dtype=float value=float<2>:1
        b = Const() dtype=float value=float<3>:1
        c = Const() dtype=int32 value=int32<4>:1
        two = sizes(a, b) T=float N=2
        one = sizes(c) T=int32 N=1
        fn sizes(xs: N * T) -> (all: N * int32, first: T) T:type N:int
          shapes = ShapeN(xs) T=$T N=$N
          return all=shapes:output first=xs:0",
    );
    let results = session.run(&[], &["two:0", "two:1", "one:0", "one:1"]).unwrap();
    let results: Vec<&[i32]> = results.iter().map(|result| result.as_slice().unwrap()).collect();
    assert_eq!(results, [&[2][..], &[3], &[4], &[1, 1, 1, 1]]);
}

#[test]
fn effects_happen_once_for_each_call_and_in_order() {
    let session = session(&format!(
        "{VARIABLE}
        seen = read(v, second)
        second = bump(v, first)
        first = bump(v, zero, ^init)
        alone = StatefulPartitionedCall(v, zero) Tin=[resource,float] Tout=[float] f=@bump"
    ));
    assert_eq!(fetch(&session, &[], "seen").unwrap(), [2.0]);
    session.run_with_targets(&[], &[], &["alone"]).unwrap();
    assert_eq!(fetch(&session, &[("second", &floats(&[0.0]))], "seen").unwrap(), [3.0]);
}

#[test]
fn a_control_output_runs_and_an_unused_result_does_not() {
    let function = |control: &str| {
        format!(
            "x = Placeholder() dtype=float
            y = f(x)
            fn f(a: float) -> (same: float, checked: float)
              check = EnsureShape(a) T=float shape=<9>
              return same=a checked=check:output:0 {control}"
        )
    };
    let run = |control| fetch(&session(&function(control)), &[("x", &floats(&[1.0]))], "y:0");
    assert_eq!(run("").unwrap(), [1.0]);
    assert_fails(run("^check"), InvalidArgument, "node 'y/check' (EnsureShape)");
}
