//! The functions that a graph can call.

use std::collections::BTreeMap;
use std::sync::Arc;

use runnel_proto::FunctionDef;

use crate::{Result, Schema, ensure};

/// A function as it was imported. Its body is checked only when something calls it.
pub struct Function {
    pub schema: Arc<Schema>,
    pub def: FunctionDef,
}

/// Functions by name. Clones are cheap and independent.
#[derive(Clone, Default)]
pub struct Library {
    functions: Arc<BTreeMap<String, Arc<Function>>>,
    /// From a function's name to that of the function that computes its gradient.
    gradients: Arc<BTreeMap<String, String>>,
}

impl Library {
    pub fn get(&self, name: &str) -> Option<&Arc<Function>> {
        self.functions.get(name)
    }

    /// In order of name.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &Arc<Function>> {
        self.functions.values()
    }

    pub fn gradients(&self) -> &BTreeMap<String, String> {
        &self.gradients
    }

    pub fn set_gradient(&mut self, function: &str, gradient: &str) -> Result<()> {
        let gradients = Arc::make_mut(&mut self.gradients);
        let recorded = gradients.entry(function.into()).or_insert_with(|| gradient.into());
        ensure!(recorded == gradient, "function '{function}' already has gradient '{recorded}'");
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        Arc::make_mut(&mut self.functions).remove(name);
        Arc::make_mut(&mut self.gradients).remove(name);
    }

    /// Adding the same function twice is allowed, so that one GraphDef can be imported twice.
    pub fn add(&mut self, def: FunctionDef) -> Result<()> {
        let name = def.signature.name.clone();
        if let Some(existing) = self.get(&name) {
            // Compared as bytes, since a NaN among the attributes does not equal itself.
            let same = runnel_proto::same_encoding(&existing.def, &def);
            ensure!(same, "the graph already has a different function named '{name}'");
            return Ok(());
        }
        let schema = Schema::from_proto(&def.signature)
            .map_err(|error| error.context(format_args!("function '{name}'")))?;
        Arc::make_mut(&mut self.functions)
            .insert(name, Arc::new(Function { schema: Arc::new(schema), def }));
        Ok(())
    }
}
