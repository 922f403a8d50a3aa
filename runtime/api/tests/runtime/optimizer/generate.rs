//! Random graphs of floats, in which any two effects have an order.

use std::fmt::{Display, Write};

use runnel::internal::core::{Shape, Tensor};

const FUNCTIONS: &str = "
    fn scale(a: float) -> (b: float)
      two = Const() dtype=float value=float<>:2
      out = Mul(a, two:output:0) T=float
      return b=out:z:0
    fn nested(a: float) -> (b: float)
      inner = scale(a)
      out = Sub(a, inner:b:0) T=float
      return b=out:z:0
    fn bump(v: resource, a: float) -> (b: float)
      one = Const() dtype=float value=float<3>:1
      add = AssignAddVariableOp(v, one:output:0) dtype=float
      out = Neg(a) T=float
      return b=out:y:0 ^add
    fn peek(v: resource, a: float) -> (b: float)
      read = ReadVariableOp(v) dtype=float
      out = Identity(a, ^read) T=float
      return b=out:output:0
    v = VarHandleOp() dtype=float shape=<3> shared_name='v'
    start = Const() dtype=float value=float<3>:0.5,-1,2
    init = AssignVariableOp(v, start) dtype=float
";

/// These broadcast with each other, so any two values can be combined.
const SHAPES: [&[usize]; 6] = [&[], &[3], &[2, 3], &[2, 1], &[1, 3], &[1, 2, 3]];
const SPECIAL: [f32; 7] = [0.0, -0.0, 1.0, -1.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY];

#[derive(Clone)]
pub struct Value {
    pub name: String,
    pub shape: Vec<usize>,
}

impl Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

pub struct Generator {
    state: u64,
    count: usize,
    /// Whether numbers may be NaN, infinite or zero.
    pub has_special_numbers: bool,
    pub text: String,
    pub feeds: Vec<(String, Tensor)>,
    pub values: Vec<Value>,
    /// Each waits for the one before, perhaps through other nodes.
    pub effects: Vec<String>,
}

impl Generator {
    pub fn new(seed: u64, has_special_numbers: bool) -> Self {
        let (count, feeds, values, effects) = Default::default();
        let text = FUNCTIONS.into();
        Self { state: seed, count, has_special_numbers, text, feeds, values, effects }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((self.state ^ (self.state >> 29)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33) as usize
            % limit
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn numbers(&mut self, shape: &[usize]) -> Vec<f32> {
        let number = |_| match self.below(8) {
            0 if self.has_special_numbers => self.pick(&SPECIAL),
            _ => (self.below(128) as f32 - 63.5) / 64.0,
        };
        (0..shape.iter().product()).map(number).collect()
    }

    pub fn node(&mut self, definition: impl Display) -> String {
        self.count += 1;
        writeln!(self.text, "n{} = {definition}", self.count).unwrap();
        format!("n{}", self.count)
    }

    pub fn value(&mut self, shape: &[usize], definition: impl Display) -> Value {
        Value { name: self.node(definition), shape: shape.to_vec() }
    }

    pub fn feed(&mut self, shape: &[usize]) -> Value {
        let value = self.value(shape, "Placeholder() dtype=float");
        let tensor = Tensor::from_slice(shape, &self.numbers(shape)).unwrap();
        self.feeds.push((value.name.clone(), tensor));
        value
    }

    pub fn constant(&mut self, shape: &[usize]) -> Value {
        let numbers = self.numbers(shape);
        self.filled(shape, &numbers)
    }

    /// The last number repeats to the end.
    pub fn filled(&mut self, shape: &[usize], numbers: &[f32]) -> Value {
        self.value(
            shape,
            format!("Const() dtype=float value=float<{}>:{}", list(shape), list(numbers)),
        )
    }

    pub fn ints(&mut self, shape: &[usize], ints: &[usize]) -> String {
        self.node(format!("Const() dtype=int32 value=int32<{}>:{}", list(shape), list(ints)))
    }

    pub fn unary(&mut self, op: &str, x: &Value) -> Value {
        self.value(&x.shape, format!("{op}({x}) T=float"))
    }

    pub fn binary(&mut self, op: &str, x: &Value, y: &Value) -> Value {
        let [a, b] = [x, y].map(|value| Shape::new(&value.shape).unwrap());
        self.value(&a.broadcast(&b).unwrap(), format!("{op}({x}, {y}) T=float"))
    }

    pub fn transpose(&mut self, x: &Value, axes: &[usize]) -> Value {
        let shape = Vec::from_iter(axes.iter().map(|&axis| x.shape[axis]));
        let axes = self.ints(&[axes.len()], axes);
        self.value(&shape, format!("Transpose({x}, {axes}) T=float"))
    }

    /// A graph of everything but layers.
    pub fn tangle(&mut self) {
        let first = self.feed(&[2, 3]);
        self.values.push(first);
        for _ in 0..10 + self.below(30) {
            let value = self.step();
            self.values.push(value);
        }
    }

    /// One of the last few, so that chains form.
    fn recent(&mut self) -> Value {
        let reach = self.pick(&[1, 1, 3, usize::MAX]).min(self.values.len());
        let back = self.below(reach);
        self.values[self.values.len() - 1 - back].clone()
    }

    fn step(&mut self) -> Value {
        const UNARY: [&str; 8] =
            ["Neg", "Neg", "Abs", "Relu", "Tanh", "Square", "Identity", "StopGradient"];
        const BINARY: [&str; 6] = ["AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum"];
        let (x, y, shape) = (self.recent(), self.recent(), self.pick(&SHAPES));
        let (unary, binary) = (self.pick(&UNARY), self.pick(&BINARY));
        match self.below(16) {
            0 => self.feed(shape),
            1 => self.constant(shape),
            2 | 3 => self.unary(unary, &x),
            4 | 5 => self.binary(binary, &x, &y),
            6 | 7 => {
                let number = self.pick(&[0.0, -0.0, 1.0]);
                let neutral = self.filled(shape, &[number]);
                let [a, b] = self.pick(&[[&x, &neutral], [&neutral, &x]]);
                self.binary(binary, a, b)
            }
            8 => {
                let twins = [(); 2].map(|()| self.unary(unary, &x));
                self.binary(binary, &twins[0], &twins[1])
            }
            9 => self.value(&x.shape, format!("{unary}({x}, ^{y}) T=float")),
            10 => self.movement(&x),
            11 => {
                let function = self.pick(&["scale", "nested"]);
                self.value(&x.shape, format!("{function}({x}, ^{y})"))
            }
            12 => self.conditional(&x),
            _ => self.effect(&x),
        }
    }

    fn movement(&mut self, x: &Value) -> Value {
        let shape = self.node(format!("Shape({x}) T=float"));
        match self.below(4) {
            0 if x.shape.len() == 2 => {
                let turned = self.transpose(x, &[1, 0]);
                self.transpose(&turned, &[1, 0])
            }
            1 => {
                let number = self.constant(&[]);
                self.value(&x.shape, format!("Fill({shape}, {number}) T=float"))
            }
            2 => self.value(&x.shape, format!("BroadcastTo({x}, {shape}) T=float")),
            _ => self.value(&x.shape, format!("Reshape({x}, {shape}) T=float")),
        }
    }

    /// It may be constant, follow from a shape, or depend on a feed.
    fn predicate(&mut self, x: &Value) -> String {
        let (a, b) = match self.below(3) {
            0 => (self.constant(&[]), self.constant(&[])),
            1 => (self.feed(&[]), self.constant(&[])),
            _ => {
                let size = self.node(format!("Size({x}) T=float"));
                (
                    self.value(&[], format!("Cast({size}) SrcT=int32 DstT=float")),
                    self.filled(&[], &[2.5]),
                )
            }
        };
        self.node(format!("Greater({a}, {b}) T=float"))
    }

    fn conditional(&mut self, x: &Value) -> Value {
        let (choice, types) = (self.predicate(x), "Tin=[float] Tout=[float]");
        let definition = match self.below(8) {
            0 => {
                let switch = self.node(format!("Switch({x}, {choice}) T=float"));
                let pivot = self.node(format!("Identity({switch}:1) T=float"));
                let two = self.node(format!("Const(^{pivot}) dtype=float value=float<>:2"));
                let four = self.node(format!("Square({two}) T=float"));
                let taken = self.node(format!("Mul({x}, {four}) T=float"));
                format!("Merge({taken}, {switch}) T=float N=2")
            }
            1 | 2 => format!("SelectV2({choice}, {}, {x}) T=float", self.unary("Neg", x)),
            3 | 4 => {
                let index = self.below(3);
                let index = self.ints(&[], &[index]);
                format!("StatelessCase({index}, {x}) {types} branches=[@scale,@nested]")
            }
            _ => format!(
                "StatelessIf({choice}, {x}) Tcond=bool {types} then_branch=@scale else_branch=@nested"
            ),
        };
        self.value(&x.shape, definition)
    }

    fn effect(&mut self, x: &Value) -> Value {
        // The way from the last effect leads through a node that computes nothing of use.
        let after = match self.effects.last().cloned() {
            Some(last) => self.node(format!("Neg({x}, ^{last}) T=float")),
            None => x.name.clone(),
        };
        let types = "Tin=[resource,float] Tout=[float]";
        let (shape, definition) = match self.below(6) {
            0 => {
                let step = self.constant(&[3]);
                let write =
                    self.node(format!("AssignSubVariableOp(v, {step}, ^{after}) dtype=float"));
                self.effects.push(write.clone());
                return self.value(&x.shape, format!("Identity({x}, ^{write}) T=float"));
            }
            1 => {
                (&x.shape[..], format!("StatefulPartitionedCall(v, {x}, ^{after}) {types} f=@bump"))
            }
            2 => {
                let (choice, branches) = (self.predicate(x), "then_branch=@bump else_branch=@peek");
                (
                    &x.shape[..],
                    format!("If({choice}, v, {x}, ^{after}) Tcond=bool {types} {branches}"),
                )
            }
            _ => (&[3][..], format!("ReadVariableOp(v, ^{after}) dtype=float")),
        };
        let value = self.value(shape, definition);
        self.effects.push(value.name.clone());
        value
    }
}

pub fn list<T: ToString>(items: &[T]) -> String {
    Vec::from_iter(items.iter().map(T::to_string)).join(",")
}
