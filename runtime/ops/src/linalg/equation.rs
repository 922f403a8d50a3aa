//! Einsum equations: their syntax, and the sizes that their labels take.

use std::collections::BTreeMap;

use runnel_core::{Dim, PartialShape, Result, ensure, invalid, merge_dim};

/// Names an axis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    Letter(char),
    /// An axis under an ellipsis, counted from the ellipsis's end, as broadcasting aligns them.
    Broadcast(usize),
}

/// The subscripts of one operand.
#[derive(Clone, Copy)]
pub(super) struct Term<'a> {
    pub text: &'a str,
}

pub(super) const ELLIPSIS: &str = "...";

impl<'a> Term<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let dots = text.matches('.').count();
        ensure!(
            dots == 0 || (dots == ELLIPSIS.len() && text.contains(ELLIPSIS)),
            "the dots in '{text}' must form one ellipsis"
        );
        Ok(Self { text })
    }

    pub(super) fn letters(self) -> impl Iterator<Item = char> {
        self.text.chars().filter(|&letter| letter != '.')
    }

    pub(super) fn has_ellipsis(self) -> bool {
        self.text.contains(ELLIPSIS)
    }

    /// One label for each axis, given how many axes the ellipsis stands for.
    fn labels(self, hidden: usize) -> Vec<Label> {
        let (before, after) = self.text.split_once(ELLIPSIS).unwrap_or((self.text, ""));
        let broadcast = (0..hidden).rev().map(Label::Broadcast);
        let [before, after] = [before, after].map(|part| part.chars().map(Label::Letter));
        before.chain(broadcast).chain(after).collect()
    }
}

pub(super) struct Equation<'a> {
    pub inputs: Vec<Term<'a>>,
    pub output: Term<'a>,
}

/// An equation applied to operands of known rank.
pub(super) struct Axes {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
    pub sizes: BTreeMap<Label, Dim>,
}

impl<'a> Equation<'a> {
    pub(super) fn parse(text: &'a str, input_count: usize) -> Result<Self> {
        let (left, right) = (text.split_once("->").filter(|(_, right)| !right.contains("->")))
            .ok_or_else(|| invalid!("equation '{text}' must have exactly one '->'"))?;
        let inputs = left.split(',').map(Term::parse).collect::<Result<Vec<_>>>()?;
        ensure!(inputs.len() <= 2, "equation '{text}' must have one or two inputs");
        ensure!(
            inputs.len() == input_count,
            "equation '{text}' does not take {input_count} inputs"
        );
        let output = Term::parse(right)?;
        for letter in output.letters() {
            let is_given = inputs.iter().any(|input| input.text.contains(letter));
            ensure!(is_given, "equation '{text}' has '{letter}' in its output but in no input");
        }
        Ok(Self { inputs, output })
    }

    /// Returns `None` if a rank is unknown.
    pub(super) fn axes(&self, shapes: &[PartialShape]) -> Result<Option<Axes>> {
        let (mut inputs, mut sizes) = (Vec::new(), BTreeMap::new());
        let mut broadcast = PartialShape::scalar();
        for (term, shape) in self.inputs.iter().zip(shapes) {
            let Some(dims) = shape.dims() else { return Ok(None) };
            let hidden = (dims.len().checked_sub(term.letters().count()))
                .filter(|&hidden| hidden == 0 || term.has_ellipsis())
                .ok_or_else(|| invalid!("subscripts '{}' do not fit shape {shape}", term.text))?;
            let (labels, mut hidden_dims) = (term.labels(hidden), Vec::new());
            for (&label, &dim) in labels.iter().zip(dims) {
                let Label::Letter(letter) = label else {
                    hidden_dims.push(dim);
                    continue;
                };
                let size = sizes.entry(label).or_default();
                *size = merge_dim(*size, dim)
                    .map_err(|error| error.context(format_args!("subscript '{letter}'")))?;
            }
            broadcast = broadcast.broadcast(&hidden_dims.into())?;
            inputs.push(labels);
        }
        let hidden = broadcast.dims().unwrap_or_default();
        ensure!(
            hidden.is_empty() || self.output.has_ellipsis(),
            "the output needs an ellipsis for the inputs' axes {broadcast}"
        );
        sizes.extend((0..).map(Label::Broadcast).zip(hidden.iter().rev().copied()));
        let output = self.output.labels(hidden.len());
        PartialShape::of_rank(output.len())?;
        Ok(Some(Axes { inputs, output, sizes }))
    }
}

impl Axes {
    pub(super) fn output_shape(&self) -> PartialShape {
        self.output.iter().map(|label| self.sizes[label]).collect()
    }
}

/// The items in order, each only where it first appears.
pub(super) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}
