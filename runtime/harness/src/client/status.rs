//! A `TF_Status` that is not OK, as an error.

use std::{error, fmt};

const NAMES: &str = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND \
    ALREADY_EXISTS PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE \
    UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub i32);

impl Code {
    pub const OK: Self = Self(0);
    pub const INVALID_ARGUMENT: Self = Self(3);
    pub const NOT_FOUND: Self = Self(5);
    pub const ALREADY_EXISTS: Self = Self(6);
    pub const FAILED_PRECONDITION: Self = Self(9);
    pub const ABORTED: Self = Self(10);
    pub const OUT_OF_RANGE: Self = Self(11);
    pub const UNIMPLEMENTED: Self = Self(12);
    pub const INTERNAL: Self = Self(13);

    /// The code that a call ended with. An error that is no status stays an error.
    pub fn of<T>(result: anyhow::Result<T>) -> anyhow::Result<Self> {
        match result {
            Ok(_) => Ok(Self::OK),
            Err(error) => Self::behind(&error).ok_or(error),
        }
    }

    pub fn behind(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<Status>().map(|status| status.code)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.split_whitespace().nth(self.0 as usize) {
            Some(name) => f.write_str(name),
            None => write!(f, "the code {}", self.0),
        }
    }
}

#[derive(Debug)]
pub struct Status {
    pub code: Code,
    pub message: String,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl error::Error for Status {}
