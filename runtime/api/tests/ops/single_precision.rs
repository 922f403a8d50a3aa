//! Ops that compute only in float32, against float64 differences of their formulas.

use runnel::internal::core::{AttrValue, DType, Emit, Result, Tensor, Value};

use crate::finite_differences::{Compute, Input, Subject, ints, x};

fn cast(emit: &mut dyn Emit, value: Value, dtype: DType) -> Result<Value> {
    match emit.dtype(value).is_float() {
        true => emit.op_with("Cast", &[value], &[("DstT", dtype.into())]),
        false => Ok(value),
    }
}

/// Checks something that has the value of `formula`, and the gradient of `op`.
#[track_caller]
fn check(op: &str, inputs: &[Input], attrs: &[(&str, AttrValue)], formula: Compute) {
    let compute: Compute = &|emit, inputs| {
        let singles: Vec<_> =
            inputs.iter().map(|&it| cast(emit, it, DType::F32)).collect::<Result<_>>()?;
        let rough = emit.op_with(op, &singles, attrs)?;
        let both = [formula(emit, inputs)?[0], cast(emit, rough, DType::F64)?];
        let correction = emit.op("Sub", &both)?;
        let correction = emit.op("StopGradient", &[correction])?;
        Ok(vec![emit.op("AddV2", &[both[1], correction])?])
    };
    Subject { library: &[], inputs, compute }.check_single(op);
}

fn with_number(emit: &mut dyn Emit, op: &str, value: Value, number: f64) -> Result<Value> {
    let number = emit.scalar_like(number, value)?;
    emit.op(op, &[value, number])
}

fn matrix(emit: &mut dyn Emit, dims: [usize; 2], entry: impl Fn(f64, f64) -> f64) -> Result<Value> {
    let entries =
        (0..dims[0] * dims[1]).map(|at| entry((at / dims[1]) as f64, (at % dims[1]) as f64));
    emit.constant(Tensor::from_slice(&dims, &Vec::from_iter(entries))?)
}

#[test]
fn batch_normalization() {
    for is_training in [false, true] {
        let fixed = |values: [f64; 2]| Input::Fixed(Tensor::vector(&values).unwrap());
        let inputs = [x(&[2, 2, 3, 2]), x(&[2]), x(&[2]), fixed([0.25, -0.5]), fixed([0.5, 2.0])];
        let attrs = [("is_training", is_training.into()), ("epsilon", 0.125.into())];
        check("FusedBatchNormV3", &inputs, &attrs, &|emit, it| {
            let axes = emit.constant(Tensor::vector(&[0, 1, 2])?)?;
            let mean = if is_training { emit.op("Mean", &[it[0], axes])? } else { it[3] };
            let centred = emit.op("Sub", &[it[0], mean])?;
            let squares = emit.op("Square", &[centred])?;
            let variance = if is_training { emit.op("Mean", &[squares, axes])? } else { it[4] };
            let padded = with_number(emit, "AddV2", variance, 0.125)?;
            let deviation = emit.op("Sqrt", &[padded])?;
            let gain = emit.op("RealDiv", &[it[1], deviation])?;
            let scaled = emit.op("Mul", &[centred, gain])?;
            Ok(vec![emit.op("AddV2", &[scaled, it[2]])?])
        });
    }
}

#[test]
fn local_response_normalization() {
    let attrs = [("depth_radius", 1.into()), ("beta", 0.75.into())];
    check("LRN", &[x(&[1, 2, 1, 5])], &attrs, &|emit, it| {
        let neighbours =
            matrix(emit, [5, 5], |row, column| f64::from((row - column).abs() <= 1.0))?;
        let squares = emit.op("Square", it)?;
        let sums = emit.op("BatchMatMulV2", &[squares, neighbours])?;
        let norms = with_number(emit, "AddV2", sums, 1.0)?;
        let gains = with_number(emit, "Pow", norms, -0.75)?;
        Ok(vec![emit.op("Mul", &[it[0], gains])?])
    });
}

/// Three pixels become five, with the corners aligned, so the samples are half a pixel apart.
#[test]
fn resizing() {
    let linear: fn(f64) -> f64 = |distance| (1.0 - distance).max(0.0);
    let cubic: fn(f64) -> f64 = |distance| match distance {
        ..1.0 => (1.25 * distance - 2.25) * distance * distance + 1.0,
        ..2.0 => -0.75 * (distance - 1.0) * (distance - 2.0).powi(2),
        _ => 0.0,
    };
    for (op, kernel) in [("ResizeBilinear", linear), ("ResizeBicubic", cubic)] {
        let inputs = [x(&[1, 3, 3, 2]), ints(&[5, 5])];
        check(op, &inputs, &[("align_corners", true.into())], &|emit, it| {
            // Beyond the edge, the pixel at the edge repeats.
            let weights = matrix(emit, [5, 3], |sample, pixel| {
                let taps = (-2..5).map(f64::from).filter(|tap| tap.clamp(0.0, 2.0) == pixel);
                taps.map(|tap| kernel((sample / 2.0 - tap).abs())).sum()
            })?;
            let rows =
                emit.op_with("Einsum", &[weights, it[0]], &[("equation", "ph,bhwc->bpwc".into())])?;
            Ok(vec![emit.op_with(
                "Einsum",
                &[weights, rows],
                &[("equation", "qw,bpwc->bpqc".into())],
            )?])
        });
    }
}
