//! A notation for arithmetic, in which a model takes a few lines.
//!
//! ```text
//! x = input<2,3>; mean = Mean{keep_dims=true}(x, [-1])
//! parts = Split{num_split=3}(#1, (x - mean) * weights<3>); y = parts:0 + 0.5
//! ```
//!
//! `#1` and `[-1]` are int32, other numbers floats. Inputs and weights get seeded random values.

use std::collections::HashMap;

use runnel::internal::core::{AttrValue, DType, FunctionRef, Port, Tensor};
use runnel::internal::exec::building::{Draft, FunctionParts, Input};
use runnel::{Graph, internal};

#[derive(Default)]
pub struct Model {
    pub graph: Graph,
    pub feeds: Vec<(Port, Tensor)>,
    pub names: HashMap<String, Port>,
}

impl Model {
    pub fn add(&mut self, text: &str) {
        for statement in text.split([';', '\n']).filter(|it| !it.trim().is_empty()) {
            let (name, rest) = statement.split_once(" = ").unwrap();
            let mut parser = Parser { model: self, rest };
            let port = parser.sum();
            assert_eq!(parser.rest.trim(), "", "in {statement}");
            self.names.insert(name.trim().into(), port);
        }
    }

    /// Adds a function whose arguments have the names and types of some tensors of this model.
    pub fn add_function(&mut self, name: &str, arguments: &[&str], body: &str, results: &[&str]) {
        let mut inner = Self::default();
        for &argument in arguments {
            let dtype = internal::read(&self.graph).port_type(self.names[argument]).unwrap().dtype;
            let port = inner.node("Placeholder", vec![], vec![("dtype", dtype.into())]);
            inner.names.insert(argument.into(), port);
        }
        let inputs = arguments.iter().map(|&name| inner.names[name]).collect();
        inner.add(body);
        let outputs = results.iter().map(|&name| (inner.names[name], None)).collect();
        let (description, append_hash, body, control_outputs) = Default::default();
        let parts = FunctionParts {
            name,
            description,
            append_hash,
            body,
            inputs,
            outputs,
            control_outputs,
        };
        let function = parts.to_function_def(&internal::read(&inner.graph)).unwrap();
        internal::write(&self.graph).library.add(function).unwrap();
    }

    fn node(&mut self, op: &str, inputs: Vec<Port>, attrs: Vec<(&str, AttrValue)>) -> Port {
        let (registry, mut graph) = (internal::registry().unwrap(), internal::write(&self.graph));
        let mut draft = Draft::new(op, format!("{op}_{}", graph.nodes().len()));
        draft.attrs = attrs.into_iter().collect();
        draft.inputs = match &registry.schema(op).unwrap().inputs[..] {
            [only] if only.is_list() => vec![Input::List(inputs)],
            _ => inputs.into_iter().map(Input::One).collect(),
        };
        draft.add_to(&mut graph, &registry).unwrap().output(0)
    }

    fn constant(&mut self, value: Tensor) -> Port {
        self.node("Const", vec![], vec![("dtype", value.dtype().into()), ("value", value.into())])
    }

    fn random(&self, dims: &[usize]) -> Tensor {
        let mut rng = fastrand::Rng::with_seed(internal::read(&self.graph).nodes().len() as u64);
        let values = Vec::from_iter((0..dims.iter().product()).map(|_| rng.f32() * 2.0 - 1.0));
        Tensor::from_slice(dims, &values).unwrap()
    }
}

struct Parser<'a> {
    model: &'a mut Model,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Port {
        self.chain([('+', "AddV2"), ('-', "Sub")], |this| {
            this.chain([('*', "Mul"), ('/', "RealDiv")], Self::output)
        })
    }

    fn chain(&mut self, operators: [(char, &str); 2], operand: fn(&mut Self) -> Port) -> Port {
        let mut result = operand(self);
        while let Some((_, op)) = operators.into_iter().find(|&(sign, _)| self.eat(sign)) {
            let inputs = vec![result, operand(self)];
            result = self.model.node(op, inputs, vec![]);
        }
        result
    }

    fn output(&mut self) -> Port {
        let port = self.atom();
        if self.eat(':') { port.node.output(self.word().parse().unwrap()) } else { port }
    }

    fn atom(&mut self) -> Port {
        if self.eat('(') {
            return self.arguments()[0];
        } else if self.eat('#') {
            let value = Tensor::scalar(self.word().parse::<i32>().unwrap());
            return self.model.constant(value.unwrap());
        } else if self.eat('[') {
            let values = Vec::from_iter(self.list(']').map(|it| it.parse::<i32>().unwrap()));
            return self.model.constant(Tensor::vector(&values).unwrap());
        }
        let word = self.word();
        if let Ok(number) = word.parse::<f32>() {
            return self.model.constant(Tensor::scalar(number).unwrap());
        } else if self.eat('<') {
            let dims = Vec::from_iter(self.list('>').map(|it| it.parse().unwrap()));
            let value = self.model.random(&dims);
            if word == "weights" {
                return self.model.constant(value);
            }
            let port = self.model.node("Placeholder", vec![], vec![("dtype", DType::F32.into())]);
            self.model.feeds.push((port, value));
            return port;
        }
        let attrs =
            if self.eat('{') { self.until('}').split(' ').map(attr).collect() } else { vec![] };
        if !self.eat('(') {
            return self.model.names[word];
        }
        let inputs = self.arguments();
        self.model.node(word, inputs, attrs)
    }

    fn arguments(&mut self) -> Vec<Port> {
        let mut arguments = vec![];
        while !self.eat(')') {
            arguments.push(self.sum());
            self.eat(',');
        }
        arguments
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> &'a str {
        let text;
        (text, self.rest) = self.rest.split_once(end).unwrap();
        text
    }

    fn list(&mut self, end: char) -> impl Iterator<Item = &'a str> + use<'a> {
        self.until(end).split_terminator(',')
    }

    /// A name or a number.
    fn word(&mut self) -> &'a str {
        let (text, word) =
            (self.rest.trim_start(), |it: char| it.is_alphanumeric() || "_.-".contains(it));
        self.rest = text.trim_start_matches(word);
        &text[..text.len() - self.rest.len()]
    }
}

fn attr(text: &str) -> (&str, AttrValue) {
    let (name, value) = text.split_once('=').unwrap();
    let function =
        |name: &str| AttrValue::Function(FunctionRef { name: name.into(), ..Default::default() });
    let parsed = (value.parse().ok().map(AttrValue::Int))
        .or(value.parse().ok().map(AttrValue::Float))
        .or(value.parse().ok().map(AttrValue::Bool))
        .or(DType::from_name(value).map(AttrValue::Type))
        .or(value
            .strip_prefix('<')
            .map(|_| value.replace('<', "[").replace('>', "]"))
            .map(|it| AttrValue::Shape(it.parse().unwrap())))
        .or(value.split(',').map(|it| it.parse().ok()).collect::<Option<_>>().map(AttrValue::Ints))
        .or(value.strip_prefix('@').map(function));
    (name, parsed.unwrap_or(value.into()))
}
