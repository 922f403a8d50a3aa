//! A version stored as one integer, by a formula that the user states.

use anyhow::Result;

use crate::error::usage;
use crate::version::preprocessor::{integer, tokens};

/// What one step of major, minor and patch adds to the packed number.
pub(super) struct Packing([u64; 3]);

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

    pub(super) fn unpack(&self, mut packed: u64) -> [u64; 3] {
        self.0.map(|weight| {
            let number = packed / weight;
            packed %= weight;
            number
        })
    }
}
