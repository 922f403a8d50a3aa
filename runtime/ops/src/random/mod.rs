//! Random tensors. Given a seed, they hold the numbers that TensorFlow's CPU kernels draw.

mod distribution;
mod philox;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use runnel_core::{
    Kernel, KernelContext, KernelSetup, Op, Result, Shape, ShapeContext, Tensor, ensure, error,
    invalid,
};

use self::distribution::{Distribution, RESERVE};
use self::philox::Philox;
use crate::support::CpuContext;

pub(crate) const OPS: &[Op] = &[
    RANDOM_UNIFORM,
    RANDOM_STANDARD_NORMAL,
    TRUNCATED_NORMAL,
    STATELESS_RANDOM_UNIFORM_V2,
    STATELESS_RANDOM_NORMAL_V2,
    STATELESS_RANDOM_GET_KEY_COUNTER,
];

const RANDOM_UNIFORM: Op = Op::new("RandomUniform")
    .inputs(&["shape: T"])
    .outputs(&["output: dtype"])
    .attrs(&[
        "seed: int = 0",
        "seed2: int = 0",
        "dtype: {half, bfloat16, float, double}",
        "T: {int32, int64}",
    ])
    .stateful()
    .shape(requested_shape)
    .cpu_with(|setup| Generator::build(setup, Distribution::Uniform))
    .no_gradient();

const RANDOM_STANDARD_NORMAL: Op = RANDOM_UNIFORM
    .renamed("RandomStandardNormal")
    .cpu_with(|setup| Generator::build(setup, Distribution::Normal));

const TRUNCATED_NORMAL: Op = RANDOM_UNIFORM
    .renamed("TruncatedNormal")
    .cpu_with(|setup| Generator::build(setup, Distribution::TruncatedNormal));

fn requested_shape(cx: &mut ShapeContext) -> Result<()> {
    cx.input(0).with_rank(1)?;
    cx.set_output(0, cx.input_as_shape(0)?)
}

fn output_shape(cx: &KernelContext) -> Result<Shape> {
    cx.input(0).dims::<1>("the shape")?;
    Shape::from_signed(&cx.input(0).to_ints()?)
}

/// A kernel whose every run takes the next stretch of one stream.
struct Generator {
    distribution: Distribution,
    stream: Philox,
    values_drawn: AtomicU64,
}

impl Generator {
    fn build(setup: &KernelSetup, distribution: Distribution) -> Result<Box<dyn Kernel>> {
        let seeds = match [setup.attr::<i64>("seed")?, setup.attr("seed2")?] {
            // The hasher's keys come from the operating system.
            [0, 0] => [0, 1].map(|index| RandomState::new().hash_one(index)),
            seeds => seeds.map(i64::cast_unsigned),
        };
        let stream = Philox { key: seeds[0], counter: u128::from(seeds[1]) << 64 };
        Ok(Box::new(Self { distribution, stream, values_drawn: AtomicU64::new(0) }))
    }
}

impl Kernel for Generator {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        let shape = output_shape(cx)?;
        let drawn = self.values_drawn.fetch_add(shape.element_count() as u64, Ordering::Relaxed);
        let stream = self.stream.skip(u128::from(drawn) * RESERVE as u128);
        cx.set_output(0, self.distribution.draw(cx.pool(), stream, cx.output_dtype(0), &shape)?)
    }
}

const STATELESS_RANDOM_UNIFORM_V2: Op = Op::new("StatelessRandomUniformV2")
    .inputs(&["shape: Tshape", "key: uint64", "counter: uint64", "alg: int32"])
    .outputs(&["output: dtype"])
    .attrs(&["dtype: {half, bfloat16, float, double} = float", "Tshape: {int32, int64} = int32"])
    .shape(|cx| {
        cx.input(1).with_rank(1)?;
        cx.input(2).with_rank(1)?;
        cx.input(3).with_rank(0)?;
        requested_shape(cx)
    })
    .cpu(|cx| draw_stateless(cx, Distribution::Uniform))
    .no_gradient();

const STATELESS_RANDOM_NORMAL_V2: Op = STATELESS_RANDOM_UNIFORM_V2
    .renamed("StatelessRandomNormalV2")
    .cpu(|cx| draw_stateless(cx, Distribution::Normal));

const PHILOX: i32 = 1;
const THREEFRY: i32 = 2;
const AUTO_SELECT: i32 = 3;

fn draw_stateless(cx: &mut KernelContext, distribution: Distribution) -> Result<()> {
    let [key, counter, algorithm] = [1, 2, 3].map(|index| cx.input(index));
    algorithm.dims::<0>("alg")?;
    match algorithm.to_scalar()? {
        PHILOX | AUTO_SELECT => {}
        THREEFRY => {
            return Err(error!(Unimplemented, "there is no ThreeFry generator: use Philox"));
        }
        other => return Err(invalid!("{other} is not a random number algorithm")),
    }
    ensure!(key.shape()[..] == [1], "the key must have shape [1], not {}", key.shape());
    let (1, &[low, high, ..]) = (counter.rank(), counter.as_slice::<u64>()?) else {
        return Err(invalid!("the counter must be a vector of 2 or more, not {}", counter.shape()));
    };
    let stream = Philox { key: key.to_scalar()?, counter: join(low, high) };
    cx.set_output(0, distribution.draw(cx.pool(), stream, cx.output_dtype(0), &output_shape(cx)?)?)
}

fn join(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

const STATELESS_RANDOM_GET_KEY_COUNTER: Op = Op::new("StatelessRandomGetKeyCounter")
    .inputs(&["seed: Tseed"])
    .outputs(&["key: uint64", "counter: uint64"])
    .attrs(&["Tseed: {int32, int64} = int64"])
    .shape(|cx| {
        cx.input(0).merge(&[Some(2)].into())?;
        cx.set_output(0, [Some(1)])?;
        cx.set_output(1, [Some(2)])
    })
    .cpu(scramble_seed)
    .no_gradient();

/// The key with which TensorFlow turns a seed of any quality into a key and a counter.
const SCRAMBLING_KEY: u64 = 0x0246_1E29_3EC8_F720;

fn scramble_seed(cx: &mut KernelContext) -> Result<()> {
    let seed = cx.input(0);
    ensure!(seed.shape()[..] == [2], "the seed must have shape [2], not {}", seed.shape());
    let seed = seed.to_ints()?;
    let counter = join(seed[0].cast_unsigned(), seed[1].cast_unsigned());
    let words = Philox { key: SCRAMBLING_KEY, counter }.next_block().map(u64::from);
    cx.set_output(0, Tensor::vector(&[words[1] << 32 | words[0]])?)?;
    cx.set_output(1, Tensor::vector(&[0, words[3] << 32 | words[2]])?)
}
