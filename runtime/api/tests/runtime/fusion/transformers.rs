use super::{check, check_fails_alike, check_not, model};

#[test]
fn a_product_takes_in_its_bias_residual_and_activation() {
    for activation in ["Relu", "Relu6", "Tanh", "Sigmoid", "Elu"] {
        check(
            &format!("y = {activation}(BiasAdd(MatMul(input<3,5>, weights<5,19>), weights<19>))"),
            "Dense",
        );
    }
    check("x = MatMul(input<3,5>, weights<5,9>); y = x * Sigmoid(x)", "Dense");
    check(
        "y = input<3,7> + MatMul{transpose_b=true}(input<3,5>, weights<7,5>) + weights<1,7>",
        "Dense",
    );
    check(
        "y = Reshape(BatchMatMulV2(input<2,3,5>, weights<5,8>), [2,3,2,4]) + weights<2,4>",
        "Dense",
    );
    check(
        "y = Reshape(MatMul(Reshape(input<2,3,5>, [6,5]), weights<5,8>), [2,3,8]) + input<2,3,8>",
        "Dense",
    );
    check(
        "y = Einsum{equation=abc,cde->abde}(input<2,3,5>, weights<5,2,4>) + weights<2,4>",
        "Dense",
    );
    check(
        "y = Einsum{equation=...cd,ecd->...e}(input<2,3,5,2>, weights<7,5,2>) + weights<7>",
        "Dense",
    );
    check("y = MatMul(input<0,5>, weights<5,8>) + weights<8>", "Dense");
}

#[test]
fn a_product_leaves_what_is_not_its_own() {
    check("y = MatMul(input<4,5>, weights<5,4>) + weights<4,1>", "Dense AddV2");
    check("y = MatMul(input<1,5>, weights<5,4>) + input<3,4>", "Dense AddV2");
    check("y = Reshape(MatMul(input<3,5>, weights<5,4>), [4,3]) + weights<3>", "Dense AddV2");
    check("y = Relu(MatMul(input<3,5>, weights<5,4>)) + weights<4>", "Dense AddV2");
    check("y1 = MatMul(input<3,5>, weights<5,4>); y2 = Relu(y1)", "Dense Relu");
    check_not("y = Einsum{equation=abc,cd->bad}(input<3,3,5>, weights<5,4>)", "Dense");
    check_not("y = MatMul{transpose_a=true}(input<5,5>, weights<5,4>)", "Dense");
    check_fails_alike(&model("y = Relu(MatMul(input<3,6>, weights<5,4>))"));
    check_fails_alike(&model("y = Relu(MatMul(input<2,3,5>, weights<5,4>))"));
    check_fails_alike(&model("y = BiasAdd(MatMul(input<3,5>, weights<5,4>), input<3,4>)"));
}

#[test]
fn gelu_in_each_spelling() {
    let gelu = |formula| format!("x = MatMul(input<3,5>, weights<5,21>); y = {formula}");
    for formula in [
        "0.5 * x * (1 + Erf(x / 1.4142135))",
        "x * (0.5 * Erf(x * 0.70710678) + 0.5)",
        "0.5 * x * Erfc(Neg(x) * 0.70710678)",
        "0.5 * x * (1 + Tanh(0.7978846 * (x + 0.044715 * Pow(x, 3))))",
        "x * 0.5 * (1 + Tanh(x * 0.7978846 * (1 + 0.044715 * x * x)))",
    ] {
        check(&gelu(formula), "Dense");
    }
    check(&gelu("0.5 * x * (1 + Erf(x / 1.42))"), "Dense Elementwise");
    check(&gelu("0.5 * x * (2 + Erf(x / 1.4142135))"), "Dense Elementwise");
}

const MOMENTS: &str = "x = input<2,3,11> + 2; g = weights<11>; b = weights<1,11>
    m = Mean{keep_dims=true}(x, [-1]); d = x - StopGradient(m)";

#[test]
fn normalization_in_each_spelling() {
    let mean = |of: &str| format!("Mean{{keep_dims=true}}({of}, [2])");
    let variances = [
        mean("SquaredDifference(x, m)"),
        mean("Square(d)"),
        format!("{} - Square(m)", mean("x * x")),
        format!("Maximum({} - Square({}), 0)", mean("Square(d)"), mean("d")),
    ];
    for variance in variances {
        for result in [
            "(x - m) * Rsqrt(v)",
            "(x - m) / Sqrt(v) * g + b",
            "(x - m) * (Rsqrt(v) * g) + b",
            "x * (r * g) + (b - m * (r * g))",
            "x * r + (Neg(m) * r + b)",
        ] {
            check(
                &format!("{MOMENTS}; v = {variance} + 0.1; r = Rsqrt(v); y = {result}"),
                "AddV2 Normalize",
            );
        }
    }
    check(&format!("{MOMENTS}; y = x * Rsqrt({} + 0.1) * g", mean("Square(x)")), "AddV2 Normalize");
    let channels = "FusedBatchNormV3{data_format=NCHW epsilon=0.1}(Reshape(x, [1,6,11,1]), Fill([6], 1), Fill([6], 0), weights<0>, weights<0>)";
    check(&format!("{MOMENTS}; y = Reshape({channels}, [2,3,11]) * g + b"), "AddV2 Normalize");
}

#[test]
fn only_a_normalization_of_rows_is_taken_for_one() {
    let deviation = |axis| format!("Sqrt(Mean{{keep_dims=true}}(Square(d), [{axis}]) + 0.1)");
    check_not(&format!("{MOMENTS}; y = d / {}", deviation(1)), "Normalize");
    check_not(&format!("{MOMENTS}; y = x / {}", deviation(2)), "Normalize");
    check(&format!("{MOMENTS}; y = d / {} * weights<3,1>", deviation(2)), "AddV2 Normalize Mul");
}

const HEADS: &str = "q = input<2,5,3,4>; k = input<2,7,3,4>; v = input<2,7,3,6>
    scores = Einsum{equation=btnh,bsnh->bnts}(q, k)";

#[test]
fn attention_in_each_spelling() {
    let mixed =
        |logits| format!("{HEADS}; y = Einsum{{equation=bnts,bsnh->btnh}}(Softmax({logits}), v)");
    check(&mixed("scores * 0.5"), "Attention");
    check(&mixed("Einsum{equation=aecd,abcd->acbe}(k, q * 0.5) + input<2,1,1,7>"), "Attention");
    check(&mixed("SelectV2(Less(input<5,7>, 0), input<7> + scores / 2, -1e9)"), "Less Attention");
    check(
        &mixed("SelectV2(LogicalAnd(Fill([2,3,5,7], Less(0, 1)), Less(input<7>, 0)), scores, 1)"),
        "Less Attention",
    );
    check(
        &format!(
            "{HEADS}; p = Softmax(BatchMatMulV2(Transpose(q, [0,2,1,3]), Transpose(k, [0,2,3,1])))
        y = Transpose(BatchMatMulV2(p, Transpose(v, [0,2,1,3])), [0,2,1,3])"
        ),
        "Attention",
    );
    check(
        &format!(
            "{HEADS}; keep = Less(input<5,1>, 0)
        flipped = BatchMatMulV2(Transpose(k, [0,2,1,3]), Transpose(q * 0.5, [0,2,3,1]))
        p = SelectV2(keep, Softmax(SelectV2(keep, Transpose(flipped, [0,1,3,2]), -1e9)), 0)
        y = BatchMatMulV2(p, Transpose(v, [0,2,1,3]))"
        ),
        "Less Attention",
    );
    let plain = |[q, k, v]: [&str; 3]| {
        format!(
            "y = BatchMatMulV2(Softmax(BatchMatMulV2{{adj_y=true}}(input<{q}>, input<{k}>) + input<2,1,7>), input<{v}>)"
        )
    };
    check(&plain(["2,5,4", "2,7,4", "2,7,3"]), "Attention");
    check(&plain(["3,2,5,4", "3,1,7,4", "1,1,7,3"]), "Attention");
    check_not(&plain(["1,5,4", "1,7,4", "1,7,3"]), "Attention");
    check_not(&plain(["1,5,4", "2,7,4", "2,7,3"]), "Attention");
    check_not(
        &format!("{HEADS}; y1 = Softmax(scores); y2 = Einsum{{equation=bnts,bsnh->btnh}}(y1, v)"),
        "Attention",
    );
}

#[test]
fn only_the_position_that_is_kept_is_computed() {
    let block = "x = input<2,5,6>; w = weights<6,2,3>
        q = Einsum{equation=abc,cde->abde}(x, w); k = Einsum{equation=abc,cde->abde}(x, weights<6,2,3>)
        p = Softmax(Einsum{equation=btnh,bsnh->bnts}(q, k) + input<5,5>)
        a = x + Einsum{equation=abde,cde->abc}(Einsum{equation=bnts,bsnh->btnh}(p, k), w)
        n = a * Rsqrt(Mean{keep_dims=true}(Square(a), [2]) + 0.1)
        z = n + Exp(BatchMatMulV2(n, weights<6,6>))";
    let last = "StridedSlice{begin_mask=1 end_mask=1 shrink_axis_mask=2}(z, [0,-1], [0,0], [1,1])";
    let fused = "Dense Dense Attention Dense Normalize Dense Elementwise";
    // The slices that remain are of `x` and of the mask.
    check(&format!("{block}; y = {last}"), &format!("{fused} Slice Slice"));
    check(&format!("{block}; y = Slice(z, [0,1,0], [2,3,6])"), &format!("{fused} Slice Slice"));
    check(&format!("{block}; y1 = {last}; y2 = a"), &format!("{fused} Slice"));
    check(&format!("{block}; y1 = {last}; y2 = z"), &format!("{fused} StridedSlice"));
}
