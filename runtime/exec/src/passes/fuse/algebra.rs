//! Arithmetic as polynomials, so that one formula is recognised however a library spells it.

use std::collections::BTreeMap;

use runnel_core::{NodeId, Port};

use super::Rewriter;
use super::tensors::{origin, scalar};

pub(super) const ARITHMETIC: &[&str] =
    &["Add", "AddV2", "Sub", "Mul", "RealDiv", "Div", "Neg", "Square", "Pow"];

/// The most ops between a formula's result and its variables.
pub(super) const MAX_DEPTH: usize = 6;

/// Formulas of interest have few terms, while nested products could have very many.
const MAX_TERMS: usize = 8;

/// Constants are written to about seven digits, and some are products of rounded ones.
const TOLERANCE: f64 = 1e-6;

/// From the sorted factors of each term to its coefficient.
#[derive(Clone, Default)]
pub(super) struct Polynomial(BTreeMap<Vec<Port>, f64>);

impl Polynomial {
    pub(super) fn new<'a>(terms: impl IntoIterator<Item = (f64, &'a [Port])>) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|(coefficient, factors)| sum.add(coefficient, factors.to_vec()));
        sum
    }

    pub(super) fn variable(port: Port) -> Self {
        Self::new([(1.0, &[port][..])])
    }

    pub(super) fn number(value: f64) -> Self {
        Self::new([(value, &[][..])])
    }

    fn add(&mut self, coefficient: f64, mut factors: Vec<Port>) {
        factors.sort_unstable();
        *self.0.entry(factors).or_default() += coefficient;
    }

    pub(super) fn plus(mut self, other: Self) -> Self {
        other.0.into_iter().for_each(|(factors, coefficient)| self.add(coefficient, factors));
        self
    }

    pub(super) fn times(&self, other: &Self) -> Self {
        let mut product = Self::default();
        for (left, a) in &self.0 {
            other.0.iter().for_each(|(right, b)| product.add(a * b, [&left[..], right].concat()));
        }
        product
    }

    /// The factors of each term.
    pub(super) fn terms(&self) -> impl Iterator<Item = &[Port]> {
        self.0.keys().map(Vec::as_slice)
    }

    pub(super) fn is_close(&self, other: &Self) -> bool {
        let are_close = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE * b.abs();
        self.0.keys().eq(other.0.keys()) && self.0.values().zip(other.0.values()).all(are_close)
    }
}

/// Expands tensors in terms of some that are of interest.
pub(super) struct Expander<'a> {
    pub(super) graph: &'a Rewriter<'a>,
    /// Gives the tensor that stands for one of interest.
    pub(super) variable: &'a dyn Fn(Port) -> Option<Port>,
    /// The same for a divisor whose reciprocal is of interest.
    pub(super) reciprocal: Option<Port>,
}

impl Expander<'_> {
    /// A part that holds nothing of interest becomes one more variable.
    pub(super) fn expand(&self, port: Port) -> Polynomial {
        self.part(port, MAX_DEPTH).0
    }

    /// The polynomial, and whether it holds anything of interest.
    fn part(&self, port: Port, depth: usize) -> (Polynomial, bool) {
        let port = origin(self.graph, port);
        if let Some(variable) = (self.variable)(port) {
            return (Polynomial::variable(variable), true);
        }
        if let Some(value) = scalar(self.graph, port) {
            return (Polynomial::number(value.into()), false);
        }
        let node = self.graph.producer(port, ARITHMETIC).filter(|_| depth > 0);
        match node.and_then(|node| self.combine(node, depth - 1)) {
            Some((sum, true)) if sum.0.len() <= MAX_TERMS => (sum, true),
            _ => (Polynomial::variable(port), false),
        }
    }

    fn combine(&self, node: NodeId, depth: usize) -> Option<(Polynomial, bool)> {
        let (graph, minus_one) = (self.graph, Polynomial::number(-1.0));
        let (x, x_matters) = self.part(graph.input(node, 0), depth);
        let second = || origin(graph, graph.input(node, 1));
        Some(match graph.op_name(node) {
            "Neg" => (x.times(&minus_one), x_matters),
            "Square" => (x.times(&x), x_matters),
            "Pow" => match scalar(graph, second())? {
                2.0 => (x.times(&x), x_matters),
                3.0 => (x.times(&x).times(&x), x_matters),
                _ => return None,
            },
            "RealDiv" | "Div" if self.reciprocal == Some(second()) => {
                (x.times(&Polynomial::variable(second())), true)
            }
            "RealDiv" | "Div" => {
                let divisor = f64::from(scalar(graph, second())?);
                (x.times(&Polynomial::number(divisor.recip())), x_matters)
            }
            op => {
                let (y, y_matters) = self.part(second(), depth);
                let result = match op {
                    "Mul" => x.times(&y),
                    "Sub" => x.plus(y.times(&minus_one)),
                    _ => x.plus(y),
                };
                (result, x_matters || y_matters)
            }
        })
    }
}

/// The arithmetic that follows `port` closely enough to finish a formula, the furthest first.
pub(super) fn results_after(graph: &Rewriter, port: Port) -> Vec<NodeId> {
    const MAX_RESULTS: usize = 16;
    let (mut found, mut frontier) = (Vec::new(), vec![port]);
    for _ in 0..MAX_DEPTH {
        let readers = frontier.iter().flat_map(|&port| graph.consumers(port)).map(|(id, _)| id);
        let arithmetic = readers.filter(|&id| graph.producer(id.output(0), ARITHMETIC).is_some());
        let next: Vec<_> = arithmetic.take(MAX_RESULTS.saturating_sub(found.len())).collect();
        frontier = next.iter().map(|id| id.output(0)).collect();
        found.extend(next);
    }
    found.reverse();
    found
}
