//! Graphs to try a kernel on: one node made from its op's definition, and the built-in graphs.

use runnel_proto::attr_value::{ListValue, Value};
use runnel_proto::op_def::{ArgDef, AttrDef};
use runnel_proto::{AttrValue, KernelDef, OpDef};

use crate::array::{DType, Kind};
use crate::check::samples::{self, Sample, list, made_up, node, placeholder};
use crate::graph::attr;

/// The shape of the first input, and that of the others. 37 leaves a rest after any vector loop.
const SHAPES: [(&[usize], &[usize]); 7] = [
    (&[3, 3], &[3, 3]),
    (&[37], &[37]),
    (&[], &[]),
    (&[2, 5], &[]),
    (&[2, 5], &[5]),
    (&[2, 3, 3, 3], &[2, 3, 3, 3]),
    (&[0, 3], &[0, 3]),
];

fn allowed(values: &AttrValue) -> Option<&ListValue> {
    match &values.value {
        Some(Value::List(list)) => Some(list),
        _ => None,
    }
}

/// Of the types that a list allows: float32 if it can be.
fn preferred(values: &AttrValue) -> Option<DType> {
    let types = &allowed(values)?.r#type;
    types.iter().find(|&&it| it == DType::FLOAT32.0).or(types.first()).map(|&number| DType(number))
}

/// A type for each attribute that the kernel constrains.
pub fn constraints(kernel: &KernelDef) -> impl Iterator<Item = (&str, DType)> {
    kernel
        .constraint
        .iter()
        .filter_map(|it| Some((it.name.as_str(), preferred(&it.allowed_values)?)))
}

pub fn samples(kernel: &KernelDef, op: &OpDef) -> Vec<Sample> {
    let uses_kernel = |sample: &Sample| {
        let mut nodes = sample.graph.node.iter().filter(|node| node.op == op.name).peekable();
        let fits = |node| {
            constraints(kernel)
                .all(|(name, dtype)| attr(node, name).is_none_or(|it| *it == Value::Type(dtype.0)))
        };
        nodes.peek().is_some() && nodes.all(fits)
    };
    let built_in = samples::built_in().into_iter().map(|(_, sample)| sample).filter(uses_kernel);
    SHAPES
        .into_iter()
        .filter_map(|shapes| single_node(kernel, op, shapes))
        .chain(built_in)
        .collect()
}

fn single_node(
    kernel: &KernelDef,
    op: &OpDef,
    (first, others): (&[usize], &[usize]),
) -> Option<Sample> {
    let attrs = op.attr.iter().map(|def| Some((def.name.as_str(), value_for(def, kernel)?)));
    let attrs: Vec<_> = attrs.collect::<Option<_>>()?;
    let value = |name: &str| attrs.iter().find(|it| it.0 == name).map(|it| &it.1);
    // The type of each tensor of an argument.
    let types = |arg: &ArgDef| {
        let dtype = match value(&arg.type_attr) {
            Some(Value::Type(number)) => DType(*number),
            _ => DType(arg.r#type),
        };
        let count = match value(&arg.number_attr) {
            Some(Value::I(count)) => usize::try_from(*count).ok()?,
            _ => 1,
        };
        (dtype.kind() != Kind::Opaque && !arg.is_ref).then(|| vec![dtype; count])
    };
    let inputs = op.input_arg.iter().map(types).collect::<Option<Vec<_>>>()?.concat();
    let outputs = op.output_arg.iter().map(types).collect::<Option<Vec<_>>>()?.concat();
    if outputs.is_empty() || (inputs.len() < 2 && first != others) {
        return None;
    }

    let feeds = Vec::from_iter(inputs.into_iter().enumerate().map(|(index, dtype)| {
        let name = format!("input_{index}");
        let array = made_up(dtype, if index == 0 { first } else { others }, &name);
        (name, array)
    }));
    let mut nodes = Vec::from_iter(feeds.iter().map(|(name, array)| placeholder(name, array)));
    nodes.push(node(
        "result",
        &op.name,
        &Vec::from_iter(feeds.iter().map(|it| it.0.as_str())),
        &attrs,
    ));
    Some(Sample::new(
        nodes,
        feeds,
        (0..outputs.len()).map(|index| format!("result:{index}")).collect(),
    ))
}

fn value_for(def: &AttrDef, kernel: &KernelDef) -> Option<Value> {
    let constrained = constraints(kernel).find(|(name, _)| *name == def.name);
    let given =
        constrained.map(|(_, dtype)| Value::Type(dtype.0)).or(def.default_value.value.clone());
    given.or_else(|| {
        Some(match def.r#type.as_str() {
            "type" => Value::Type(preferred(&def.allowed_values).unwrap_or(DType::FLOAT32).0),
            "int" => Value::I(def.minimum.max(2)),
            "float" => Value::F(1.5),
            "bool" => Value::B(false),
            "string" => Value::S(
                allowed(&def.allowed_values)
                    .and_then(|it| it.s.first().cloned())
                    .unwrap_or_default(),
            ),
            kind if kind.starts_with("list(") && def.minimum == 0 => list(ListValue::default()),
            _ => return None,
        })
    })
}
