//! The functions that a graph can call.

use std::collections::HashMap;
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
pub struct Library(Arc<HashMap<String, Arc<Function>>>);

impl Library {
    pub fn get(&self, name: &str) -> Option<&Arc<Function>> {
        self.0.get(name)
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
        Arc::make_mut(&mut self.0)
            .insert(name, Arc::new(Function { schema: Arc::new(schema), def }));
        Ok(())
    }
}
