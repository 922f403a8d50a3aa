//! The text of a kernel: the prelude, settings that make a variant, and a file from kernels/.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

const PRELUDE: &str = include_str!("../kernels/prelude.cu");

/// One variant of one kernel.
#[derive(Clone)]
pub struct Source {
    name: &'static str,
    file: &'static str,
    settings: Arc<str>,
}

/// The kernel of this name, with settings in C++.
macro_rules! source {
    ($name:literal, $settings:expr) => {
        $crate::source::Source::new(
            $name,
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name, ".cu")),
            $settings.into(),
        )
    };
}
pub(crate) use source;

impl Source {
    pub(crate) fn new(name: &'static str, file: &'static str, settings: Arc<str>) -> Self {
        Self { name, file, settings }
    }

    /// The name of the kernel's function.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// All that NVRTC compiles. Its messages give lines within the kernel's own file.
    pub fn text(&self) -> String {
        let Self { name, file, settings } = self;
        format!("{PRELUDE}\n{settings}\n#line 1 \"{name}.cu\"\n{file}")
    }
}

// Each launch looks its source up, and the name already stands for the file.

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        (self.name, &self.settings) == (other.name, &other.settings)
    }
}

impl Eq for Source {}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.name, &self.settings).hash(state);
    }
}
