use fastrand::Rng;
use runnel_cpu::{Attention, Heads};

use crate::maths::assert_close;
use crate::{for_each_case, pick, random_values};

/// Lays out `sizes` with the axes in any order, some of which repeat.
fn random_layout(rng: &mut Rng, sizes: [usize; 4]) -> (Vec<f32>, [usize; 4]) {
    let (mut order, mut strides, mut len) = ([3, 2, 1, 0], [0; 4], 1);
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    for axis in order {
        if rng.u8(..6) > 0 {
            (strides[axis], len) = (len, len * sizes[axis]);
        }
    }
    (random_values(rng, len), strides)
}

fn at<T: Copy>(heads: Heads<T>, index: [usize; 4]) -> T {
    heads.data[(0..4).map(|axis| index[axis] * heads.strides[axis]).sum::<usize>()]
}

fn reference(it: &Attention, [example, head, query]: [usize; 3]) -> Vec<f64> {
    let get = |heads, row, col| f64::from(at::<f32>(heads, [example, head, row, col]));
    let is_kept = |key| it.keep.is_none_or(|keep| at(keep, [example, head, query, key]));
    let logit = |key| {
        let dot: f64 = (0..it.depth).map(|i| get(it.query, query, i) * get(it.key, key, i)).sum();

        let bias = it.bias.map_or(0.0, |bias| get(bias, query, key));
        if is_kept(key) { dot * f64::from(it.scale) + bias } else { it.fill.into() }
    };
    let logits: Vec<_> = (0..it.keys).map(logit).collect();
    let greatest = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let weights: Vec<_> = logits.iter().map(|logit| (logit - greatest).exp()).collect();
    let total: f64 = weights.iter().sum();
    let share =
        |key: usize| if is_kept(key) || !it.clears_masked { weights[key] / total } else { 0.0 };
    let mixed = |col| (0..it.keys).map(|key| share(key) * get(it.value, key, col)).sum();
    (0..it.value_depth).map(mixed).collect()
}

#[test]
fn attention_in_any_layout_and_with_any_masks() {
    for_each_case(20, |cpu, rng| {
        let (examples, heads) = (rng.usize(1..3), rng.usize(1..4));
        let (queries, keys) = (pick(rng, &[1, 5, 25, 50]), pick(rng, &[1, 7, 16, 67]));
        let (depth, value_depth) = (pick(rng, &[1, 8, 21]), pick(rng, &[1, 9, 32]));
        let [query, key, value, bias, keep] = [
            [queries, depth],
            [keys, depth],
            [keys, value_depth],
            [queries, keys],
            [queries, keys],
        ]
        .map(|[rows, cols]| random_layout(rng, [examples, heads, rows, cols]));
        let kept: Vec<_> = keep.0.iter().map(|&x| x > -0.5).collect();
        let [query, key, value, bias] =
            [&query, &key, &value, &bias].map(|(data, strides)| Heads { data, strides: *strides });
        let attention = Attention {
            examples,
            heads,
            queries,
            keys,
            depth,
            value_depth,
            query,
            key,
            value,
            scale: pick(rng, &[1.0, -0.3]),
            bias: rng.bool().then_some(bias),
            keep: rng.bool().then_some(Heads { data: &kept, strides: keep.1 }),
            fill: pick(rng, &[0.5, -1e9, -2.4e38, f32::NEG_INFINITY]),
            clears_masked: rng.bool(),
            interleaves_heads: rng.bool(),
        };
        let mut out = vec![9.0; examples * heads * queries * value_depth];
        cpu.attend(&attention, &mut out).unwrap();
        for (row, actual) in out.chunks(value_depth).enumerate() {
            let (example, row) = (row / (heads * queries), row % (heads * queries));
            let [head, query] = match attention.interleaves_heads {
                true => [row % heads, row / heads],
                false => [row / queries, row % queries],
            };
            for (&actual, expected) in
                actual.iter().zip(reference(&attention, [example, head, query]))
            {
                assert_close(row as f32, actual, expected, 0.0, 4e-6);
            }
        }
    });
}
