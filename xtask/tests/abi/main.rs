//! `tfci abi`, through the binary.

mod diff;
mod gate;
mod layout;
#[path = "../support/mod.rs"]
mod support;
