//! Shape functions agree with the results that TensorFlow gave in the conformance cases.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use runnel::internal::core::{DType, Facts, PartialShape, Port, Result, Shape, Tensor};
use runnel::{Graph, internal};
use serde_json::Value;

/// How much a shape function is told of each fed tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Known {
    Nothing,
    Rank,
    Shape,
    /// The shape, and the value of sizes and axes.
    Ints,
}

fn numbers(list: &Value) -> Vec<usize> {
    list.as_array().unwrap().iter().map(|number| number.as_u64().unwrap() as usize).collect()
}

fn span<'a>(data: &'a [u8], span: &Value) -> &'a [u8] {
    let span = numbers(span);
    &data[span[0]..][..span[1]]
}

fn fed_facts(tensor: &Value, data: &[u8], known: Known) -> Result<Facts> {
    let shape = Shape::new(&numbers(&tensor["shape"]))?;
    let value = match tensor["dtype"].as_str().and_then(DType::from_name) {
        Some(dtype @ (DType::I32 | DType::I64)) if known == Known::Ints => {
            Some(Tensor::from_bytes(dtype, &shape, span(data, &tensor["at"]))?)
        }
        _ => None,
    };
    let sizes = shape.iter().map(|&size| Some(size).filter(|_| known != Known::Rank));
    Ok(match known {
        Known::Nothing => Facts::default(),
        _ => Facts { shape: sizes.collect(), value, ..Facts::default() },
    })
}

/// The inferred and the recorded shape of each fetch; none if the case needs an op that we lack.
fn shapes(case: &Value, data: &[u8], known: Known) -> Result<Vec<(PartialShape, Vec<usize>)>> {
    let graph = Graph::new();
    graph.import(span(data, &case["graph"]))?;
    let (graph, step) = (internal::read(&graph), &case["steps"][0]);
    if graph.nodes().iter().any(|node| node.op.is_missing()) {
        return Ok(vec![]);
    }

    let mut facts = HashMap::<Port, Facts>::new();
    for (name, tensor) in step["feeds"].as_object().unwrap() {
        facts.insert(graph.find_port(name)?, fed_facts(tensor, data, known)?);
    }
    for node in graph.nodes() {
        let inputs: Vec<_> = node.inputs.iter().map(|port| &facts[port]).collect();
        for (index, output) in Facts::infer(&node.op, &inputs)?.into_iter().enumerate() {
            facts.entry(node.id().output(index)).or_insert(output);
        }
    }

    let fetches = step["fetches"].as_object().unwrap().iter();
    fetches
        .map(|(name, tensor)| {
            Ok((facts[&graph.find_port(name)?].shape.clone(), numbers(&tensor["shape"])))
        })
        .collect()
}

#[test]
fn inferred_shapes_admit_the_recorded_ones() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/conformance/ops");
    let (mut infers_a_rank, mut failures) = (HashMap::<String, bool>::new(), Vec::new());
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|extension| extension != "jsonl") {
            continue;
        }
        let data = fs::read(path.with_extension("bin")).unwrap();
        for line in fs::read_to_string(&path).unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            for known in [Known::Nothing, Known::Rank, Known::Shape, Known::Ints] {
                let name = format!("{} with {known:?} known", case["name"]);
                let shapes =
                    shapes(&case, &data, known).unwrap_or_else(|error| panic!("{name}: {error}"));
                for (inferred, recorded) in shapes {
                    *infers_a_rank.entry(case["group"].to_string()).or_default() |=
                        inferred.rank().is_some();
                    if !inferred.admits(&recorded) {
                        failures.push(format!("{name}: inferred {inferred}, but got {recorded:?}"));
                    }
                }
            }
        }
    }
    assert!(!infers_a_rank.is_empty(), "there are no cases");
    // An unknown shape admits anything, so an op with no shape function would pass unnoticed.
    let silent = infers_a_rank.iter().filter(|(_, infers)| !**infers);
    failures.extend(silent.map(|(op, _)| format!("{op} never infers a rank")));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
