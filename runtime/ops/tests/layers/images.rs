//! Attributes that TensorFlow's CPU kernels refuse, against equivalent ones that they accept.

use runnel_core::{AttrValue, Tensor};

use crate::eager::{Eager, sliding};

/// Small integers, whose sums are exact in any order.
fn sample(dims: &[usize]) -> Tensor {
    let values = (0..dims.iter().product()).map(|index: usize| (index * 7 % 11) as f32 - 5.0);
    Tensor::from_slice(dims, &values.collect::<Vec<_>>()).unwrap()
}

/// Runs `op` on NHWC images, and with images and attributes reordered to NCHW.
fn check_nchw(op: &str, filter: &[Tensor], per_axis: &[(&str, &[i64])], padding: &str) {
    let eager = Eager::new();
    let run = |format: &str, order: [usize; 4], images: Tensor| {
        let mut attrs = vec![("data_format", format.into()), ("padding", padding.into())];
        for &(name, values) in per_axis {
            let axes: Vec<_> = values.chunks(values.len() / 4).collect();
            attrs.push((name, AttrValue::from(order.map(|axis| axes[axis]).concat())));
        }
        eager.run(op, &[&[images], filter].concat(), &attrs).unwrap().remove(0)
    };
    let to_nchw = |nhwc: Tensor| {
        let order = Tensor::vector(&[0, 3, 1, 2]).unwrap();
        eager.run("Transpose", &[nhwc, order], &[]).unwrap().remove(0)
    };
    let images = sample(&[2, 7, 6, 4]);
    let expected = to_nchw(run("NHWC", [0, 1, 2, 3], images.clone()));
    assert_eq!(run("NCHW", [0, 3, 1, 2], to_nchw(images)), expected, "{op}");
}

#[test]
fn nchw_is_nhwc_transposed() {
    let strides = ("strides", &[1, 2, 1, 1][..]);
    let (ksize, dilations) = (("ksize", &[1, 3, 2, 1][..]), ("dilations", &[1, 1, 2, 1][..]));
    let paddings = ("explicit_paddings", &[0, 0, 2, 0, 0, 1, 0, 0][..]);
    check_nchw("Conv2D", &[sample(&[3, 2, 2, 6])], &[strides, dilations, paddings], "EXPLICIT");
    check_nchw("DepthwiseConv2dNative", &[sample(&[3, 2, 4, 2])], &[strides], "SAME");
    check_nchw("MaxPool", &[], &[strides, ksize, paddings], "EXPLICIT");
    check_nchw("AvgPool", &[], &[strides, ksize], "SAME");
}

#[test]
fn dilation_is_a_depthwise_filter_with_holes() {
    let (eager, images, mut attrs) = (Eager::new(), sample(&[1, 4, 6, 2]), sliding(1, "SAME"));
    let run = |taps: &[f32], attrs: &[_]| {
        let filter = Tensor::from_slice(&[1, taps.len() / 2, 2, 1], taps).unwrap();
        eager.run("DepthwiseConv2dNative", &[images.clone(), filter], attrs).unwrap()
    };
    let expected = run(&[1.0, 2.0, 0.0, 0.0, 3.0, 4.0], &attrs);
    attrs.push(("dilations", vec![1, 1, 2, 1].into()));
    assert_eq!(run(&[1.0, 2.0, 3.0, 4.0], &attrs), expected);
}
