//! FarmHash's Fingerprint64, which models use to pick rows of their embeddings.
//!
//! The `farmhash` crate gives other values when the length is 128 or a greater multiple of 64.

use std::num::Wrapping;

use runnel_core::Op;

use super::{elementwise, map_strings};

pub(super) const STRING_TO_HASH_BUCKET_FAST: Op = elementwise("StringToHashBucketFast")
    .outputs(&["output: int64"])
    .attrs(&["num_buckets: int >= 1"])
    .cpu(|cx| {
        let buckets = cx.attr::<usize>("num_buckets")? as u64;
        map_strings(cx, &|text| Ok((fingerprint(text).0 % buckets) as i64))
    });

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);
const BLOCK: usize = 64;

/// The little-endian number in `N` bytes.
fn read<const N: usize>(bytes: &[u8], at: usize) -> Word {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes[at..at + N]);
    Wrapping(u64::from_le_bytes(word))
}

fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn spread(word: Word) -> Word {
    word ^ (word >> 47)
}

fn merge(a: Word, b: Word, factor: Word) -> Word {
    spread((b ^ spread((a ^ b) * factor)) * factor) * factor
}

/// Turns four words into the two to merge.
fn halve([a, b, c, d]: [Word; 4], salt: Word) -> (Word, Word) {
    (rotate(a + b, 43) + rotate(c, 30) + d, a + rotate(b + salt, 18) + c)
}

fn fingerprint(bytes: &[u8]) -> Word {
    let (len, word) = (bytes.len(), |at| read::<8>(bytes, at));
    let size = Wrapping(len as u64);
    let factor = K2 + size + size;
    let ends = |first| halve([first, word(8), word(len - 8) * factor, word(len - 16) * K2], K2);
    let (a, b) = match len {
        0 => return K2,
        1..4 => {
            let [first, middle, last] = [0, len / 2, len - 1].map(|at| read::<1>(bytes, at));
            return spread(((first + (middle << 8)) * K2) ^ ((size + (last << 2)) * K0)) * K2;
        }
        4..8 => (size + (read::<4>(bytes, 0) << 3), read::<4>(bytes, len - 4)),
        8..=16 => {
            let (first, last) = (word(0) + K2, word(len - 8));
            (rotate(last, 37) * factor + first, (rotate(first, 25) + last) * factor)
        }
        17..=32 => ends(word(0) * K1),
        33..=BLOCK => {
            let first = word(0) * K2;
            let (a, b) = ends(first);
            let tail = [a + word(len - 32), merge(a, b, factor) + word(len - 24)];
            halve([word(16) * factor, word(24), tail[0] * factor, tail[1] * factor], first)
        }
        _ => return fingerprint_blocks(bytes),
    };
    merge(a, b, factor)
}

#[derive(Default)]
struct State {
    x: Word,
    y: Word,
    z: Word,
    v: (Word, Word),
    w: (Word, Word),
}

impl State {
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let word = |index: usize| read::<8>(block, 8 * index);
        let half = |from: usize, a: Word, b: Word| {
            let (start, last) = (a + word(from), word(from + 3));
            let sum = start + word(from + 1) + word(from + 2);
            (sum + last, rotate(b + start + last, 21) + rotate(sum, 44) + start)
        };
        let Self { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v.0 + word(1), 37) * factor) ^ (w.1 * weight);
        let y = rotate(y + v.1 + word(6), 42) * factor + v.0 * weight + word(5);
        let z = rotate(z + w.0, 33) * factor;
        let (v, w) = (half(0, v.1 * factor, x + w.0), half(4, z + w.1, y + word(2)));
        *self = Self { x: z, y, z: x, v, w };
    }
}

fn fingerprint_blocks(bytes: &[u8]) -> Word {
    let (seed, offset) = (Wrapping(81), Wrapping(113));
    let y = seed * K1 + offset;
    let (x, z) = (seed * K2 + read::<8>(bytes, 0), spread(y * K2 + offset) * K2);
    let mut state = State { x, y, z, ..State::default() };
    // The last block ends with the input, and may overlap the one before.
    let (blocks, rest) = bytes[..bytes.len() - 1].as_chunks::<BLOCK>();
    blocks.iter().for_each(|block| state.absorb(block, K1, Wrapping(1)));
    let factor = K1 + ((state.z & Wrapping(0xff)) << 1);
    state.w.0 += rest.len() as u64;
    state.v.0 += state.w.0;
    state.w.0 += state.v.0;
    state.absorb(&bytes[bytes.len() - BLOCK..], factor, Wrapping(9));
    let State { x, y, z, v, w } = state;
    merge(merge(v.0, w.0, factor) + spread(y) * K0 + z, merge(v.1, w.1, factor) + x, factor)
}
