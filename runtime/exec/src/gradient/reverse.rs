//! Carrying gradients backwards over a list of steps, and adding up those that meet.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use runnel_core::{Gradient, Result, Rows, Tensor};

/// Dense terms are added up when there are this many, so that a long loop holds only a few.
const MAX_DENSE_TERMS: usize = 8;
/// Joining rows frees nothing, and only has to keep within the limit on an op's inputs.
const MAX_ROW_TERMS: usize = 4096;

/// Where gradients are computed: as nodes of a graph, or at once.
pub(super) trait Medium {
    /// Names a tensor of the forward computation.
    type Id: Copy + Eq + Hash;
    /// What a step did.
    type Action;
    type Tensor: Clone;

    fn op(&mut self, op: &str, inputs: &[Self::Tensor]) -> Result<Self::Tensor>;

    fn constant(&mut self, value: Tensor) -> Result<Self::Tensor>;

    /// The gradient of each input that is `wanted`, given those that have reached the outputs.
    fn backward(
        &mut self,
        action: Self::Action,
        upstream: Vec<Option<Self::Tensor>>,
        wanted: &[bool],
    ) -> Result<Vec<Option<Gradient<Self::Tensor>>>>;
}

#[derive(Clone)]
pub(super) struct Step<Id, Action> {
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
    /// `None` if each output is the input of the same number.
    pub action: Option<Action>,
}

/// The gradient of each of `sources`, given `seeds`. The steps are in the order in which they
/// ran, and each is dropped as soon as it is passed.
pub(super) fn backpropagate<M: Medium>(
    medium: &mut M,
    mut steps: Vec<Step<M::Id, M::Action>>,
    seeds: Vec<(M::Id, M::Tensor)>,
    sources: &[M::Id],
) -> Result<Vec<Option<Gradient<M::Tensor>>>> {
    let is_source: HashSet<_> = sources.iter().copied().collect();
    let mut follows_source = is_source.clone();
    steps.retain(|step| {
        let follows = step.inputs.iter().any(|id| follows_source.contains(id));
        follows_source.extend(step.outputs.iter().filter(|_| follows));
        follows
    });

    let mut sums: HashMap<M::Id, Sum<M>> = HashMap::new();
    for (id, seed) in seeds {
        sums.entry(id).or_insert_with(Sum::new).add(medium, Gradient::Dense(seed))?;
    }
    while let Some(Step { inputs, outputs, action }) = steps.pop() {
        let mut upstream = Vec::new();
        for id in &outputs {
            upstream.push(sums.get_mut(id).map(|sum| sum.total(medium)).transpose()?);
            if !is_source.contains(id) {
                sums.remove(id);
            }
        }
        if upstream.iter().all(Option::is_none) {
            continue;
        }
        let wanted = Vec::from_iter(inputs.iter().map(|id| follows_source.contains(id)));
        let gradients = match action {
            None => upstream,
            Some(action) => {
                let upstream = all_dense(medium, upstream)?;
                medium.backward(action, upstream, &wanted)?
            }
        };
        for ((id, gradient), is_wanted) in inputs.into_iter().zip(gradients).zip(wanted) {
            if let Some(gradient) = gradient.filter(|_| is_wanted) {
                sums.entry(id).or_insert_with(Sum::new).add(medium, gradient)?;
            }
        }
    }
    sources.iter().map(|id| sums.get_mut(id).map(|sum| sum.total(medium)).transpose()).collect()
}

pub(super) fn all_dense<M: Medium>(
    medium: &mut M,
    gradients: Vec<Option<Gradient<M::Tensor>>>,
) -> Result<Vec<Option<M::Tensor>>> {
    gradients.into_iter().map(|gradient| gradient.map(|it| dense(medium, it)).transpose()).collect()
}

pub(super) fn dense<M: Medium>(medium: &mut M, gradient: Gradient<M::Tensor>) -> Result<M::Tensor> {
    match gradient {
        Gradient::Dense(tensor) => Ok(tensor),
        Gradient::Rows(Rows { indices, values, count }) => {
            medium.op("UnsortedSegmentSum", &[values, indices, count])
        }
    }
}

/// The gradients that have reached one tensor so far, of which there is at least one.
struct Sum<M: Medium> {
    dense: Vec<M::Tensor>,
    rows: Vec<Rows<M::Tensor>>,
}

impl<M: Medium> Sum<M> {
    fn new() -> Self {
        Self { dense: vec![], rows: vec![] }
    }

    fn add(&mut self, medium: &mut M, term: Gradient<M::Tensor>) -> Result<()> {
        match term {
            Gradient::Dense(tensor) => self.dense.push(tensor),
            Gradient::Rows(rows) => self.rows.push(rows),
        }
        if self.dense.len() == MAX_DENSE_TERMS || self.rows.len() == MAX_ROW_TERMS {
            self.total(medium)?;
        }
        Ok(())
    }

    /// Leaves the total as the only term. It is sparse if all the terms are.
    fn total(&mut self, medium: &mut M) -> Result<Gradient<M::Tensor>> {
        if self.rows.len() > 1 {
            let (count, first_axis) =
                (self.rows[0].count.clone(), medium.constant(Tensor::scalar(0)?)?);
            let (indices, values) = self.rows.drain(..).map(|it| (it.indices, it.values)).unzip();
            let mut join = |mut parts: Vec<_>| {
                parts.push(first_axis.clone());
                medium.op("ConcatV2", &parts)
            };
            self.rows.push(Rows { indices: join(indices)?, values: join(values)?, count });
        }
        if self.dense.is_empty() {
            return Ok(Gradient::Rows(self.rows[0].clone()));
        }
        if let Some(rows) = self.rows.pop() {
            self.dense.push(dense(medium, Gradient::Rows(rows))?);
        }
        if self.dense.len() > 1 {
            self.dense = vec![medium.op("AddN", &self.dense)?];
        }
        Ok(Gradient::Dense(self.dense[0].clone()))
    }
}
