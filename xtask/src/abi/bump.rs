//! Which part of the version a change to the ABI must raise.

use std::fmt;

use serde::Serialize;

use super::compare::Verdict;
use crate::version::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Bump {
    Patch,
    Minor,
    Major,
}

impl Bump {
    /// Before 1.0.0 the minor number marks breaks, as it does for Cargo.
    pub(super) fn required(verdict: Verdict, released: &Version) -> Bump {
        match (verdict, released.numbers()[0]) {
            (Verdict::Break, 1..) => Bump::Major,
            (Verdict::Break, _) | (Verdict::Addition, 1..) => Bump::Minor,
            _ => Bump::Patch,
        }
    }

    /// The part that `next` raises, if any.
    pub(super) fn between(released: &Version, next: &Version) -> Option<Bump> {
        let pairs = released.numbers().into_iter().zip(next.numbers());
        let mut parts = pairs.zip([Bump::Major, Bump::Minor, Bump::Patch]);
        parts.find(|((old, new), _)| old != new).filter(|((old, new), _)| new > old).map(|it| it.1)
    }

    /// The bump that leads to a version with these numbers.
    pub(super) fn leading_to(version: &Version) -> Bump {
        match version.numbers() {
            [_, 0, 0] => Bump::Major,
            [_, _, 0] => Bump::Minor,
            _ => Bump::Patch,
        }
    }

    pub(super) fn after(self, released: &Version) -> String {
        let [major, minor, patch] = released.numbers();
        match self {
            Bump::Major => format!("{}.0.0", major.saturating_add(1)),
            Bump::Minor => format!("{major}.{}.0", minor.saturating_add(1)),
            Bump::Patch => format!("{major}.{minor}.{}", patch.saturating_add(1)),
        }
    }
}

impl fmt::Display for Bump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
