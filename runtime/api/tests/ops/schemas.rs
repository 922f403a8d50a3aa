//! Every op is declared as TensorFlow declares it.

use std::collections::HashMap;

use runnel::internal::core::Schema;
use runnel_proto::{Bytes, OpList};

#[test]
fn schemas_match_tensorflow() {
    let recorded: OpList =
        runnel_proto::decode(Bytes::from_static(include_bytes!("../data/op_defs.pb"))).unwrap();
    let recorded: HashMap<_, _> = recorded.op.iter().map(|def| (def.name.as_str(), def)).collect();
    let registry = runnel::internal::registry().unwrap();

    let mut differences = Vec::new();
    // The ops that passes put into graphs are our own.
    for op in registry.ops().filter(|op| !op.name().starts_with("_Runnel")) {
        let name = op.name();
        let theirs = recorded.get(name).unwrap_or_else(|| panic!("TensorFlow has no op {name}"));
        let (ours, theirs) = (registry.schema(name).unwrap(), Schema::from_proto(theirs).unwrap());
        let (ours, theirs) = (parts(ours), parts(&theirs));
        let different =
            (0..ours.len().max(theirs.len())).find(|&at| ours.get(at) != theirs.get(at));
        differences.extend(different.map(|at| {
            let [ours, theirs] =
                [&ours, &theirs].map(|parts| parts.get(at).map_or("nothing", String::as_str));
            format!("{name} has {ours}\n  where TensorFlow has {theirs}")
        }));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn parts(schema: &Schema) -> Vec<String> {
    let inputs = schema.inputs.iter().map(|arg| format!("input {arg:?}"));
    let outputs = schema.outputs.iter().map(|arg| format!("output {arg:?}"));
    let attrs = schema.attrs.iter().map(|attr| format!("{attr:?}"));
    inputs.chain(outputs).chain(attrs).chain([format!("stateful: {}", schema.stateful)]).collect()
}
