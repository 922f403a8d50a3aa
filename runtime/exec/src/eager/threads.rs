//! What a context lets each thread choose for itself.

use std::sync::{Arc, Weak};

use super::{Executor, PlacementPolicy};

thread_local! {
    /// Ends with its thread, which shows that the thread's settings can go.
    static IDENTITY: Arc<()> = Arc::new(());
}

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) policy: PlacementPolicy,
    pub(super) executor: Executor,
}

pub(super) struct Threads {
    default: Settings,
    own: Vec<(Weak<()>, Settings)>,
}

impl Threads {
    pub(super) fn new(default: Settings) -> Self {
        Self { default, own: vec![] }
    }

    #[inline]
    pub(super) fn current(&self) -> &Settings {
        self.position().map_or(&self.default, |position| &self.own[position].1)
    }

    /// Returns the settings that are no longer needed. Dropping an executor waits for its work, so
    /// the caller does that once it holds no lock.
    #[must_use]
    pub(super) fn change(&mut self, change: impl FnOnce(&mut Settings)) -> Vec<Settings> {
        let mut settings = self.current().clone();
        change(&mut settings);
        let me = IDENTITY.try_with(Arc::downgrade).unwrap_or_default();
        let outdated = self.own.extract_if(.., |(it, _)| it.strong_count() == 0 || it.ptr_eq(&me));
        let outdated = outdated.map(|(_, settings)| settings).collect();
        self.own.push((me, settings));
        outdated
    }

    pub(super) fn executors(&self) -> Vec<Executor> {
        let all = self.own.iter().map(|(_, settings)| settings).chain([&self.default]);
        all.map(|settings| settings.executor.clone()).collect()
    }

    #[inline]
    fn position(&self) -> Option<usize> {
        if self.own.is_empty() {
            return None;
        }
        let me = IDENTITY.try_with(Arc::as_ptr).ok()?;
        self.own.iter().position(|(thread, _)| thread.as_ptr() == me)
    }
}
