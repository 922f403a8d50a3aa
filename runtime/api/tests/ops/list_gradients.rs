//! The gradients of the list ops. Each check goes from a matrix through a list and back.

use runnel::internal::core::{Attrs, DType, Emit, Result, Tensor, Value};

use crate::finite_differences::{Compute, Subject, x};

/// Applies a list op, with `numbers` as its last inputs. One number stands for a scalar.
fn list_op(
    emit: &mut dyn Emit,
    op: &str,
    inputs: &[Value],
    numbers: &[&[i32]],
) -> Result<Vec<Value>> {
    let mut inputs = inputs.to_vec();
    for &numbers in numbers {
        let tensor =
            if let [one] = numbers { Tensor::scalar(*one) } else { Tensor::vector(numbers) };
        inputs.push(emit.constant(tensor?)?);
    }
    let dtype = (op != "Resize").then(|| ("element_dtype", DType::F64.into()));
    emit.apply(&format!("TensorList{op}"), &inputs, Attrs::from_iter(dtype))
}

const ANY_SHAPE: &[i32] = &[-1];

/// `change` gets a list of three pairs, a pair and two rows of pairs. Any list that it returns is
/// stacked.
#[track_caller]
fn check(name: &str, change: Compute) {
    let compute: Compute = &|emit, inputs| {
        let squares = emit.op("Square", &inputs[..1])?;
        let list = list_op(emit, "FromTensor", &[squares], &[ANY_SHAPE])?[0];
        let mut outputs = change(emit, &[list, inputs[1], inputs[2]])?;
        for output in &mut outputs {
            if emit.dtype(*output) == DType::Variant {
                *output = list_op(emit, "Stack", &[*output], &[ANY_SHAPE])?[0];
            }
        }
        Ok(outputs)
    };
    Subject { library: &[], inputs: &[x(&[3, 2]), x(&[2]), x(&[2, 2])], compute }.check(name, 2);
}

#[test]
fn single_elements() {
    check("PushBack", &|emit, it| list_op(emit, "PushBack", &it[..2], &[]));
    check("PopBack", &|emit, it| list_op(emit, "PopBack", &it[..1], &[ANY_SHAPE]));
    check("GetItem", &|emit, it| list_op(emit, "GetItem", &it[..1], &[&[1], ANY_SHAPE]));
    check("SetItem", &|emit, it| {
        let index = emit.constant(Tensor::scalar(1)?)?;
        list_op(emit, "SetItem", &[it[0], index, it[1]], &[])
    });
    for size in [2, 5] {
        check("Resize", &|emit, it| list_op(emit, "Resize", &it[..1], &[&[size]]));
    }
}

#[test]
fn blocks() {
    check("Gather", &|emit, it| list_op(emit, "Gather", &it[..1], &[&[2, 0, 2], ANY_SHAPE]));
    check("Scatter", &|emit, it| list_op(emit, "ScatterV2", &it[2..], &[&[2, 0], ANY_SHAPE, &[4]]));
    check("ScatterInto", &|emit, it| {
        list_op(emit, "ScatterIntoExistingList", &[it[0], it[2]], &[&[3, 0]])
    });
    check("Split and Concat", &|emit, it| {
        let joined = list_op(emit, "Concat", &it[..1], &[])?[0];
        let lengths = emit.constant(Tensor::vector(&[1_i64, 3, 2])?)?;
        let inputs = [joined, emit.constant(Tensor::scalar(-1)?)?, lengths];
        let parts = list_op(emit, "Split", &inputs, &[])?;
        list_op(emit, "GetItem", &parts, &[&[1], ANY_SHAPE])
    });
}
