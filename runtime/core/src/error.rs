//! Errors, with TensorFlow's status codes.

use std::fmt;

/// The result of anything in the runtime that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $number:literal, $name:literal;)*) => {
        /// Why an operation failed. The numbers are those of `TF_Code`; callers branch on them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])* $variant = $number,)*
        }

        impl Code {
            /// The code with this `TF_Code` number. `TF_OK` is not an error, so it has none.
            pub fn from_number(number: i32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for Code {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $name,)*
                })
            }
        }
    };
}

codes! {
    /// The caller gave up on the work.
    Cancelled = 1, "CANCELLED";
    /// No other code fits.
    Unknown = 2, "UNKNOWN";
    /// The request is wrong, whatever state the system is in.
    InvalidArgument = 3, "INVALID_ARGUMENT";
    /// The time allowed ran out.
    DeadlineExceeded = 4, "DEADLINE_EXCEEDED";
    /// A file, op, node or other named thing does not exist.
    NotFound = 5, "NOT_FOUND";
    /// The thing to create is there already.
    AlreadyExists = 6, "ALREADY_EXISTS";
    /// Access was refused.
    PermissionDenied = 7, "PERMISSION_DENIED";
    /// Memory or another resource ran out.
    ResourceExhausted = 8, "RESOURCE_EXHAUSTED";
    /// Something else has to happen first, such as initializing a variable.
    FailedPrecondition = 9, "FAILED_PRECONDITION";
    /// Concurrent work got in the way.
    Aborted = 10, "ABORTED";
    /// A read or an index went past the end.
    OutOfRange = 11, "OUT_OF_RANGE";
    /// The request is valid, but this library cannot carry it out.
    Unimplemented = 12, "UNIMPLEMENTED";
    /// The library has a bug.
    Internal = 13, "INTERNAL";
    /// A service is down for now.
    Unavailable = 14, "UNAVAILABLE";
    /// Stored data is damaged.
    DataLoss = 15, "DATA_LOSS";
    /// The caller has not proved who it is.
    Unauthenticated = 16, "UNAUTHENTICATED";
}

const NO_KERNEL: &str = "there is no CPU kernel for ";

/// A status code and a message that says what failed.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(Code, String)>);

impl Error {
    /// Creates an error.
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Box::new((code, message.into())))
    }

    /// The error of a kernel that lacks `what`, such as a type that its op allows.
    #[doc(hidden)]
    pub fn no_kernel(what: impl fmt::Display) -> Self {
        Self::new(Code::InvalidArgument, format!("{NO_KERNEL}{what}"))
    }

    /// TensorFlow's eager ops give `NOT_FOUND` for [`Self::no_kernel`], unlike its sessions.
    #[doc(hidden)]
    #[must_use]
    pub fn as_eager(self) -> Self {
        let is_no_kernel = self.message().starts_with(NO_KERNEL);
        if is_no_kernel { Self::new(Code::NotFound, self.message()) } else { self }
    }

    /// The status code.
    pub fn code(&self) -> Code {
        self.0.0
    }

    /// The message, without the code.
    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Puts where the error happened in front of the message.
    #[cold]
    #[must_use]
    pub fn context(self, place: impl fmt::Display) -> Self {
        Self::new(self.code(), format!("{place}: {}", self.message()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code(), self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`] from a [`Code`] variant and a format string.
#[macro_export]
macro_rules! error {
    ($code:ident, $($format:tt)+) => {
        $crate::Error::new($crate::Code::$code, format!($($format)+))
    };
}

/// Builds an `INVALID_ARGUMENT` error from a format string.
#[macro_export]
macro_rules! invalid {
    ($($format:tt)+) => {
        $crate::error!(InvalidArgument, $($format)+)
    };
}

/// Returns an `INVALID_ARGUMENT` error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($format:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::invalid!($($format)+)),
        }
    };
}
