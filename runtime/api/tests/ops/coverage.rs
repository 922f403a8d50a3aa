//! The ops that training is expected to meet all say what their gradient is, or that they have none.

use runnel::internal::exec::gradient::has_gradient;

/// A heading, then a line for each op with its name, tier and family.
const OPS: &str = include_str!("../../../../tests/conformance/ops.tsv");

#[test]
fn no_common_op_lacks_a_gradient_rule() {
    let rows = OPS.lines().map(|line| Vec::from_iter(line.split('\t')));
    let first_tier = Vec::from_iter(rows.filter(|row| row[1] == "1").map(|row| row[0]));
    assert!(first_tier.len() > 100, "ops.tsv was misread");
    let is_common = |name: &str| {
        let kinds = ["Segment", "Scatter", "Resize", "Norm", "LRN", "TensorList"];
        // Fused ops come after differentiation, arrays serve TensorFlow 1's loops, and there is
        // no second derivative for a crop's boxes.
        let is_exempt = name.starts_with('_')
            || name.starts_with("TensorArray")
            || name == "CropAndResizeGradBoxes";
        first_tier.contains(&name) || !is_exempt && kinds.iter().any(|kind| name.contains(kind))
    };
    let registry = runnel::internal::registry().unwrap();
    let lacking = registry.ops().filter(|op| is_common(op.name()) && !has_gradient(op));
    assert_eq!(Vec::from_iter(lacking.map(|op| op.name())), [""; 0]);
}
