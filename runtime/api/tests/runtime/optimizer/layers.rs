//! Random stacks of the layers that fusions look for, with the variations that must stop them.

use super::generate::{Generator, Value, list};

const ACTIVATIONS: [&str; 6] = ["Relu", "Relu6", "Tanh", "Sigmoid", "Elu", "Identity"];

impl Generator {
    pub fn stack(&mut self) {
        let shape =
            [1 + self.below(2), 3 + self.below(4), 3 + self.below(4), self.pick(&[1, 3, 8, 17])];
        let mut x = self.feed(&shape);
        for _ in 0..1 + self.below(4) {
            x = match self.below(6) {
                0..3 => self.convolution(&x),
                3 => self.dense(&x),
                4 => self.normalization(&x),
                _ => self.attention(&x),
            };
        }
        self.values.push(x);
    }

    /// Sometimes gives a value inside a pattern another reader or a control edge.
    fn exposed(&mut self, x: Value) -> Value {
        match self.below(12) {
            0 => self.values.push(x.clone()),
            1 => {
                let check = self.node(format!("CheckNumerics({x}) T=float message='m'"));
                return self.value(&x.shape, format!("Identity({x}, ^{check}) T=float"));
            }
            _ => {}
        }
        x
    }

    fn convolution(&mut self, input: &Value) -> Value {
        let mut x = input.clone();
        if self.below(3) == 0 {
            let widths = self.ints(&[4, 2], &[0, 0, 1, 0, 1, 2, 0, 0]);
            let shape = [x.shape[0], x.shape[1] + 1, x.shape[2] + 3, x.shape[3]];
            let padded = self.value(&shape, format!("Pad({x}, {widths}) T=float"));
            x = self.exposed(padded);
        }
        let [batch, height, width, channels] = x.shape[..] else { unreachable!() };
        let (size, stride) = (self.pick(&[1, 3]), self.pick(&[1, 1, 2]));
        let is_valid = height.min(width) >= size && self.below(2) == 0;
        let out = |len: usize| (if is_valid { len - size + 1 } else { len }).div_ceil(stride);
        let wide = self.pick(&[channels, 5, 16]);
        let (op, last, depth) =
            self.pick(&[("Conv2D", wide, wide), ("DepthwiseConv2dNative", 1, channels)]);
        let filter = self.constant(&[size, size, channels, last]);
        let padding = if is_valid { "VALID" } else { "SAME" };
        let attrs = format!("T=float strides=[1,{stride},{stride},1] padding='{padding}'");
        let shape = [batch, out(height), out(width), depth];
        let y = self.value(&shape, format!("{op}({x}, {filter}) {attrs}"));
        self.epilogue(y, input)
    }

    fn dense(&mut self, x: &Value) -> Value {
        let (&depth, outer) = x.shape.split_last().unwrap();
        let (rows, units) = (outer.iter().product(), self.pick(&[depth, 1, 7, 16]));
        let shape = [outer, &[units]].concat();
        let is_turned = self.below(3) == 0;
        let weights = self.constant(&if is_turned { [units, depth] } else { [depth, units] });
        let y = if self.below(2) == 0 {
            self.value(&shape, format!("BatchMatMulV2({x}, {weights}) T=float adj_y={is_turned}"))
        } else {
            let flat = self.reshape(x, &[rows, depth]);
            let product = format!("MatMul({flat}, {weights}) T=float transpose_b={is_turned}");
            let product = self.value(&[rows, units], product);
            let product = self.exposed(product);
            self.reshape(&product, &shape)
        };
        self.epilogue(y, x)
    }

    fn reshape(&mut self, x: &Value, shape: &[usize]) -> Value {
        let sizes = self.ints(&[shape.len()], shape);
        self.value(shape, format!("Reshape({x}, {sizes}) T=float"))
    }

    fn epilogue(&mut self, mut y: Value, input: &Value) -> Value {
        let channels = y.shape[3];
        for _ in 0..self.below(5) {
            y = self.exposed(y);
            y = match self.below(8) {
                0 | 1 => {
                    let bias = self.constant(&[channels]);
                    self.binary("BiasAdd", &y, &bias)
                }
                2 => {
                    let shapes =
                        [vec![], vec![channels], vec![1, 1, 1, channels], vec![y.shape[2], 1]];
                    let (shape, op) = (self.pick(&shapes), self.pick(&["Mul", "AddV2", "Sub"]));
                    let operand = self.constant(&shape);
                    let [a, b] = self.pick(&[[&y, &operand], [&operand, &y]]);
                    self.binary(op, a, b)
                }
                3 => {
                    let [scale, offset, mean] = [(); 3].map(|()| self.constant(&[channels]));
                    let inputs = list(&[
                        &y,
                        &scale,
                        &offset,
                        &mean,
                        &self.filled(&[channels], &[0.5, 2.0][..channels.min(2)]),
                    ]);
                    let attrs = "T=float U=float is_training=false epsilon=0.001";
                    self.value(&y.shape, format!("FusedBatchNormV3({inputs}) {attrs}"))
                }
                4 if input.shape == y.shape => self.binary("AddV2", input, &y),
                5 => self.gated(&y),
                _ => {
                    let activation = self.pick(&ACTIVATIONS);
                    self.unary(activation, &y)
                }
            };
        }
        y
    }

    fn with_number(&mut self, op: &str, x: &Value, number: f32) -> Value {
        let number = self.filled(&[], &[number]);
        self.binary(op, x, &number)
    }

    /// Swish, hard swish, GELU, and a near miss of each of the last two.
    fn gated(&mut self, x: &Value) -> Value {
        let gate = match self.below(3) {
            0 => self.unary("Sigmoid", x),
            1 => {
                let shift = self.pick(&[3.0, 3.0, 2.0]);
                let shifted = self.with_number("AddV2", x, shift);
                let clipped = self.unary("Relu6", &shifted);
                self.with_number("RealDiv", &clipped, 6.0)
            }
            _ => {
                let root = self.pick(&[std::f32::consts::SQRT_2, std::f32::consts::SQRT_2, 1.5]);
                let scaled = self.with_number("RealDiv", x, root);
                let erf = self.unary("Erf", &scaled);
                let sum = self.with_number("AddV2", &erf, 1.0);
                self.with_number("Mul", &sum, 0.5)
            }
        };
        let gate = self.exposed(gate);
        self.binary("Mul", x, &gate)
    }

    fn mean(&mut self, x: &Value, axis: usize) -> Value {
        let mut shape = x.shape.clone();
        shape[axis] = 1;
        let axis = self.ints(&[1], &[axis]);
        let mean = self.value(&shape, format!("Mean({x}, {axis}) T=float keep_dims=true"));
        self.exposed(mean)
    }

    fn normalization(&mut self, x: &Value) -> Value {
        let axis = self.pick(&[3, 3, 3, 2]);
        let mean = self.mean(x, axis);
        let squares = self.binary("SquaredDifference", x, &mean);
        let variance = self.mean(&squares, axis);
        let padded = self.with_number("AddV2", &variance, 0.1);
        let inverse = self.unary("Rsqrt", &padded);
        let [scale, offset] = [(); 2].map(|()| self.constant(&[x.shape[3]]));
        let factor = self.binary("Mul", &inverse, &scale);
        if self.below(2) == 0 {
            let centered = self.binary("Sub", x, &mean);
            let scaled = self.binary("Mul", &centered, &factor);
            return self.binary("AddV2", &scaled, &offset);
        }
        let [scaled, shift] = [x, &mean].map(|it| self.binary("Mul", it, &factor));
        let shift = self.binary("Sub", &offset, &shift);
        self.binary("AddV2", &scaled, &shift)
    }

    fn attention(&mut self, x: &Value) -> Value {
        const HEADS_FIRST: [usize; 4] = [0, 2, 1, 3];
        let [query, key, value] = ["Tanh", "Sigmoid", "Identity"].map(|op| {
            let projected = self.unary(op, x);
            self.transpose(&projected, &HEADS_FIRST)
        });
        let [batch, heads, length, _] = query.shape[..] else { unreachable!() };
        let product = format!("BatchMatMulV2({query}, {key}) T=float adj_y=true");
        let scores = self.value(&[batch, heads, length, length], product);
        let scores = self.exposed(scores);
        let mut scores = self.with_number("Mul", &scores, 0.25);
        if self.below(2) == 0 {
            let shape = self.pick(&[[batch, 1, 1, length], [1, 1, length, length]]);
            let mask = self.feed(&shape);
            scores = self.binary("AddV2", &scores, &mask);
        }
        let weights = self.unary("Softmax", &scores);
        let weights = self.exposed(weights);
        let mixed = self.value(&value.shape, format!("BatchMatMulV2({weights}, {value}) T=float"));
        self.transpose(&mixed, &HEADS_FIRST)
    }
}
