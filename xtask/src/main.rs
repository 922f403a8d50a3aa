//! tfci: build, test and release a native library, the same on a laptop and in CI.
fn main() {}
