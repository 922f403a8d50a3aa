use runnel::Code::InvalidArgument;
use runnel::internal::core::program::Program;

use super::{check, check_fails_alike, check_values, model, run};
use crate::assert_fails;

#[test]
fn every_elementwise_op_joins_a_chain() {
    let unary = "Neg Abs Square Sqrt Rsqrt Reciprocal Floor Exp Log Log1p Sin Cos Tanh Sigmoid Erf \
                 Erfc Elu Relu Relu6 Softsign LeakyRelu{alpha=0.3}";
    for op in unary.split(' ') {
        check(&format!("y = {op}(input<3,37> * 8)"), "Elementwise");
    }
    let pair = "a = Floor(input<3,37> * 2); b = Sqrt(Floor(input<3,37> * 3))";
    for op in "Add Sub Mul Div RealDiv Maximum Minimum Pow SquaredDifference".split(' ') {
        check(&format!("{pair}; y = {op}(a, b)"), "Elementwise");
    }
    for op in "Less LessEqual Greater GreaterEqual Equal NotEqual".split(' ') {
        check(&format!("{pair}; y = Cast{{DstT=float}}({op}(a, b))"), "Elementwise");
    }
    for op in ["LogicalAnd", "LogicalOr"] {
        check(
            &format!("{pair}; y = Select({op}(LogicalNot(Less(a, 0)), Less(b, 1)), a, b)"),
            "Elementwise",
        );
    }
    check("x = input<9>; y = Pow(x, 2) - Pow(x, 3)", "Elementwise");
}

#[test]
fn inputs_are_broadcast() {
    check("y = (input<5,1,7> + input<300,1>) * input<7> - input<1,1>", "Elementwise");
    check("y = BiasAdd(input<2,700>, input<700>) * input<2,1>", "Elementwise");
    check("y = SelectV2(Less(input<4,1>, 0), input<4,9>, input<>) + 1", "Less Elementwise");
    check("y = input<0,3> * input<3> + 1", "Elementwise");
    check("y = Exp(input<1,1>) + input<1>", "Elementwise");
}

#[test]
fn columns_are_read_in_place() {
    check("p = Split{num_split=2}(#-1, input<3,5,14>); y = p:0 * Sigmoid(p:1)", "Elementwise");
    check("p = SplitV{num_split=2}(input<3,9>, [2,7], #1); y = Exp(p:1)", "SplitV Exp");
    check("y = Slice(input<6,9>, [0,4], [-1,1]) * 2", "Elementwise");
    check(
        "y = Tanh(StridedSlice{ellipsis_mask=1 end_mask=2}(input<2,3,9>, [0,-4], [0,0], [1,1]))",
        "Elementwise",
    );
    check("y = Slice(input<6,9>, [1,0], [2,9]) * 2", "Slice Mul");
}

#[test]
fn work_is_not_repeated() {
    check("y = Rsqrt(Exp(input<7>)) * input<20,7> + 1", "Elementwise Elementwise");
    check("y1 = Exp(input<7>); y2 = y1 * y1 + 1", "Exp Elementwise");
    check("x = Exp(input<7>); y = x * 2 + Max(x, [0])", "Exp Max Elementwise");
}

#[test]
fn a_long_chain_is_cut() {
    let steps = "x = LeakyRelu(x * input<5>);".repeat(20);
    let ops = check_values(&model(&format!("x = input<5>; {steps} y = x")));
    assert!(ops.len() <= 5 && ops.iter().all(|op| op == "Elementwise"), "{ops:?}");
}

#[test]
fn shapes_that_do_not_fit_still_fail() {
    assert_fails(run(&model("y = Exp(input<3> + input<4>)"), true), InvalidArgument, "(AddV2)");
    check_fails_alike(&model("y = Exp(BiasAdd(input<2,3>, input<1>))"));
    check_fails_alike(&model("y = Exp(Select(Less(input<1,3>, 0), input<2,3>, input<2,3>))"));
}

#[test]
fn a_program_survives_as_text_and_a_faulty_one_is_refused() {
    let text = "Columns 1 2 3; Constant -1e-12; Gelu 0; Less 1 2; Select 3 0 1 -> 4 2";
    assert_eq!(Program::for_op(text, 2, 2).unwrap().to_string(), text);
    for (text, fragment) in [
        ("Input 0", "no '->'"),
        ("Input 0; Neg 1 -> 1", "bad instruction 'Neg 1'"),
        ("Input 0; Add 0 -> 1", "bad instruction 'Add 0'"),
        ("Input 0 -> 1", "bad program output '1'"),
        ("Input 1 -> 0", "more than the op's 1 inputs"),
        ("Input 0 -> 0 0", "has 2 outputs"),
    ] {
        assert_fails(Program::for_op(text, 1, 1), InvalidArgument, fragment);
    }
}
