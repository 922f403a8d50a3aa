//! Ops that move elements, at sizes that are shared among threads, and at sizes that are absurd.

use runnel::Code::InvalidArgument;
use runnel::{Result, Session, SessionOptions, Tensor, internal};

use crate::{assert_fails, import};

const DIMS: [usize; 3] = [7, 131, 67];

/// Runs the node `y`, where each element of `x` is its own position.
fn run(nodes: &str, dims: &[usize], longs: &[(&str, &[usize], &[i64])]) -> Result<Tensor> {
    let positions: Vec<_> = (0..dims.iter().product::<usize>() as i32).collect();
    let mut text = format!("x = Placeholder() dtype=int32\n{nodes}");
    let mut feeds = vec![("x", Tensor::new(dims, &positions)?)];
    for &(name, dims, values) in longs {
        text += &format!("\n{name} = Placeholder() dtype=int64");
        feeds.push((name, Tensor::new(dims, values)?));
    }
    let feeds: Vec<_> = feeds.iter().map(|(name, tensor)| (*name, tensor)).collect();
    let session = Session::new(&import(&text).unwrap(), &SessionOptions::new().threads(3))?;
    Ok(session.run(&feeds, &["y"])?.remove(0))
}

/// Checks that each element came from the place in `x` that `origin` gives.
#[track_caller]
fn check_origins(
    output: Result<Tensor>,
    dims: [usize; 3],
    origin: impl Fn([usize; 3]) -> [usize; 3],
) {
    let output = output.unwrap();
    assert_eq!(output.shape(), dims);
    for (at, &value) in output.as_slice::<i32>().unwrap().iter().enumerate() {
        let [a, b, c] = origin([at / dims[2] / dims[1], at / dims[2] % dims[1], at % dims[2]]);
        assert_eq!(value as usize, (a * DIMS[1] + b) * DIMS[2] + c, "element {at}");
    }
}

#[test]
fn every_transpose_of_a_large_tensor() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let perm = order.map(|axis| axis as i64);
        let output = run("y = Transpose(x, p) T=int32 Tperm=int64", &DIMS, &[("p", &[3], &perm)]);
        check_origins(output, order.map(|axis| DIMS[axis]), |index| {
            [0, 1, 2].map(|axis| index[order.iter().position(|&from| from == axis).unwrap()])
        });
    }
}

#[test]
fn a_large_concatenation_along_each_axis() {
    for axis in 0..3 {
        let node = "y = ConcatV2(x, x, a) N=2 T=int32 Tidx=int64";
        let mut dims = DIMS;
        dims[axis] *= 2;
        check_origins(run(node, &DIMS, &[("a", &[], &[axis as i64])]), dims, |index| {
            [0, 1, 2].map(|axis| index[axis] % DIMS[axis])
        });
    }
}

#[test]
fn a_large_gather_with_indices_for_each_batch_entry() {
    let picks: Vec<i64> = (0..7 * 50).map(|at| at * 13 % 67).collect();
    let node = "y = GatherV2(x, i, a) Tparams=int32 Tindices=int64 Taxis=int64 batch_dims=1";
    let output = run(node, &DIMS, &[("i", &[7, 50], &picks), ("a", &[], &[2])]);
    check_origins(output, [7, 131, 50], |[a, b, c]| [a, b, picks[a * 50 + c] as usize]);
}

#[test]
fn sizes_that_overflow_are_errors() {
    const MAX: i64 = i64::MAX;
    let refused = |node, longs: &[(&str, &[usize], &[i64])], fragment| {
        assert_fails(run(node, &[2, 2], longs), InvalidArgument, fragment);
    };
    let tile = "y = Tile(x, a) T=int32 Tmultiples=int64";
    refused(tile, &[("a", &[2], &[MAX, 1])], "too large");
    refused(tile, &[("a", &[2], &[1 << 40, 1 << 40])], "too large");
    let pad = "y = Pad(x, a) T=int32 Tpaddings=int64";
    refused(pad, &[("a", &[2, 2], &[MAX, MAX, 0, 0])], "too large");
    let slice = "y = Slice(x, a, b) T=int32 Index=int64";
    refused(slice, &[("a", &[2], &[1, 0]), ("b", &[2], &[MAX, 1])], "the slice reaches");
    let split = "y = SplitV(x, a, b) T=int32 num_split=3\nb = Const() dtype=int32 value=int32<>:0";
    refused(split, &[("a", &[3], &[MAX, MAX, 4])], "too large");
}

#[test]
fn known_sizes_survive_slicing_and_packing() {
    let graph = import(
        "x = Placeholder() dtype=float shape=<?,3,4>
         zero = Const() dtype=int32 value=int32<>:0
         one = Const() dtype=int32 value=int32<1>:1
         two = Const() dtype=int32 value=int32<1>:2
         sizes = Shape(x) T=float
         each = Unpack(sizes) T=int32 num=3
         first = GatherV2(sizes, zero, zero) Tparams=int32 Tindices=int32 Taxis=int32
         packed = Pack(each:2, first) T=int32 N=2
         reversed = StridedSlice(sizes, one, one, back) T=int32 Index=int32 end_mask=1
         back = Const() dtype=int32 value=int32<1>:-1
         tail = Slice(sizes, one, two) T=int32 Index=int32
         all = ConcatV2(packed, reversed, tail, zero) T=int32 N=3
         y = Fill(all, zero) T=int32",
    )
    .unwrap();
    let graph = internal::read(&graph);
    assert_eq!(graph.facts(graph.find_port("y").unwrap()).shape.to_string(), "[4,?,3,?,3,4]");
}
