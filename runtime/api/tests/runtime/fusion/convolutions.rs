use super::{check_fails_alike, model};

/// Spells out the ops whose attributes are always the same here.
fn expand(text: &str) -> String {
    [
        ("conv(", "Conv2D{strides=1,1,1,1 padding=SAME}("),
        ("strided(", "Conv2D{strides=1,2,2,1 padding=VALID}("),
        ("depthwise(", "DepthwiseConv2dNative{strides=1,1,1,1 padding=SAME}("),
        ("shrink(", "DepthwiseConv2dNative{strides=1,2,2,1 padding=VALID}("),
        ("pool(", "MaxPool{ksize=1,3,3,1 strides=1,2,2,1 padding=VALID}("),
        ("norm(", "FusedBatchNormV3{is_training=false}("),
        ("STATISTICS", "weights<5>, weights<5>, weights<5>, weights<5> + 2"),
        ("MARGINS", "Reshape([0,0,1,2,2,1,0,0], [4,2])"),
    ]
    .into_iter()
    .fold(text.to_owned(), |text, (short, long)| text.replace(short, long))
}

#[track_caller]
fn check(text: &str, expected: &str) {
    super::check(&expand(text), expected);
}

/// `x` is a convolution's result, of shape `[2,4,5,5]`.
#[track_caller]
fn check_ending(ending: &str, expected: &str) {
    check(&format!("x = conv(input<2,4,5,3>, weights<3,3,3,5>); {ending}"), expected);
}

#[test]
fn batch_norm_in_each_spelling() {
    for ending in [
        "norm(x, STATISTICS)",
        "FusedBatchNorm{is_training=false epsilon=0.5}(BiasAdd(x, weights<5>), STATISTICS)",
        "BiasAdd(x, weights<5>) * weights<1,1,1,5> + weights<1,1,1,5>",
        "weights<5> + weights<5> * ((x - weights<5>) / (weights<5> + 2))",
        "x * 0.5 - 1",
        "x * input<5> + input<1,5>",
    ] {
        check_ending(&format!("y = {ending}"), "Conv2D");
    }
    check("y = Relu(norm(input<2,3,3,5>, STATISTICS))", "Elementwise");
    check_ending("y = FusedBatchNormV3(x, STATISTICS)", "Conv2D FusedBatchNormV3");
    check_ending("y1 = norm(x, STATISTICS); y2 = y1:1", "Conv2D FusedBatchNormV3");
}

#[test]
fn activations_in_each_spelling() {
    for formula in [
        "Relu(x)",
        "Relu6(x * 9)",
        "LeakyRelu{alpha=0.1}(x)",
        "Sigmoid(x)",
        "Tanh(x)",
        "Elu(x)",
        "x * Sigmoid(x)",
        "Sigmoid(1 * x) * x",
        "Relu6(x + 3) / 6",
        "x * Relu6(x + 3) / 6",
        "x * (Relu6(3 + x) * 0.16666667)",
        "0.5 * x * (1 + Erf(x / 1.4142135))",
    ] {
        check_ending(&format!("x = x + weights<5>; y = {formula}"), "Conv2D");
    }
    check_ending("y = x * Sigmoid(1.702 * x)", "Conv2D Elementwise");
    check_ending("y = x * Relu6(x + 2) / 6", "Conv2D Elementwise");
}

#[test]
fn residuals() {
    check_ending("y = Relu(input<2,4,5,5> + norm(x, STATISTICS))", "Conv2D");
    check_ending("y = AddN(x, conv(input<2,4,5,2>, weights<1,1,2,5>))", "Conv2D Conv2D");
    check("x = input<1,5,9,8>; y = depthwise(x, weights<3,3,8,1>) + x", "DepthwiseConv2D");
    check_ending("y = (x + input<2,4,5,5>) * weights<5>", "Conv2D Mul");
    check_ending("y = x + input<1,4,5,5>", "Conv2D AddV2");
}

#[test]
fn a_convolution_leaves_what_is_not_its_own() {
    check_ending("y = x + weights<5,1>", "Conv2D AddV2");
    check_ending("y = x + weights<1,1,1,1,5>", "Conv2D AddV2");
    check_ending("y = weights<5> - x", "Conv2D Sub");
    check_ending("y = Relu(x) * weights<5>", "Conv2D Mul");
    check_ending("y = (x + weights<5>) / 0", "Conv2D RealDiv");
    check_ending("y1 = x; y2 = Relu(x)", "Conv2D Relu");
    check_ending("y1 = Sigmoid(x); y2 = x * y1", "Conv2D Sigmoid Mul");
    check_fails_alike(&model(&expand("y = Relu(conv(input<1,4,4,3>, weights<1,1,2,5>))")));
    check_fails_alike(&model(&expand("y = conv(input<1,4,4,3>, input<1,1,3,5>) + weights<4>")));
}

#[test]
fn padding() {
    check("y = strided(Pad(input<2,5,6,3>, MARGINS), weights<3,3,3,4>)", "Conv2D");
    check("y = shrink(PadV2(input<1,5,9,8>, MARGINS, 0), weights<5,5,8,2>)", "DepthwiseConv2D");
    check("y = pool(Pad(Relu(input<1,6,6,3>), MARGINS))", "Relu MaxPool");
    check("y = pool(Pad(input<1,6,6,3> - 1, MARGINS))", "Sub Pad MaxPool");
    check("y = strided(PadV2(input<1,5,6,3>, MARGINS, 1), weights<3,3,3,4>)", "PadV2 Conv2D");
    check("y = conv(Pad(input<1,5,6,3>, MARGINS), weights<3,3,3,4>)", "Pad Conv2D");
}

#[test]
fn squeeze_and_excitation() {
    let block = "x = input<2,7,5,6>; mean = Mean{keep_dims=true}(x, [1,2])
        gated = x * Sigmoid(conv(mean, weights<1,1,6,6>))";
    check(
        &format!("{block}; y = conv(gated, weights<1,1,6,3>)"),
        "GlobalAveragePool Conv2D GatedConv2D",
    );
    check(
        &format!("{block}; y = conv(gated, weights<1,2,6,3>)"),
        "GlobalAveragePool Conv2D Mul Conv2D",
    );
    check("y = Mean(input<2,3,4,5>, [-2,1])", "GlobalAveragePool");
    check("y = Mean(input<2,3,4,5>, [2,3])", "Mean");
}

#[test]
fn large_layers_make_chains() {
    let expanded = "x = input<1,33,32,3>; wide = Relu6(conv(x, weights<1,1,3,128>))";
    let project = |images| format!("conv({images}, weights<1,1,128,3> / 8)");
    let block = project("Relu6(depthwise(wide, weights<3,3,128,1>))");
    check(&format!("{expanded}; y = {block} + x"), "ConvChain");
    check(&format!("{expanded}; y = pool(Pad(wide, MARGINS))"), "ConvChain");
    check(&format!("{expanded}; y1 = wide; y2 = {block}"), "Conv2D ConvChain");
    check(
        "y = depthwise(conv(input<1,5,5,3>, weights<1,1,3,8>), weights<3,3,8,1>)",
        "Conv2D DepthwiseConv2D",
    );
}

#[test]
fn winograd_agrees_with_the_plain_op() {
    check("y = Relu(conv(input<2,13,14,24>, weights<3,3,24,20> / 8) + weights<20>)", "Conv2D");
}
