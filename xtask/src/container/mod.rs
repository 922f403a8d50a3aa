//! The persistent build container. Tokio and bollard stay inside this module.

mod build;
mod context;
mod credentials;
mod endpoint;
mod engine;
mod exec;
mod flags;
mod image;
mod lifecycle;
mod run_flags;
mod spec;
mod terminal;

pub(crate) use self::build::Build;
pub(crate) use self::engine::Engine;
pub(crate) use self::image::Image;
pub(crate) use self::lifecycle::{Container, Existing, GPU_TOOLKIT_CURE};
pub(crate) use self::run_flags::RunFlags;
pub(crate) use self::spec::{Mount, Spec};
