//! A version stored as one integer, by a formula that the user states.

use anyhow::Result;

use crate::error::usage;
use crate::version::preprocessor::{integer, tokens};

/// What one step of major, minor and patch adds to the packed number.
#[derive(Clone, Copy)]
pub(super) struct Packing([u64; 3]);

const USUAL_DECIMAL: &[[u64; 3]] = &[
    [100, 10, 1],
    [1000, 100, 1],
    [10_000, 100, 1],
    [100_000, 100, 1],
    [1_000_000, 1000, 1],
    [1_000_000, 10_000, 100],
];
const USUAL_HEX: &[[u64; 3]] =
    &[[1 << 12, 1 << 8, 1 << 4], [1 << 16, 1 << 8, 1], [1 << 24, 1 << 16, 1 << 8]];

impl Packing {
    /// Reads a C expression in `major`, `minor` and `patch`.
    pub(super) fn parse(formula: &str) -> Result<Packing> {
        let value = |[major, minor, patch]: [&str; 3]| {
            let sum =
                formula.replace("major", major).replace("minor", minor).replace("patch", patch);
            u64::try_from(integer(&tokens(&sum))?).ok()
        };
        let weights = || {
            let [major, minor, patch] =
                [value(["1", "0", "0"])?, value(["0", "1", "0"])?, value(["0", "0", "1"])?];
            let is_positional = major > minor && minor > patch && patch > 0;
            (is_positional && value(["0"; 3])? == 0).then_some([major, minor, patch])
        };
        weights().map(Packing).ok_or_else(|| {
            usage(
                format!("`{formula}` does not pack three numbers into one"),
                "write it like `major*10000 + minor*100 + patch` or `major<<16 | minor<<8 | patch`",
            )
        })
    }

    /// The usual packings that make `packed` of `numbers`.
    pub(super) fn that_give(packed: u64, numbers: [u64; 3], is_hex: bool) -> Vec<Packing> {
        let usual = if is_hex { USUAL_HEX } else { USUAL_DECIMAL };
        usual.iter().copied().map(Packing).filter(|it| it.pack(numbers) == Some(packed)).collect()
    }

    /// `None` if a number would spill into its neighbour.
    pub(super) fn pack(&self, numbers: [u64; 3]) -> Option<u64> {
        let mut terms = self.0.into_iter().zip(numbers);
        let packed =
            terms.try_fold(0_u64, |sum, (weight, it)| sum.checked_add(weight.checked_mul(it)?))?;
        (self.unpack(packed) == numbers).then_some(packed)
    }

    pub(super) fn unpack(&self, mut packed: u64) -> [u64; 3] {
        self.0.map(|weight| {
            let number = packed / weight;
            packed %= weight;
            number
        })
    }
}
