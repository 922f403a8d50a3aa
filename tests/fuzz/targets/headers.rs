//! C headers: the version's preprocessor and rewriter, and the ABI's parser.
#![no_main]

use runnel_fuzz::{tfci, write};

libfuzzer_sys::fuzz_target!(|header: &[u8]| {
    write("old.h", "struct S { int a; };\nenum E { A };\nint f(struct S *s);\n");
    write("new.h", header);
    tfci("abi diff old.h new.h");
    if tfci("version set 7.8.9 --header new.h") {
        assert!(tfci("version --header new.h"), "a version that was set cannot be read");
    }
});
