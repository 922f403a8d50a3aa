use runnel::Code::{InvalidArgument, ResourceExhausted};
use runnel::internal::{self, core};

use crate::{assert_fails, fetch, int, session};

const LIST: &str = "
    n = Placeholder() dtype=int32
    any = Const() dtype=int32 value=int32<>:-1
    zero = Const() dtype=int32 value=int32<>:0
    five = Const() dtype=float value=float<>:5
    blank = TensorListReserve(any, n) element_dtype=float shape_type=int32
    set = TensorListSetItem(blank, zero, five) element_dtype=float
    pushed = TensorListPushBack(set, five) element_dtype=float
    sum = AddN(set, blank, set) T=variant N=3
    zeros = ZerosLike(set) T=variant
    blank/all = TensorListStack(blank, any) element_dtype=float
    set/all = TensorListStack(set, any, ^pushed) element_dtype=float
    pushed/all = TensorListStack(pushed, any) element_dtype=float
    sum/all = TensorListStack(sum, any) element_dtype=float
    zeros/all = TensorListStack(zeros, any) element_dtype=float";

#[test]
fn lists_are_values_whose_unset_elements_read_as_zeros() {
    let session = session(LIST);
    let all = |n, name| fetch(&session, &[("n", &int(n))], &format!("{name}/all"));
    assert_eq!(all(2, "set").unwrap(), [5.0, 0.0]);
    assert_eq!(all(2, "pushed").unwrap(), [5.0, 0.0, 5.0]);
    assert_eq!(all(2, "sum").unwrap(), [10.0, 0.0]);
    assert_eq!(all(2, "zeros").unwrap(), [0.0, 0.0]);
    assert_fails(all(2, "blank"), InvalidArgument, "not fully known");
    assert_fails(all(0, "set"), InvalidArgument, "index 0 is out of range");
    assert_fails(all(-1, "set"), InvalidArgument, "negative");
    assert_fails(all(i32::MAX, "set"), ResourceExhausted, "the limit is");
}

/// Pushes `n` times in a loop, either a number or the list itself.
fn pushing(dtype: &str, item: &str) -> runnel::Session {
    session(&format!(
        "n = Placeholder() dtype=int32
        any = Const() dtype=int32 value=int32<>:-1
        empty = EmptyTensorList(any, any) element_dtype={dtype} shape_type=int32
        loop = While(n, empty) T=[int32,variant] cond=@left body=@push
        fn left(i: int32, list: variant) -> (go: int32)
          return go=i
        fn push(i: int32, list: variant) -> (next: int32, longer: variant)
          one = Const() dtype=int32 value=int32<>:1
          less = Sub(i, one:output:0) T=int32
          pushed = TensorListPushBack(list, {item}) element_dtype={dtype}
          return next=less:z:0 longer=pushed:output_handle:0"
    ))
}

#[test]
fn a_loop_fills_its_list_in_place() {
    let session = pushing("int32", "i");
    let [n, empty, full] = ["n", "empty", "loop:1"]
        .map(|name| internal::read(session.graph()).find_port(name).unwrap());
    let address = |list: &core::Tensor| list.items::<core::Handle>().unwrap().as_ptr();
    let list = internal::run(&session, vec![], &[empty], &[]).unwrap().remove(0);
    let before = address(&list);
    let feeds = vec![(n, core::Tensor::scalar(101).unwrap()), (empty, list)];
    assert_eq!(address(&internal::run(&session, feeds, &[full], &[]).unwrap()[0]), before);
}

#[test]
fn lists_cannot_nest_without_end() {
    let result = pushing("variant", "list").run(&[("n", &int(100_000))], &["loop"]);
    assert_fails(result, InvalidArgument, "nested");
}

#[test]
fn an_array_element_is_written_once_and_read_once() {
    let session = session(
        "n = Placeholder() dtype=int32
        zero = Const() dtype=int32 value=int32<>:0
        five = Const() dtype=float value=float<>:5
        array = TensorArrayV3(n) dtype=float
        write = TensorArrayWriteV3(array, zero, five, array:1) T=float
        rewrite = TensorArrayWriteV3(array, zero, five, write) T=float
        read = TensorArrayReadV3(array, zero, write) dtype=float
        reread = TensorArrayReadV3(array, zero, read) dtype=float",
    );
    let run = |n, name| fetch(&session, &[("n", &int(n))], name);
    assert_eq!(run(1, "read").unwrap(), [5.0]);
    assert_fails(run(0, "read"), InvalidArgument, "out of range");
    assert_fails(run(1, "rewrite"), InvalidArgument, "already written");
    assert_fails(run(1, "reread"), InvalidArgument, "clear_after_read");
}
