//! The types that a tensor's elements can have.

use std::fmt;

macro_rules! dtypes {
    ($($variant:ident = $number:literal, $name:literal, $size:expr;)*) => {
        /// The type of a tensor's elements. The numbers are those of `TF_DataType`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("TensorFlow's `", $name, "`.")] $variant = $number,)*
        }

        impl DType {
            /// The type with this `TF_DataType` number.
            pub fn from_number(number: i32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The type that TensorFlow's op definitions call `name`.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// What TensorFlow's op definitions call this type.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Bytes per element, or `None` for strings, resources and variants.
            pub fn size(self) -> Option<usize> {
                match self {
                    $(Self::$variant => $size,)*
                }
            }
        }
    };
}

dtypes! {
    F32 = 1, "float", Some(4);
    F64 = 2, "double", Some(8);
    I32 = 3, "int32", Some(4);
    U8 = 4, "uint8", Some(1);
    I16 = 5, "int16", Some(2);
    I8 = 6, "int8", Some(1);
    String = 7, "string", None;
    Complex64 = 8, "complex64", Some(8);
    I64 = 9, "int64", Some(8);
    Bool = 10, "bool", Some(1);
    QI8 = 11, "qint8", Some(1);
    QU8 = 12, "quint8", Some(1);
    QI32 = 13, "qint32", Some(4);
    BF16 = 14, "bfloat16", Some(2);
    QI16 = 15, "qint16", Some(2);
    QU16 = 16, "quint16", Some(2);
    U16 = 17, "uint16", Some(2);
    Complex128 = 18, "complex128", Some(16);
    F16 = 19, "half", Some(2);
    Resource = 20, "resource", None;
    Variant = 21, "variant", None;
    U32 = 22, "uint32", Some(4);
    U64 = 23, "uint64", Some(8);
    F8E5M2 = 24, "float8_e5m2", Some(1);
    F8E4M3Fn = 25, "float8_e4m3fn", Some(1);
    F8E4M3Fnuz = 26, "float8_e4m3fnuz", Some(1);
    F8E4M3B11Fnuz = 27, "float8_e4m3b11fnuz", Some(1);
    F8E5M2Fnuz = 28, "float8_e5m2fnuz", Some(1);
    I4 = 29, "int4", Some(1);
    U4 = 30, "uint4", Some(1);
    I2 = 31, "int2", Some(1);
    U2 = 32, "uint2", Some(1);
    F4E2M1Fn = 33, "float4_e2m1fn", Some(1);
}

impl DType {
    /// Whether this is half, bfloat16, float or double.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is complex64 or complex128.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }
}

impl TryFrom<i32> for DType {
    type Error = crate::Error;

    fn try_from(number: i32) -> crate::Result<Self> {
        Self::from_number(number).ok_or_else(|| crate::invalid!("{number} is not a data type"))
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The type of a node's input or output: a value, or a reference to a TensorFlow 1 variable.
///
/// At run time a reference is a scalar resource tensor that holds the [`crate::Variable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortType {
    pub dtype: DType,
    pub is_ref: bool,
}

impl PortType {
    /// The `TF_DataType` number, in which reference types lie 100 above their value types.
    pub fn number(self) -> i32 {
        self.dtype as i32 + if self.is_ref { 100 } else { 0 }
    }

    /// Whether an input of this type can be wired to `source`. A reference can be read as a value.
    pub fn accepts(self, source: Self) -> bool {
        self.dtype == source.dtype && (source.is_ref || !self.is_ref)
    }
}

impl fmt::Display for PortType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, if self.is_ref { "_ref" } else { "" })
    }
}
