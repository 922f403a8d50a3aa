//! Each kernel against the CPU's, on shapes that fit no tile.

use runnel::internal::core::{AttrValue, Tensor, f16};

use crate::Outcome::Fails;
use crate::compare::{Case, FLOAT_ERROR, bools, check, int, ints, list, x};
use crate::{EXACT, Scenario, Variables};

/// Each tensor has an allocation of its own, so that one element too far is out of bounds.
const UNPOOLED: (&str, &str) = ("TF_GPU_ALLOCATOR", "cuda_malloc");
const STRICT: Variables = &[UNPOOLED, EXACT];

/// Runs `scenario` with one piece of a kernel's text replaced.
macro_rules! spoiled {
    ($name:literal, $scenario:expr, $from:literal => $to:literal, $complaint:literal) => {
        Scenario::new($name, $scenario).ending(Fails($complaint)).with(&[
            UNPOOLED,
            EXACT,
            ("RUNNEL_CUDA_CACHE", ""),
            ("EMULATED_NVRTC_REPLACES", $from),
            ("EMULATED_NVRTC_WITH", $to),
        ])
    };
}

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("elementwise", elementwise).with(STRICT),
    Scenario::new("movement", movement).with(STRICT),
    Scenario::new("reductions", reductions).with(STRICT),
    Scenario::new("rows", rows).with(STRICT),
    Scenario::new("products", products).with(STRICT),
    Scenario::new("convolutions", convolutions).with(STRICT),
    Scenario::new("attention_and_recurrence", attention_and_recurrence).with(STRICT),
    Scenario::new("tf32_is_the_default", tf32_is_the_default).with(&[UNPOOLED]),
    Scenario::new("tf32_needs_ampere", full_precision).with(&[("EMULATED_GPU_CAPABILITY", "75")]),
    spoiled!("a_syntax_error_fails", rows, "return;" => "return", "cannot compile softmax"),
    spoiled!("an_overrun_fails", rows, "row >= args.rows" => "row > args.rows", "outside its allocations"),
    spoiled!("a_wrong_index_fails", rows, "top = maximum(top, x[at])" => "top = x[at] * 999", "differs"),
    spoiled!("a_missing_barrier_fails", reductions, "__syncthreads();" => "", "differs"),
    spoiled!("a_changed_argument_fails", rows, "int rows," => "int unused[2], rows,", "wrong size"),
];

fn elementwise() {
    check("AddV2", &[x(&[3, 1, 67]), x(&[5, 1])], &[]);
    check("AddV2", &[x(&[2, 3, 1, 172]), x(&[3, 5, 1])], &[]);
    check("AddV2", &[x(&[]), x(&[])], &[]);
    check("Less", &[x(&[9, 4]), x(&[4])], &[]);
    check("SelectV2", &[bools(&[7, 1, 12]), x(&[3, 12]), x(&[])], &[]);
    check("BiasAdd", &[x(&[2, 3, 5, 7]), x(&[3])], &[("data_format", "NCHW".into())]);

    let program = "Columns 0 1 5; Columns 0 8 5; Input 1; Sigmoid 0; GeluTanh 1; Mul 3 4; \
                   Constant 0.25; Select 2 5 6; Gelu 7; Log 0 -> 5 8 9";
    let attrs = [("program", program.into()), ("N", 3.into())];
    check("_RunnelElementwise", &[x(&[6, 13]), bools(&[6, 1])], &attrs);
}

fn movement() {
    let halves = Tensor::from_slice(&[3, 5], &Vec::from_iter((0..15_u8).map(f16::from))).unwrap();
    check("Transpose", &[halves, ints(&[1, 0])], &[]);
    check("Transpose", &[x(&[3, 5, 7, 12]), ints(&[2, 0, 1, 3])], &[]);
    check("Transpose", &[x(&[2, 3, 2, 3, 2, 3]), ints(&[5, 4, 3, 2, 1, 0])], &[]);
    check("ReverseV2", &[x(&[3, 5, 6]), ints(&[0, -1])], &[]);
    check("Tile", &[x(&[3, 1, 6]), ints(&[2, 5, 3])], &[]);
    check("Fill", &[ints(&[7, 41]), x(&[])], &[]);
    let paddings = ints(&[0, 0, 1, 2, 3, 0]).reshape(&[3, 2]).unwrap();
    check("Pad", &[x(&[2, 5, 7]), paddings.clone()], &[]);
    check("PadV2", &[x(&[2, 5, 7]), paddings, x(&[])], &[]);
    check("ConcatV2", &[x(&[3, 2, 6]), x(&[3, 5, 6]), int(-2)], &[]);
    check("Pack", &[x(&[3, 7]), x(&[3, 7])], &[("axis", 2.into())]);
    check("Unpack", &[x(&[3, 2, 7])], &[("axis", 1.into()), ("num", 2.into())]);
    check("SplitV", &[x(&[3, 11]), ints(&[1, -1, 4]), int(1)], &[("num_split", 3.into())]);
    check("Slice", &[x(&[5, 7]), ints(&[1, 0]), ints(&[3, -1])], &[]);
    let slice = [x(&[4, 5, 6, 7]), ints(&[-1, 0, 0, 9]), ints(&[0, 0, 0, 1]), ints(&[1, 1, 1, -2])];
    let masks =
        [("shrink_axis_mask", 1.into()), ("ellipsis_mask", 2.into()), ("new_axis_mask", 4.into())];
    check("StridedSlice", &slice, &masks);
    check("GatherV2", &[x(&[3, 9, 12]), ints(&[8, 0, 8, 3]), int(1)], &[]);
    check("GatherV2", &[x(&[3, 9]), int(4), int(-1)], &[]);

    // A slice that costs no copy leaves its readers a start that is not aligned.
    let offset =
        Case::new(&[x(&[1 + 6 * 8]), ints(&[1]), ints(&[-1]), ints(&[6, 8])], |emit, inputs| {
            let tail = emit.op("Slice", &inputs[..3])?;
            let rows = emit.op("Reshape", &[tail, inputs[3]])?;
            let square = emit.op_with("MatMul", &[rows, rows], &[("transpose_b", true.into())])?;
            Ok(vec![square, emit.op("Neg", &[rows])?, emit.op("Pack", &[rows, rows])?])
        });
    assert!(offset.error_on_gpu() <= FLOAT_ERROR);
}

fn reductions() {
    check("Sum", &[x(&[3, 1001]), int(1)], &[]);
    check("Mean", &[x(&[2, 7, 9, 37]), ints(&[1, 2])], &[("keep_dims", true.into())]);
    // Terms of one sign, since a mean near zero would be mostly rounding.
    let ramp = Vec::from_iter((0..50_001_u16).map(f32::from));
    check("Mean", &[Tensor::vector(&ramp).unwrap(), int(0)], &[]);
    check("Sum", &[x(&[2501, 19]), int(0)], &[]);
    check("Max", &[x(&[5, 3, 4, 2]), ints(&[-2, 0])], &[]);
    check("Min", &[x(&[301, 3]), int(-1)], &[]);
    check("Prod", &[x(&[4, 1, 5]), ints(&[1, 2])], &[]);
}

fn rows() {
    check("Softmax", &[x(&[3, 3, 45])], &[]);
    check("LogSoftmax", &[x(&[2, 1001])], &[]);
    let attrs = [("epsilon", 1e-3.into()), ("num_scale", 1.into()), ("num_offset", 1.into())];
    check("_RunnelNormalize", &[x(&[9, 70]), x(&[70]), x(&[70])], &attrs);
    let attrs = [
        attrs[0].clone(),
        ("centered", false.into()),
        ("num_scale", 0.into()),
        ("num_offset", 0.into()),
    ];
    check("_RunnelNormalize", &[x(&[2, 777])], &attrs);
}

fn products() {
    for (left, right) in [(false, false), (true, false), (false, true), (true, true)] {
        let turned = |is_turned, [a, b]: [usize; 2]| if is_turned { [b, a] } else { [a, b] };
        let (a, b) = (turned(left, [5, 7]), turned(right, [7, 3]));
        check(
            "MatMul",
            &[x(&a), x(&b)],
            &[("transpose_a", left.into()), ("transpose_b", right.into())],
        );
        for (many, other) in
            [(&[2, 3][..], &[2, 3][..]), (&[4], &[]), (&[1], &[4]), (&[2, 1], &[3])]
        {
            let inputs = [x(&[many, &a].concat()), x(&[other, &b].concat())];
            check("BatchMatMulV2", &inputs, &[("adj_x", left.into()), ("adj_y", right.into())]);
        }
    }
    let einsum =
        |equation: &str, a, b| check("Einsum", &[x(a), x(b)], &[("equation", equation.into())]);
    einsum("abc,cde->abde", &[2, 3, 5], &[5, 2, 3]);
    einsum("aecd,abcd->acbe", &[2, 5, 3, 4], &[2, 7, 3, 4]);
    einsum("...ij,...kj->...ki", &[2, 3, 4, 5], &[2, 3, 6, 5]);

    // The emulator has cuBLASLt's epilogues only for an even number of columns.
    for (activation, columns) in [("Relu", 6), ("Relu", 7), ("Identity", 6), ("Gelu", 6)] {
        let inputs = [x(&[2, 3, 9]), x(&[9, columns]), x(&[columns]), x(&[2, 3, columns])];
        let attrs =
            [("activation", activation.into()), ("num_bias", 1.into()), ("num_residual", 1.into())];
        check("_RunnelDense", &inputs, &attrs);
    }
}

fn sliding(padding: &str, [down, across]: [i64; 2]) -> Vec<(&'static str, AttrValue)> {
    vec![("padding", padding.into()), ("strides", list(&[1, down, across, 1]))]
}

/// Each variant of the convolution's kernel, and the pointwise product.
fn convolution_cases() -> [Case; 6] {
    let conv = |images, filter, attrs: &[_]| Case::of_op("Conv2D", &[x(images), x(filter)], attrs);
    let dilated = [sliding("SAME", [1, 1]), vec![("dilations", list(&[1, 2, 3, 1]))]].concat();
    let padded =
        [sliding("EXPLICIT", [2, 1]), vec![("explicit_paddings", list(&[0, 0, 3, 1, 0, 2, 0, 0]))]]
            .concat();
    [
        conv(&[2, 9, 11, 3], &[3, 2, 3, 5], &dilated),
        conv(&[1, 7, 6, 3], &[5, 5, 3, 68], &padded),
        conv(&[1, 5, 5, 36], &[3, 3, 36, 7], &sliding("SAME", [2, 2])),
        conv(&[2, 17, 17, 4], &[2, 2, 4, 8], &sliding("VALID", [1, 1])),
        conv(&[1, 5, 4, 8], &[1, 1, 8, 12], &sliding("VALID", [2, 2])),
        conv(&[1, 5, 4, 8], &[1, 1, 8, 3], &sliding("SAME", [1, 1])),
    ]
}

fn full_precision() {
    assert!(convolution_cases()[0].error_on_gpu() <= FLOAT_ERROR);
}

fn tf32_is_the_default() {
    // Ten bits of fraction: far from the CPU's result for a float, and near for a mistake.
    for (index, case) in convolution_cases().iter().enumerate() {
        let error = case.error_on_gpu();
        assert!((FLOAT_ERROR..1e-3).contains(&error), "case {index} differs by {error}");
    }
}

fn convolutions() {
    for (index, case) in convolution_cases().iter().enumerate() {
        assert!(case.error_on_gpu() <= FLOAT_ERROR, "case {index} differs from the CPU's");
    }
    let nchw = [
        ("padding", "SAME".into()),
        ("strides", list(&[1, 1, 2, 1])),
        ("data_format", "NCHW".into()),
    ];
    check("Conv2D", &[x(&[2, 3, 7, 5]), x(&[3, 3, 3, 5])], &nchw);
    check("DepthwiseConv2dNative", &[x(&[2, 7, 9, 3]), x(&[3, 2, 3, 2])], &sliding("SAME", [2, 2]));
    for (op, channels) in [("MaxPool", 8), ("MaxPool", 3), ("AvgPool", 8)] {
        let attrs = [sliding("SAME", [2, 1]), vec![("ksize", list(&[1, 3, 4, 1]))]].concat();
        check(op, &[x(&[2, 7, 9, channels])], &attrs);
    }

    let activations =
        "Identity Relu Relu6 LeakyRelu Sigmoid Swish HardSigmoid HardSwish Tanh Elu GeluTanh";
    for activation in activations.split(' ') {
        let attrs = [sliding("SAME", [1, 1]), vec![("activation", activation.into())]].concat();
        let fused = |op, filter, depth| {
            let inputs =
                [x(&[1, 3, 5, 32]), x(filter), x(&[depth]), x(&[1, depth]), x(&[1, 3, 5, depth])];
            check(op, &inputs, &attrs);
        };
        fused("_RunnelConv2D", &[1, 1, 32, 4], 4);
        fused("_RunnelConv2D", &[3, 3, 32, 4], 4);
        fused("_RunnelDepthwiseConv2D", &[3, 3, 32, 1], 32);
    }
}

fn attention_and_recurrence() {
    let attrs = |order: &[i64], masks: i32| {
        let axes =
            ["query_axes", "key_axes", "value_axes", "output_axes"].map(|name| (name, list(order)));
        let rest = [
            ("scale", 0.7.into()),
            ("fill", (-1e9).into()),
            ("num_bias", masks.into()),
            ("num_keep", masks.into()),
        ];
        [axes, rest].concat()
    };
    let masked = [
        x(&[2, 35, 3, 5]),
        x(&[2, 67, 1, 5]),
        x(&[2, 67, 3, 9]),
        x(&[35, 67]),
        bools(&[2, 1, 1, 67]),
    ];
    check("_RunnelAttention", &masked, &attrs(&[0, 2, 1, 3], 1));
    let clearing = vec![("fill", 0.5.into()), ("clears_masked", true.into())];
    check("_RunnelAttention", &masked, &[attrs(&[0, 2, 1, 3], 1), clearing].concat());
    check(
        "_RunnelAttention",
        &[x(&[1, 2, 3, 70]), x(&[1, 2, 4, 70]), x(&[1, 2, 4, 33])],
        &attrs(&[0, 1, 2, 3], 0),
    );

    let cell = "Columns 0 0 5; Columns 0 5 5; Columns 3 5 5; Input 2; Input 4; Add 0 2; Tanh 5; \
                Sigmoid 1; Mul 7 3; Add 8 4; Mul 6 9 -> 10 9 6";
    let counts = [("steps", 4), ("num_states", 2), ("num_given", 2), ("num_sequences", 1)];
    let attrs =
        [&counts.map(|(name, count)| (name, count.into()))[..], &[("program", cell.into())]]
            .concat();
    check(
        "_RunnelRecurrence",
        &[x(&[5, 10]), x(&[3, 5]), x(&[3, 5]), x(&[4, 3, 10]), x(&[5])],
        &attrs,
    );
}
