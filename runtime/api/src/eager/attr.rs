use runnel_core::{AttrValue, FunctionRef, PartialShape};

use crate::DType;

/// The value of an op's attribute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attr {
    /// A `bool`.
    Bool(bool),
    /// An `int`.
    Int(i64),
    /// A `float`.
    Float(f32),
    /// A `string`.
    Text(String),
    /// A `type`.
    Type(DType),
    /// A `shape`. `None` is an unknown rank, or an unknown size.
    Shape(Option<Vec<Option<usize>>>),
    /// A `func`, by name.
    Function(String),
    /// A `list(int)`.
    Ints(Vec<i64>),
    /// A `list(float)`.
    Floats(Vec<f32>),
    /// A `list(type)`.
    Types(Vec<DType>),
    /// A `list(func)`, by name.
    Functions(Vec<String>),
}

impl Attr {
    pub(super) fn to_value(&self) -> AttrValue {
        let function = |name| FunctionRef { name, ..FunctionRef::default() };
        match self.clone() {
            Self::Bool(flag) => AttrValue::Bool(flag),
            Self::Int(int) => AttrValue::Int(int),
            Self::Float(float) => AttrValue::Float(float),
            Self::Text(text) => AttrValue::String(text.into()),
            Self::Type(dtype) => AttrValue::Type(dtype),
            Self::Shape(dims) => AttrValue::Shape(dims.map_or(PartialShape::UNKNOWN, Into::into)),
            Self::Function(name) => AttrValue::Function(function(name)),
            Self::Ints(ints) => AttrValue::Ints(ints),
            Self::Floats(floats) => AttrValue::Floats(floats),
            Self::Types(dtypes) => AttrValue::Types(dtypes),
            Self::Functions(names) => {
                AttrValue::Functions(names.into_iter().map(function).collect())
            }
        }
    }

    pub(super) fn from_value(value: &AttrValue) -> Option<Self> {
        Some(match value.clone() {
            AttrValue::Bool(flag) => Self::Bool(flag),
            AttrValue::Int(int) => Self::Int(int),
            AttrValue::Float(float) => Self::Float(float),
            AttrValue::String(bytes) => Self::Text(String::from_utf8(bytes).ok()?),
            AttrValue::Type(dtype) => Self::Type(dtype),
            AttrValue::Shape(shape) => Self::Shape(shape.dims().map(<[_]>::to_vec)),
            AttrValue::Function(function) => Self::Function(function.name),
            AttrValue::Ints(ints) => Self::Ints(ints),
            AttrValue::EmptyList => Self::Ints(vec![]),
            AttrValue::Floats(floats) => Self::Floats(floats),
            AttrValue::Types(dtypes) => Self::Types(dtypes),
            AttrValue::Functions(all) => {
                Self::Functions(all.into_iter().map(|it| it.name).collect())
            }
            _ => return None,
        })
    }
}
