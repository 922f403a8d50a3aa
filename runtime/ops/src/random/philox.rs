//! The Philox 4x32-10 generator of Salmon, Moraes, Dror and Shaw (2011).

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
const ROUNDS: usize = 10;

/// A stream of blocks of four random words. Any block can be reached at once.
#[derive(Clone, Copy)]
pub(super) struct Philox {
    pub key: u64,
    pub counter: u128,
}

impl Philox {
    pub fn skip(self, blocks: u128) -> Self {
        Self { counter: self.counter.wrapping_add(blocks), ..self }
    }

    pub fn next_block(&mut self) -> [u32; 4] {
        let mut key = [self.key as u32, (self.key >> 32) as u32];
        let mut words = [0, 32, 64, 96].map(|shift| (self.counter >> shift) as u32);
        for _ in 0..ROUNDS {
            let (low, high) =
                (MULTIPLIERS[0] * u64::from(words[0]), MULTIPLIERS[1] * u64::from(words[2]));
            words = [
                (high >> 32) as u32 ^ words[1] ^ key[0],
                high as u32,
                (low >> 32) as u32 ^ words[3] ^ key[1],
                low as u32,
            ];
            key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
        }
        *self = self.skip(1);
        words
    }
}
