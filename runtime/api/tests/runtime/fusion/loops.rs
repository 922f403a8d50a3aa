use super::formulas::Model;
use super::{check_fails_alike, check_values, model};

const LSTM: &str = "z = Split{num_split=4}(#1, BiasAdd(MatMul(x, w) + MatMul(h, u), b))
    c = Sigmoid(z:1) * c + Sigmoid(z:0) * Tanh(z:2); h = Sigmoid(z:3) * Tanh(c)";

/// Its second state is the last output that was not masked.
const MASKED_GRU: &str = "p = Split{num_split=4}(#-1, MatMul(x, w)); r = MatMul(h, u) + b
    keep = Sigmoid(p:0 + Slice(r, [0,0], [-1,5]))
    new = keep * h + (1 - keep) * Tanh(p:2 + Sigmoid(p:1) * Slice(r, [0,10], [-1,5]))
    mask = Tile(TensorListGetItem{element_dtype=bool}(masks, t, [-1,1]), [1,5])
    c = SelectV2(mask, new, c); h = SelectV2(mask, new, h)";

/// A loop as Keras writes it, over 6 steps of 2 rows.
struct Layer {
    cell: &'static str,
    limit: i32,
    /// The length of the list of outputs, and where each step writes in it.
    outputs: (i32, &'static str),
    /// How the recurrent weights are made, and how the body reads them.
    weights: (&'static str, &'static str),
}

const PLAIN: Layer =
    Layer { cell: LSTM, limit: 6, outputs: (6, "t"), weights: ("u = weights<5,20>", "u") };
const VARIABLE: &str = "u = VarHandleOp{dtype=float shape=<5,20>}()";
const READ: &str = "ReadVariableOp{dtype=float}(u)";

impl Layer {
    fn model(&self) -> Model {
        let Self { cell, limit, outputs: (len, place), weights: (weights, read) } = self;
        let mut model = model(&format!(
            "t = #0; h = input<2,5>; c = input<2,5>; w = weights<3,20>; b = weights<20>; v = 0; {weights}
            all = TensorListReserve{{element_dtype=float}}([-1,5], #{len})
            xs = TensorListFromTensor(input<6,2,3>, [-1,3])
            masks = TensorListFromTensor(Less(input<6,2,1>, 0.3), #-1)"
        ));
        let variables = ["t", "all", "h", "c", "xs", "masks", "w", "u", "v", "b"];
        let cell = cell.replace("(h, u)", &format!("(h, {read})"));
        let body = format!(
            "x = TensorListGetItem{{element_dtype=float}}(xs, t, [-1,3]); {cell}
            all = TensorListSetItem(all, {place}, h); t = t + #1"
        );
        model.add_function("step", &variables, &body, &variables);
        model.add_function("more", &variables, &format!("go = Less(t, #{limit})"), &["go"]);
        model.add(&format!(
            "loop = While{{cond=@more body=@step}}({})
            y_all = TensorListStack{{element_dtype=float}}(loop:1, [2,5])
            y_c = loop:3; y_steps = Cast{{DstT=float}}(loop:0)",
            variables.join(", ")
        ));
        model
    }

    #[track_caller]
    fn is_fused(&self) -> bool {
        has_recurrence(&self.model())
    }
}

#[track_caller]
fn has_recurrence(model: &Model) -> bool {
    let ops = check_values(model);
    let ran = |name: &str| ops.iter().any(|op| op == name);
    assert!(!(ran("Recurrence") && ran("TensorListSetItem")), "{ops:?}");
    ran("Recurrence")
}

#[test]
fn a_recurrent_layer_becomes_one_op() {
    for cell in [LSTM, MASKED_GRU] {
        assert!(Layer { cell, ..PLAIN }.is_fused());
        assert!(Layer { cell, outputs: (1, "#0"), ..PLAIN }.is_fused());
    }
}

#[test]
fn other_loops_keep_their_results() {
    assert!(!Layer { limit: 0, ..PLAIN }.is_fused());
    assert!(!Layer { limit: 4, ..PLAIN }.is_fused());
    assert!(!Layer { outputs: (6, "#5 - t"), ..PLAIN }.is_fused());
    for cell in [
        // With no input, nothing bounds its steps.
        "h = Tanh(Slice(MatMul(h, u), [0,0], [2,5]))",
        "h = Softmax(Slice(MatMul(x, w) + MatMul(h, u), [0,0], [2,5]))",
        "h = Tanh(Slice(MatMul(x, w) + MatMul(h, u), [0,3], [2,5]))",
        "h = Tanh(Slice(MatMul(x, w) + MatMul(h, u), [0,0], [2,5])) * Cast{DstT=float}(t)",
        "z = Split{num_split=4}(#1, MatMul(x, w) + MatMul(h, u)); h = Slice(MatMul(Tanh(z:0), u), [0,5], [2,5])",
    ] {
        assert!(!Layer { cell, ..PLAIN }.is_fused(), "{cell}");
    }
}

#[test]
fn any_other_cell_leaves_its_invariants_and_input_product_outside() {
    let cell = "z = Split{num_split=4}(#1, MatMul(x, w) + Exp(b)); h = Softmax(z:0 + h)";
    let ops = check_values(&Layer { cell, ..PLAIN }.model());
    let count = |name: &str| ops.iter().filter(|&op| op == name).count();
    assert_eq!(["Softmax", "Dense", "MatMul", "Exp"].map(count), [6, 1, 0, 0], "{ops:?}");
}

#[test]
fn a_loop_that_runs_off_its_lists_still_fails() {
    check_fails_alike(&Layer { limit: 7, outputs: (7, "t"), ..PLAIN }.model());
    check_fails_alike(&Layer { outputs: (5, "t"), ..PLAIN }.model());
}

#[test]
fn a_variable_is_needed_only_if_the_loop_runs() {
    let layer = Layer { weights: (VARIABLE, READ), ..PLAIN };
    let mut model = layer.model();
    check_fails_alike(&model);
    model.add("setup = AssignVariableOp(u, weights<5,20>)");
    assert!(has_recurrence(&model));
    assert!(!Layer { limit: 0, ..layer }.is_fused());
}

#[test]
fn a_handle_that_changes_is_read_in_each_step() {
    let weights =
        "u = VarHandleOp{dtype=float shape=<5,20>}(); v = VarHandleOp{dtype=float shape=<5,20>}()";
    let cell = "h = Tanh(Slice(MatMul(x, w) + MatMul(h, u), [0,0], [2,5])); u = Identity(v)";
    let mut model = Layer { cell, weights: (weights, READ), ..PLAIN }.model();
    model.add("setup_u = AssignVariableOp(u, weights<5,20>); setup_v = AssignVariableOp(v, weights<5,20>)");
    assert!(!has_recurrence(&model));
}
