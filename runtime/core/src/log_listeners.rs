//! Where the text that a graph prints goes, if the host program has asked for it.

use std::sync::{Arc, PoisonError, RwLock};

type Listener = Arc<dyn Fn(&[u8]) + Send + Sync>;

static LISTENERS: RwLock<Vec<Listener>> = RwLock::new(Vec::new());

pub fn add(listener: impl Fn(&[u8]) + Send + Sync + 'static) {
    LISTENERS.write().unwrap_or_else(PoisonError::into_inner).push(Arc::new(listener));
}

/// Returns whether anyone was listening.
pub fn tell(text: &[u8]) -> bool {
    // A copy, so that a listener may add another.
    let listeners = LISTENERS.read().unwrap_or_else(PoisonError::into_inner).clone();
    listeners.iter().for_each(|listener| listener(text));
    !listeners.is_empty()
}
