//! Attributes: the settings of a node that are fixed when the graph is built.

use std::collections::BTreeMap;

use runnel_proto as proto;

use crate::{ByteString, DType, PartialShape, Result, Tensor, TensorAttr, invalid};

/// A function's name, and the attributes to instantiate it with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FunctionRef {
    pub name: String,
    pub attrs: Attrs,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AttrValue {
    String(ByteString),
    Int(i64),
    Float(f32),
    Bool(bool),
    Type(DType),
    Shape(PartialShape),
    Tensor(TensorAttr),
    Function(FunctionRef),
    Strings(Vec<ByteString>),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Bools(Vec<bool>),
    Types(Vec<DType>),
    Shapes(Vec<PartialShape>),
    Tensors(Vec<TensorAttr>),
    Functions(Vec<FunctionRef>),
    /// A graph does not record what an empty list is a list of.
    EmptyList,
    /// Stands for this attribute of the function that the node will be part of.
    Placeholder(String),
}

impl AttrValue {
    /// `scope` holds the attributes of the enclosing function, which placeholders stand for.
    pub fn from_proto(value: &proto::AttrValue, scope: &Attrs) -> Result<Self> {
        use proto::attr_value::Value;
        let Some(value) = &value.value else { return Ok(Self::EmptyList) };
        Ok(match value {
            Value::S(bytes) => Self::String(bytes.clone()),
            Value::I(int) => Self::Int(*int),
            Value::F(float) => Self::Float(*float),
            Value::B(flag) => Self::Bool(*flag),
            Value::Type(number) => Self::Type(DType::try_from(*number)?),
            Value::Shape(shape) => Self::Shape(PartialShape::from_proto(shape)?),
            Value::Tensor(tensor) => Self::Tensor(TensorAttr::from_proto(tensor)?),
            Value::Func(function) => Self::Function(function_from_proto(function, scope)?),
            Value::List(list) => Self::from_list(list, scope)?,
            Value::Placeholder(name) => (scope.value(name).cloned())
                .ok_or_else(|| invalid!("no enclosing function has an attribute '{name}'"))?,
        })
    }

    fn from_list(list: &proto::attr_value::ListValue, scope: &Attrs) -> Result<Self> {
        let candidates = [
            Self::Strings(list.s.clone()),
            Self::Ints(list.i.clone()),
            Self::Floats(list.f.clone()),
            Self::Bools(list.b.clone()),
            Self::Types(each(&list.r#type, |&number| DType::try_from(number))?),
            Self::Shapes(each(&list.shape, PartialShape::from_proto)?),
            Self::Tensors(each(&list.tensor, TensorAttr::from_proto)?),
            Self::Functions(each(&list.func, |function| function_from_proto(function, scope))?),
        ];
        let mut filled = candidates.into_iter().filter(|list| list.list_len() != Some(0));
        match (filled.next(), filled.next()) {
            (list, None) => Ok(list.unwrap_or(Self::EmptyList)),
            _ => Err(invalid!("a list mixes values of different kinds")),
        }
    }

    pub fn to_proto(&self) -> Result<proto::AttrValue> {
        use proto::attr_value::Value;
        let value = match self {
            Self::String(bytes) => Value::S(bytes.clone()),
            Self::Int(int) => Value::I(*int),
            Self::Float(float) => Value::F(*float),
            Self::Bool(flag) => Value::B(*flag),
            Self::Type(dtype) => Value::Type(*dtype as i32),
            Self::Shape(shape) => Value::Shape(shape.to_proto().into()),
            Self::Tensor(tensor) => Value::Tensor(tensor.to_proto()?.into()),
            Self::Function(function) => Value::Func(function_to_proto(function)?.into()),
            Self::Placeholder(name) => Value::Placeholder(name.clone()),
            _ => Value::List(self.to_list()?.into()),
        };
        Ok(proto::AttrValue { value: Some(value), ..Default::default() })
    }

    fn to_list(&self) -> Result<proto::attr_value::ListValue> {
        let mut list = proto::attr_value::ListValue::default();
        match self {
            Self::Strings(items) => list.s.clone_from(items),
            Self::Ints(items) => list.i.clone_from(items),
            Self::Floats(items) => list.f.clone_from(items),
            Self::Bools(items) => list.b.clone_from(items),
            Self::Types(items) => list.r#type.extend(items.iter().map(|&dtype| dtype as i32)),
            Self::Shapes(items) => list.shape.extend(items.iter().map(PartialShape::to_proto)),
            Self::Tensors(items) => list.tensor = each(items, TensorAttr::to_proto)?,
            Self::Functions(items) => list.func = each(items, function_to_proto)?,
            _ => {}
        }
        Ok(list)
    }

    /// The number of values, if this is a list.
    pub fn list_len(&self) -> Option<usize> {
        Some(match self {
            Self::Strings(list) => list.len(),
            Self::Ints(list) => list.len(),
            Self::Floats(list) => list.len(),
            Self::Bools(list) => list.len(),
            Self::Types(list) => list.len(),
            Self::Shapes(list) => list.len(),
            Self::Tensors(list) => list.len(),
            Self::Functions(list) => list.len(),
            Self::EmptyList => 0,
            _ => return None,
        })
    }
}

fn each<A, B>(items: &[A], convert: impl Fn(&A) -> Result<B>) -> Result<Vec<B>> {
    items.iter().map(convert).collect()
}

fn function_to_proto(function: &FunctionRef) -> Result<proto::NameAttrList> {
    let (name, attr) = (function.name.clone(), function.attrs.to_proto()?);
    Ok(proto::NameAttrList { name, attr, ..Default::default() })
}

fn function_from_proto(function: &proto::NameAttrList, scope: &Attrs) -> Result<FunctionRef> {
    Ok(FunctionRef {
        name: function.name.clone(),
        attrs: Attrs::from_proto(&function.attr, scope)?,
    })
}

/// A type that [`Attrs::get`] can return.
pub trait FromAttr<'a>: Sized {
    /// What the value has to be, for the error message.
    const EXPECTED: &'static str;

    fn from_attr(value: &'a AttrValue) -> Option<Self>;
}

macro_rules! from_attr {
    ($($type:ty, $expected:literal, $($pattern:pat => $value:expr),+;)*) => {$(
        impl<'a> FromAttr<'a> for $type {
            const EXPECTED: &'static str = $expected;

            fn from_attr(value: &'a AttrValue) -> Option<Self> {
                use AttrValue::*;
                match value {
                    $($pattern => Some($value),)+
                    _ => None,
                }
            }
        }
    )*};
}

from_attr! {
    i64, "an int", Int(int) => *int;
    usize, "an int that is not negative", Int(int) => (*int).try_into().ok()?;
    f32, "a float", Float(float) => *float;
    bool, "a bool", Bool(flag) => *flag;
    DType, "a type", Type(dtype) => *dtype;
    &'a str, "a UTF-8 string", String(bytes) => str::from_utf8(bytes).ok()?;
    &'a [u8], "a string", String(bytes) => bytes;
    &'a PartialShape, "a shape", Shape(shape) => shape;
    &'a TensorAttr, "a tensor", Tensor(tensor) => tensor;
    &'a FunctionRef, "a function", Function(function) => function;
    &'a [ByteString], "a list of strings", Strings(list) => list, EmptyList => &[];
    &'a [i64], "a list of ints", Ints(list) => list, EmptyList => &[];
    &'a [f32], "a list of floats", Floats(list) => list, EmptyList => &[];
    &'a [bool], "a list of bools", Bools(list) => list, EmptyList => &[];
    &'a [DType], "a list of types", Types(list) => list, EmptyList => &[];
    &'a [PartialShape], "a list of shapes", Shapes(list) => list, EmptyList => &[];
    &'a [TensorAttr], "a list of tensors", Tensors(list) => list, EmptyList => &[];
    &'a [FunctionRef], "a list of functions", Functions(list) => list, EmptyList => &[];
}

macro_rules! into_attr {
    ($($type:ty => $variant:ident),* $(,)?) => {$(
        impl From<$type> for AttrValue {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

into_attr! {
    i32 => Int, i64 => Int, f32 => Float, bool => Bool, DType => Type, &str => String,
    PartialShape => Shape, Tensor => Tensor, &[i64] => Ints, Vec<i64> => Ints, Vec<DType> => Types,
}

/// A node's attributes, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attrs(Vec<(String, AttrValue)>);

impl Attrs {
    /// `scope` holds the attributes of the enclosing function, which placeholders stand for.
    pub fn from_proto(attrs: &BTreeMap<String, proto::AttrValue>, scope: &Self) -> Result<Self> {
        let convert = |(name, value): (&String, _)| match AttrValue::from_proto(value, scope) {
            Ok(value) => Ok((name.clone(), value)),
            Err(error) => Err(error.context(format_args!("attribute '{name}'"))),
        };
        attrs.iter().map(convert).collect::<Result<_>>().map(Self)
    }

    pub fn to_proto(&self) -> Result<BTreeMap<String, proto::AttrValue>> {
        self.0.iter().map(|(name, value)| Ok((name.clone(), value.to_proto()?))).collect()
    }

    /// The attribute `name` as a `T`, such as `i64`, `&str` or `&[i64]`.
    pub fn get<'a, T: FromAttr<'a>>(&'a self, name: &str) -> Result<T> {
        let value = self.value(name);
        value.and_then(T::from_attr).ok_or_else(|| mismatch(name, T::EXPECTED, value))
    }

    pub fn value(&self, name: &str) -> Option<&AttrValue> {
        self.position(name).ok().map(|at| &self.0[at].1)
    }

    pub fn set(&mut self, name: &str, value: impl Into<AttrValue>) {
        match self.position(name) {
            Ok(at) => self.0[at].1 = value.into(),
            Err(at) => self.0.insert(at, (name.into(), value.into())),
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(other, _)| other != name);
    }

    /// The attributes in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &AttrValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.as_str().cmp(name))
    }
}

fn mismatch(name: &str, expected: &str, found: Option<&AttrValue>) -> crate::Error {
    match found {
        Some(value) => invalid!("attribute '{name}' must be {expected}, not {value:?}"),
        None => invalid!("attribute '{name}' is missing"),
    }
}

impl<'a> FromIterator<(&'a str, AttrValue)> for Attrs {
    fn from_iter<I: IntoIterator<Item = (&'a str, AttrValue)>>(pairs: I) -> Self {
        let mut attrs = Self::default();
        pairs.into_iter().for_each(|(name, value)| attrs.set(name, value));
        attrs
    }
}
