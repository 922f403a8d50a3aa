//! Element types, by TensorFlow's numbers and numpy's names.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct DType(pub i32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
    String,
    /// Has no values that the command can read or write.
    Opaque,
}

/// Number, name, kind and size. A search by kind and size finds numpy's own type first.
const TYPES: [(i32, &str, Kind, usize); 23] = [
    (1, "float32", Kind::Float, 4),
    (2, "float64", Kind::Float, 8),
    (3, "int32", Kind::Signed, 4),
    (4, "uint8", Kind::Unsigned, 1),
    (5, "int16", Kind::Signed, 2),
    (6, "int8", Kind::Signed, 1),
    (7, "string", Kind::String, 0),
    (8, "complex64", Kind::Complex, 8),
    (9, "int64", Kind::Signed, 8),
    (10, "bool", Kind::Bool, 1),
    (17, "uint16", Kind::Unsigned, 2),
    (18, "complex128", Kind::Complex, 16),
    (19, "float16", Kind::Float, 2),
    (22, "uint32", Kind::Unsigned, 4),
    (23, "uint64", Kind::Unsigned, 8),
    (11, "qint8", Kind::Signed, 1),
    (12, "quint8", Kind::Unsigned, 1),
    (13, "qint32", Kind::Signed, 4),
    (14, "bfloat16", Kind::Float, 2),
    (15, "qint16", Kind::Signed, 2),
    (16, "quint16", Kind::Unsigned, 2),
    (20, "resource", Kind::Opaque, 0),
    (21, "variant", Kind::Opaque, 0),
];

impl DType {
    pub const FLOAT32: Self = Self(1);
    pub const INT32: Self = Self(3);
    pub const UINT8: Self = Self(4);
    pub const STRING: Self = Self(7);
    pub const BOOL: Self = Self(10);
    pub const BFLOAT16: Self = Self(14);
    pub const RESOURCE: Self = Self(20);

    /// TensorFlow 1 numbers a reference to a variable as its type plus 100.
    pub fn of_tensor(number: i32) -> Self {
        Self(number % 100)
    }

    pub fn find(kind: Kind, size: usize) -> Option<Self> {
        TYPES.iter().find(|row| (row.2, row.3) == (kind, size)).map(|row| Self(row.0))
    }

    pub fn named(name: &str) -> Option<Self> {
        TYPES.iter().find(|row| row.1 == name).map(|row| Self(row.0))
    }

    fn row(self) -> (i32, &'static str, Kind, usize) {
        TYPES.into_iter().find(|row| row.0 == self.0).unwrap_or((
            self.0,
            "unknown",
            Kind::Opaque,
            0,
        ))
    }

    pub fn name(self) -> &'static str {
        self.row().1
    }

    pub fn kind(self) -> Kind {
        self.row().2
    }

    /// In bytes; 0 for strings and opaque types.
    pub fn size(self) -> usize {
        self.row().3
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
