//! The built-in graphs: common patterns, next to look-alikes that a rewrite must leave alone.

use runnel_proto::attr_value::{ListValue, Value};
use runnel_proto::{FunctionDefLibrary, NameAttrList, text};

use super::{Builder, Sample, list, shape};
use crate::array::DType;

const FLOAT: i32 = DType::FLOAT32.0;

pub fn built_in() -> Vec<(&'static str, Sample)> {
    vec![
        ("arithmetic", arithmetic()),
        ("identities", identities()),
        ("integers", integers()),
        ("dense layers", dense_layers()),
        ("convolutions", convolutions()),
        ("shapes", shapes()),
        ("shared nodes", shared_nodes()),
        ("variables", variables()),
        ("branches", branches()),
        ("functions", functions()),
    ]
}

fn ints(values: &[i64]) -> Value {
    list(ListValue { i: values.into(), ..ListValue::default() })
}

fn string(text: &str) -> Value {
    Value::S(text.into())
}

fn arithmetic() -> Sample {
    let g = Builder::new(DType::FLOAT32);
    let (x, y) = (g.input(&[2, 3]), g.input(&[3]));
    let ratio = g.op("RealDiv", &[&g.op("Sub", &[&x, &y]), &g.floats(&[], 3.0)]);
    let sum = g.op("AddV2", &[&g.op("Mul", &[&ratio, &y]), &g.op("Neg", &[&x])]);
    let positive = g.op("Add", &[&g.op("Square", &[&sum]), &g.floats(&[], 0.5)]);
    let inverse_root = g.op("RealDiv", &[&y, &g.op("Sqrt", &[&positive])]);
    let powers = [2.0, 3.0].map(|it| g.op("Pow", &[&positive, &g.floats(&[], it)]));
    let logarithm = g.op("Log", &[&g.op("Maximum", &[&g.op("Exp", &[&x]), &y])]);
    let total = g.with("AddN", &[&powers[0], &powers[1], &logarithm], &[("N", Value::I(3))]);
    g.finish(&[&inverse_root, &total], &[])
}

/// Ones and zeros that broadcast, or stand on the wrong side, cannot simply be dropped.
fn identities() -> Sample {
    let g = Builder::new(DType::FLOAT32);
    let x = g.op("Tanh", &[&g.input(&[3])]);
    let results = [
        g.op("Mul", &[&x, &g.floats(&[], 1.0)]),
        g.op("Mul", &[&x, &g.floats(&[2, 3], 1.0)]),
        g.op("AddV2", &[&g.floats(&[2, 1], 0.0), &x]),
        g.op("Sub", &[&g.floats(&[], 0.0), &x]),
        g.op("RealDiv", &[&g.floats(&[], 1.0), &x]),
        g.op("Neg", &[&g.op("Neg", &[&x])]),
        g.op("Sqrt", &[&g.op("Square", &[&x])]),
        g.op("Abs", &[&g.op("StopGradient", &[&g.op("Identity", &[&x])])]),
    ];
    g.finish(&results.each_ref().map(String::as_str), &[])
}

fn integers() -> Sample {
    let g = Builder::new(DType::INT32);
    let (a, b) = (g.input(&[2, 4]), g.input(&[2, 4]));
    let two = g.ints(&[], &[2]);
    let rounded = g.op("Mul", &[&g.op("FloorDiv", &[&g.op("Sub", &[&a, &b]), &two]), &two]);
    let chosen =
        g.op("SelectV2", &[&g.op("Less", &[&a, &b]), &rounded, &g.op("FloorMod", &[&a, &b])]);
    let cast = |input: &str, from, to| {
        g.untyped("Cast", &[input], &[("SrcT", Value::Type(from)), ("DstT", Value::Type(to))])
    };
    let (int, byte) = (DType::INT32.0, DType::UINT8.0);
    let wrapped = cast(&cast(&a, int, byte), byte, int);
    g.finish(&[&chosen, &wrapped], &[])
}

fn dense_layers() -> Sample {
    let g = Builder::new(DType::FLOAT32);
    let product = g.op("MatMul", &[&g.input(&[-1, 6]), &g.weights(&[6, 5])]);
    let hidden = g.op("Relu", &[&g.op("BiasAdd", &[&product, &g.weights(&[5])])]);
    let transposed = [("transpose_b", Value::B(true))];
    let second = g.with("MatMul", &[&hidden, &g.weights(&[5, 5])], &transposed);
    let logits = g.op("AddV2", &[&second, &g.weights(&[5])]);
    let gated = g.op("Mul", &[&logits, &g.op("Sigmoid", &[&logits])]);
    let scores = g.op("Softmax", &[&g.op("Tanh", &[&gated])]);
    g.finish(&[&scores, &gated], &[])
}

fn convolutions() -> Sample {
    let g = Builder::new(DType::FLOAT32);
    let window = |stride, padding| {
        [("strides", ints(&[1, stride, stride, 1])), ("padding", string(padding))]
    };
    let padded =
        g.op("Pad", &[&g.input(&[1, 7, 6, 2]), &g.ints(&[4, 2], &[0, 0, 1, 0, 0, 2, 0, 0])]);
    let first = g.with("Conv2D", &[&padded, &g.weights(&[3, 3, 2, 4])], &window(1, "VALID"));
    let [scale, offset, mean] = [(); 3].map(|()| g.weights(&[4]));
    let inference =
        [("U", Value::Type(FLOAT)), ("is_training", Value::B(false)), ("epsilon", Value::F(0.1))];
    let normal = g.with(
        "FusedBatchNormV3",
        &[&first, &scale, &offset, &mean, &g.floats(&[4], 2.0)],
        &inference,
    );
    let filter = g.weights(&[2, 2, 4, 1]);
    let second =
        g.with("DepthwiseConv2dNative", &[&g.op("Relu6", &[&normal]), &filter], &window(2, "SAME"));
    let active = g.op("Relu", &[&g.op("BiasAdd", &[&second, &g.weights(&[4])])]);
    let pooling = [&window(1, "SAME")[..], &[("ksize", ints(&[1, 2, 2, 1]))]].concat();
    let pooled = g.with("AvgPool", &[&g.with("MaxPool", &[&active], &pooling)], &pooling);
    let features = g.op("Mean", &[&pooled, &g.ints(&[2], &[1, 2])]);
    g.finish(&[&features], &[])
}

fn shapes() -> Sample {
    let g = Builder::new(DType::FLOAT32);
    let x = g.input(&[-1, 4, 4]);
    let turn = g.ints(&[3], &[1, 2, 0]);
    let turned = g.op("Transpose", &[&g.op("Transpose", &[&x, &turn]), &turn]);
    let halves = g.with("Split", &[&g.ints(&[], &[2]), &turned], &[("num_split", Value::I(2))]);
    let parts = [&format!("{halves}:1")[..], &halves, &g.ints(&[], &[2])];
    let swapped = g.with("ConcatV2", &parts, &[("N", Value::I(2))]);
    let flat = g.op("Reshape", &[&swapped, &g.ints(&[2], &[-1, 8])]);
    let back = g.op("Reshape", &[&flat, &g.op("Shape", &[&x])]);
    let corner = [&back[..], &g.ints(&[3], &[1, 0, 2]), &g.ints(&[3], &[-1, 3, 2])];
    let sliced = g.with("Slice", &corner, &[("Index", Value::Type(DType::INT32.0))]);
    let sums = g.with("Sum", &[&sliced, &g.ints(&[], &[-1])], &[("keep_dims", Value::B(true))]);
    g.finish(&[&sums], &[])
}

/// The middle of each pattern is also wanted elsewhere, or by the caller.
fn shared_nodes() -> Sample {
    let g = Builder::new(DType::FLOAT32);
    let (x, y) = (g.input(&[3, 3]), g.input(&[3, 3]));
    let product = g.op("MatMul", &[&x, &y]);
    let biased = g.op("BiasAdd", &[&product, &g.weights(&[3])]);
    let kept = g.op("Identity", &[&g.op("Relu", &[&biased])]);
    let differences = [g.op("Sub", &[&x, &y]), g.op("Sub", &[&y, &x])];
    let mixed = g.op("Mul", &[&g.op("AddV2", &[&kept, &product]), &differences[0]]);
    let slopes =
        [0.1, 0.3].map(|it| g.with("LeakyRelu", &[&differences[1]], &[("alpha", Value::F(it))]));
    g.finish(&[&mixed, &slopes[0], &slopes[1]], &[&biased, &kept])
}

/// Only control edges keep these in order.
fn variables() -> Sample {
    let g = Builder::new(DType::FLOAT32);
    let (x, dtype) = (g.input(&[4]), ("dtype", Value::Type(FLOAT)));
    let attrs = [dtype.clone(), ("shape", shape(&[4])), ("shared_name", string("total"))];
    let handle = g.untyped("VarHandleOp", &[], &attrs);
    let step = |op, inputs: &[&str]| g.untyped(op, inputs, std::slice::from_ref(&dtype));
    let set = step("AssignVariableOp", &[&handle, &x]);
    let before = step("ReadVariableOp", &[&handle, &format!("^{set}")]);
    let add = step("AssignAddVariableOp", &[&handle, &g.weights(&[4]), &format!("^{before}")]);
    let gate = g.op("Identity", &[&x, &format!("^{add}")]);
    let after = step("ReadVariableOp", &[&handle, &format!("^{gate}")]);
    let result = g.op("Mul", &[&before, &after]);
    g.finish(&[&result], &[])
}

/// The constant in each branch lives or dies by its control edge.
fn branches() -> Sample {
    let g = Builder::new(DType::FLOAT32);
    let x = g.input(&[4]);
    let switch = g.op("Switch", &[&x, &g.op("Greater", &[&g.input(&[]), &g.floats(&[], 0.0)])]);
    let sides = [0, 1].map(|side| {
        let pivot = g.op("Identity", &[&format!("{switch}:{side}")]);
        g.op("Mul", &[&x, &g.weights(&[4]), &format!("^{pivot}")])
    });
    let merged = g.with("Merge", &[&sides[0], &sides[1]], &[("N", Value::I(2))]);
    g.finish(&[&merged], &[])
}

fn functions() -> Sample {
    let function = |name: &str, op: &str, output: &str| {
        let float = "attr { key: 'T' value { type: DT_FLOAT } }";
        format!(
            "function {{
               signature {{
                 name: '{name}'
                 input_arg {{ name: 'x' type: DT_FLOAT }}
                 output_arg {{ name: 'y' type: DT_FLOAT }}
               }}
               node_def {{ name: 'curve' op: '{op}' input: 'x' {float} }}
               node_def {{ name: 'gap' op: 'Sub' input: ['x', 'curve:{output}:0'] {float} }}
               ret {{ key: 'y' value: 'gap:z:0' }}
             }}"
        )
    };
    let source = function("soft", "Tanh", "y") + &function("hard", "Relu6", "activations");
    let bytes = text::to_binary(&source, "FunctionDefLibrary").expect("valid text");
    let library: FunctionDefLibrary = runnel_proto::decode(bytes.into()).expect("a valid message");

    let g = Builder::new(DType::FLOAT32);
    let named = |name: &str| {
        Value::Func(Box::new(NameAttrList { name: name.into(), ..Default::default() }))
    };
    let floats = list(ListValue { r#type: vec![FLOAT], ..ListValue::default() });
    let types = [("Tin", floats.clone()), ("Tout", floats)];
    let called = g.untyped(
        "PartitionedCall",
        &[&g.input(&[4])],
        &[&types[..], &[("f", named("soft"))]].concat(),
    );
    let flag = g.op("Greater", &[&g.input(&[]), &g.floats(&[], 0.0)]);
    let choice = [
        ("Tcond", Value::Type(DType::BOOL.0)),
        ("then_branch", named("hard")),
        ("else_branch", named("soft")),
    ];
    let chosen = g.untyped("StatelessIf", &[&flag, &called], &[&types[..], &choice].concat());
    let mut sample = g.finish(&[&chosen, &called], &[]);
    *sample.graph.library.get_or_insert_default() = library;
    sample
}
