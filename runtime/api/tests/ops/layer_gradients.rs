//! The gradients of the linear algebra, convolution, pooling, nn, image and signal ops.

use runnel::internal::core::{AttrValue, DType, Element, Tensor};

use crate::finite_differences::{Input, check, check_up_to, check_with, int, ints, x};

#[test]
fn products() {
    for (flip_a, flip_b) in [(false, false), (false, true), (true, false), (true, true)] {
        let [m, k] = if flip_a { [3, 2] } else { [2, 3] };
        let [l, n] = if flip_b { [4, 3] } else { [3, 4] };
        let transposes = [("transpose_a", flip_a.into()), ("transpose_b", flip_b.into())];
        check_with("MatMul", &[x(&[m, k]), x(&[l, n])], &transposes);
        let adjoints = [("adj_x", flip_a.into()), ("adj_y", flip_b.into())];
        check_with("BatchMatMul", &[x(&[2, m, k]), x(&[2, l, n])], &adjoints);
        check_with("BatchMatMulV2", &[x(&[2, 1, m, k]), x(&[3, l, n])], &adjoints);
    }
}

#[track_caller]
fn check_einsum(equation: &str, inputs: &[Input]) {
    check_with("Einsum", inputs, &[("equation", equation.into())]);
}

#[test]
fn einsum() {
    check_einsum("abc,cde->abde", &[x(&[2, 1, 3]), x(&[3, 2, 2])]);
    check_einsum("ab,cd->da", &[x(&[2, 3]), x(&[4, 2])]);
    check_einsum("i...j,...jk->k...i", &[x(&[2, 3, 1, 2]), x(&[4, 2, 3])]);
    check_einsum("...i,ij->...j", &[x(&[2, 3, 2]), x(&[2, 4])]);
    check_einsum("iij,jk->k", &[x(&[2, 2, 3]), x(&[3, 2])]);
    check_einsum("ii->", &[x(&[3, 3])]);
    check_einsum("ii->i", &[x(&[3, 3])]);
    check_einsum("ij->jij", &[x(&[2, 3])]);
    check_einsum("i...j->...", &[x(&[2, 3, 2])]);
}

#[test]
fn band_bias_and_relu() {
    check("MatrixBandPart", &[x(&[2, 3, 4]), int(1), int(0)]);
    for (format, channels) in [("NHWC", 4), ("NCHW", 3)] {
        let format = [("data_format", format.into())];
        check_with("BiasAdd", &[x(&[2, 3, 4]), x(&[channels])], &format);
        check_with("BiasAddGrad", &[x(&[2, 3, 4])], &format);
    }
    check("ReluGrad", &[x(&[6]), x(&[6])]);
}

#[test]
fn softmax_and_cross_entropy() {
    check("Softmax", &[x(&[2, 2, 3])]);
    check("LogSoftmax", &[x(&[2, 2, 3])]);
    check("SparseSoftmaxCrossEntropyWithLogits", &[x(&[2, 3]), ints(&[2, 0])]);
}

fn single(dims: &[usize]) -> Input {
    Input::Typed(DType::F32, dims.to_vec())
}

fn fixed<T: Element>(dims: &[usize], values: &[T]) -> Input {
    Input::Fixed(Tensor::from_slice(dims, values).unwrap())
}

fn list(name: &'static str, values: &[i64]) -> (&'static str, AttrValue) {
    (name, values.into())
}

#[test]
fn dense_cross_entropy() {
    let op = "SoftmaxCrossEntropyWithLogits";
    // The gradient for the logits holds only where each row of labels sums to one.
    check(op, &[x(&[2, 3]), fixed(&[3], &[0.2, 0.7, 0.1])]);
    check(op, &[fixed(&[1, 3], &[0.5, -1.0, 2.0]), x(&[2, 3])]);
}

#[test]
fn convolutions() {
    let same = [list("strides", &[1, 2, 1, 1]), ("padding", "SAME".into())];
    let unusual = [
        list("strides", &[1, 1, 1, 2]),
        list("dilations", &[1, 1, 2, 1]),
        list("explicit_paddings", &[0, 0, 0, 0, 1, 0, 0, 2]),
        ("padding", "EXPLICIT".into()),
        ("data_format", "NCHW".into()),
    ];
    for (op, filter, outputs) in [
        ("Conv2D", [2, 2, 4, 3], 3),
        ("Conv2D", [2, 2, 2, 6], 6),
        ("DepthwiseConv2dNative", [2, 2, 4, 1], 4),
        ("DepthwiseConv2dNative", [2, 2, 4, 2], 8),
    ] {
        let (images, upstream) = ([2, 3, 2, 4], [2, 2, 2, outputs]);
        check_with(op, &[x(&images), x(&filter)], &same);
        check_with(op, &[x(&[1, 4, 3, 3]), x(&filter)], &unusual);
        let sizes = |dims: [usize; 4]| ints(&dims.map(|size| size as i32));
        check_with(
            &format!("{op}BackpropInput"),
            &[sizes(images), x(&filter), x(&upstream)],
            &same,
        );
        check_with(
            &format!("{op}BackpropFilter"),
            &[x(&images), sizes(filter), x(&upstream)],
            &same,
        );
    }
    let deep = [list("strides", &[1, 2, 1, 1, 1]), ("padding", "SAME".into())];
    check_with("Conv3D", &[x(&[2, 3, 2, 2, 2]), x(&[2, 1, 2, 2, 2])], &deep);
}

#[test]
fn pooling() {
    for format in ["NHWC", "NCHW"] {
        let (ksize, strides) = match format {
            "NHWC" => ([1, 3, 2, 1], [1, 2, 1, 1]),
            _ => ([1, 1, 3, 2], [1, 1, 2, 1]),
        };
        let attrs = [
            ("padding", "SAME".into()),
            ("data_format", format.into()),
            list("ksize", &ksize),
            list("strides", &strides),
        ];
        check_with("MaxPool", &[x(&[2, 3, 3, 3])], &attrs);
        check_with("AvgPool", &[x(&[2, 3, 3, 3])], &attrs);
        let [ksize, strides] = [ksize, strides].map(|sizes| ints(&sizes.map(|size| size as i32)));
        check_with("MaxPoolV2", &[x(&[2, 3, 3, 3]), ksize, strides], &attrs[..2]);
    }
    let explicit = [
        list("ksize", &[1, 2, 3, 1]),
        list("strides", &[1, 2, 1, 1]),
        list("explicit_paddings", &[0, 0, 1, 0, 2, 1, 0, 0]),
        ("padding", "EXPLICIT".into()),
    ];
    check_up_to(3, "MaxPool", &[x(&[1, 3, 3, 2])], &explicit);
    let flat =
        [list("ksize", &[1, 2, 2, 1]), list("strides", &[1; 4]), ("padding", "VALID".into())];
    check_with("AvgPoolGrad", &[ints(&[1, 3, 3, 2]), x(&[1, 2, 2, 2])], &flat);
    let deep =
        [list("ksize", &[1, 2, 2, 1, 1]), list("strides", &[1; 5]), ("padding", "SAME".into())];
    check_with("AvgPool3D", &[x(&[2, 3, 2, 1, 2])], &deep);
    check_with("MaxPool3D", &[single(&[2, 3, 2, 1, 2])], &deep);
}

#[test]
fn normalization() {
    for op in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"] {
        for (is_training, format) in
            [(true, "NHWC"), (true, "NCHW"), (false, "NHWC"), (false, "NCHW")]
        {
            let (mean, variance) = (fixed(&[2], &[0.1_f32, -0.3]), fixed(&[2], &[0.5_f32, 2.0]));
            let inputs = [single(&[2, 2, 3, 2]), single(&[2]), single(&[2]), mean, variance];
            let attrs = [
                ("is_training", is_training.into()),
                ("data_format", format.into()),
                ("epsilon", 0.1.into()),
            ];
            check_with(op, &inputs, &attrs);
        }
    }
    check_with(
        "LRN",
        &[single(&[1, 2, 1, 5])],
        &[("depth_radius", 1.into()), ("beta", 0.75.into())],
    );
}

#[test]
fn activation_gradients() {
    for name in ["Relu6", "Elu", "Selu", "Softplus", "Sigmoid", "Tanh", "Sqrt", "Rsqrt"] {
        check(&format!("{name}Grad"), &[x(&[6]), x(&[6])]);
    }
    check_with("LeakyReluGrad", &[x(&[6]), x(&[6])], &[("alpha", 0.3.into())]);
}

#[test]
fn matrices() {
    check("L2Loss", &[x(&[2, 3])]);
    check_with("BatchMatMulV3", &[x(&[2, 2, 3]), x(&[3, 4])], &[("Tout", DType::F64.into())]);
    for adjoint in [false, true] {
        let adjoint = [("adjoint", adjoint.into())];
        check_with("MatrixInverse", &[x(&[2, 3, 3])], &adjoint);
        check_with("MatrixInverse", &[Input::Typed(DType::Complex128, vec![2, 2])], &adjoint);
    }
    for align in ["LEFT_RIGHT", "RIGHT_LEFT"] {
        let (align, padding) = ([("align", align.into())], || fixed(&[], &[9.0]));
        check_with("MatrixDiagPartV3", &[x(&[2, 3, 4]), ints(&[-1, 2]), padding()], &align);
        check_with(
            "MatrixDiagV3",
            &[x(&[2, 3, 3]), ints(&[-1, 1]), int(-1), int(4), padding()],
            &align,
        );
    }
}

#[test]
fn resizing() {
    for op in ["ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"] {
        for mode in
            [&[][..], &[("align_corners", true.into())], &[("half_pixel_centers", true.into())]]
        {
            check_with(op, &[single(&[2, 3, 4, 2]), ints(&[5, 3])], mode);
        }
    }
}

#[test]
fn crops_and_patches() {
    let (image, origins, size) = (|| single(&[2, 4, 3, 2]), || ints(&[1, 0, 1]), || ints(&[3, 2]));
    let corners = [0.1_f32, 0.2, 0.8, 0.9, 0.9, -0.3, 0.2, 0.6, 0.0, 0.0, 1.0, 1.0];
    for method in ["bilinear", "nearest"] {
        let inputs = [image(), fixed(&[3, 4], &corners), origins(), size()];
        check_with("CropAndResize", &inputs, &[("method", method.into())]);
    }
    for size in [[3, 2], [1, 1]] {
        let inputs = [image(), single(&[3, 4]), origins(), ints(&size)];
        check_up_to(1, "CropAndResize", &inputs, &[]);
    }
    for padding in ["SAME", "VALID"] {
        let attrs = [
            list("ksizes", &[1, 2, 2, 1]),
            list("strides", &[1, 2, 1, 1]),
            list("rates", &[1, 1, 2, 1]),
            ("padding", padding.into()),
        ];
        check_with("ExtractImagePatches", &[x(&[2, 3, 3, 2])], &attrs);
    }
}

#[test]
fn fourier_transforms() {
    let complex = |dims: &[usize]| Input::Typed(DType::Complex128, dims.to_vec());
    check("FFT", &[complex(&[2, 5])]);
    check("IFFT", &[complex(&[2, 5])]);
    for len in [5, 6] {
        check_with("RFFT", &[x(&[2, 6]), ints(&[len])], &[("Tcomplex", DType::Complex128.into())]);
        check_with("IRFFT", &[complex(&[2, 4]), ints(&[len])], &[("Treal", DType::F64.into())]);
    }
}
