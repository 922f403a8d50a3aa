//! Steps, which bound the life of an eager context's stacks and tensor arrays.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::{Environment, Result};

/// A resource that ends with the step in which it was made, even if handles to it remain.
pub trait StepResource: Send + Sync {
    /// Frees what it holds, and makes later uses fail.
    fn end(&self);
}

#[derive(Default)]
pub struct Steps(Mutex<Open>);

#[derive(Default)]
struct Open {
    depth: usize,
    resources: Vec<Weak<dyn StepResource>>,
}

impl Steps {
    pub fn of(environment: &Environment) -> Result<Arc<Self>> {
        environment.resources.get_or_create("_runnel", "steps", Self::default)
    }

    pub fn start(&self) {
        self.lock().depth += 1;
    }

    /// Steps nest, and only the outermost ends anything.
    pub fn end(&self) {
        let mut open = self.lock();
        open.depth = open.depth.saturating_sub(1);
        let ended = if open.depth == 0 { std::mem::take(&mut open.resources) } else { vec![] };
        drop(open);
        ended.iter().filter_map(Weak::upgrade).for_each(|resource| resource.end());
    }

    /// Outside a step, the resource lives as long as its handles.
    pub fn adopt<T: StepResource + 'static>(&self, resource: T) -> Arc<T> {
        let (resource, mut open) = (Arc::new(resource), self.lock());
        if open.depth > 0 {
            if open.resources.len() == open.resources.capacity() {
                open.resources.retain(|resource| resource.strong_count() > 0);
            }
            open.resources.push(Arc::<T>::downgrade(&resource));
        }
        resource
    }

    fn lock(&self) -> MutexGuard<'_, Open> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
