//! Whole SavedModels, against what `tf.GradientTape` gave in scripts/record_gradients.py.

use std::path::Path;
use std::sync::Arc;

use runnel::internal::core::{Emit, LocalFileSystem, Node, Port, Tensor};
use runnel::internal::exec::CheckpointReader;
use runnel::internal::exec::eager::TensorHandle;
use runnel::internal::exec::gradient::{Tape, add_gradients, to_dense};
use runnel::internal::{self, GraphEmitter};
use runnel::{Result, SavedModel, SessionOptions};

const MODELS: [&str; 5] =
    ["keras3_mlp", "keras3_cnn", "keras3_unet", "keras3_lstm", "keras3_transformer"];

struct Case {
    name: &'static str,
    model: SavedModel,
    /// It takes the input and then the variables.
    call: Arc<Node>,
    input: Tensor,
    seed: Tensor,
    /// The numbers of the call's inputs for which TensorFlow gave a gradient, with that.
    expected: Vec<(usize, Tensor)>,
}

impl Case {
    fn load(name: &'static str) -> Result<Self> {
        let here = Path::new(env!("CARGO_MANIFEST_DIR"));
        let model = SavedModel::open(here.join("../../tests/conformance/models").join(name))?;
        let output = model.signature("serving_default")?.outputs()[0].tensor_name();
        let graph = internal::read(model.session().graph());
        let call = graph.nodes()[graph.find_port(output)?.node.0].clone();
        drop(graph);

        let mut recorded =
            CheckpointReader::open(&LocalFileSystem, &here.join("tests/data/gradients"))?;
        let mut read = |key: &str| recorded.read(format!("{name}/{key}").as_bytes());
        let (input, seed) = (read("input")?, read("seed")?);
        let expected =
            (1..call.inputs.len()).filter_map(|at| Some((at, read(&(at - 1).to_string()).ok()?)));
        let expected = Vec::from_iter(expected);
        assert!(expected.len() >= 4, "{name} has few recorded gradients");
        Ok(Self { name, model, call, input, seed, expected })
    }

    fn run(&self, feeds: Vec<(Port, Tensor)>, fetches: &[Port]) -> Result<Vec<Tensor>> {
        internal::run(self.model.session(), feeds, fetches, &[])
    }

    fn compare(&self, gradients: &[Tensor]) -> Result<()> {
        assert_eq!(gradients.len(), self.expected.len());
        for (actual, (input, expected)) in gradients.iter().zip(&self.expected) {
            assert_eq!(actual.shape(), expected.shape(), "{}, input {input}", self.name);
            for (actual, expected) in
                actual.as_slice::<f32>()?.iter().zip(expected.as_slice::<f32>()?)
            {
                let is_close = (actual - expected).abs() <= 2e-5 + 1e-3 * expected.abs();
                assert!(is_close, "{}, input {input}: {actual}, not {expected}", self.name);
            }
        }
        Ok(())
    }
}

#[test]
fn a_tape_agrees_with_tensorflow() -> Result<()> {
    for name in MODELS {
        let (case, context) = (Case::load(name)?, internal::eager_context(&SessionOptions::new())?);
        context.add_library(&internal::read(case.model.session().graph()).library)?;
        let inputs = [vec![case.input.clone()], case.run(vec![], &case.call.inputs[1..])?].concat();
        let inputs = Vec::from_iter(inputs.into_iter().map(TensorHandle::new));
        let variables = Vec::from_iter(case.expected.iter().map(|&(at, _)| inputs[at].clone()));

        let tape = Tape::new(&context, false);
        variables.iter().try_for_each(|variable| tape.watch(variable))?;
        let y =
            context.apply(case.call.op.name(), case.call.op.attrs().clone(), &inputs)?.remove(0);
        let gradients =
            tape.gradients(&[(y, Some(TensorHandle::new(case.seed.clone())))], &variables)?;
        let gradients = gradients.into_iter().flatten().map(|it| to_dense(&context, it)?.to_host());
        case.compare(&gradients.collect::<Result<Vec<_>>>()?)?;
    }
    Ok(())
}

#[test]
fn a_graph_agrees_with_tensorflow() -> Result<()> {
    for name in MODELS {
        let (case, registry) = (Case::load(name)?, internal::registry()?);
        let mut graph = internal::write(case.model.session().graph());
        let mut emit = GraphEmitter::new(&mut graph, &registry);
        let seed = emit.constant(case.seed.clone()).map(|seed| emit.port(seed))?;
        let variables = Vec::from_iter(case.expected.iter().map(|&(at, _)| case.call.inputs[at]));
        let ys = [(case.call.id().output(0), Some(seed))];
        let gradients = add_gradients(&mut graph, &registry, None, &ys, &variables)?;
        drop(graph);
        let gradients = Vec::from_iter(gradients.into_iter().flatten());
        case.compare(&case.run(vec![(case.call.inputs[0], case.input.clone())], &gradients)?)?;
    }
    Ok(())
}
