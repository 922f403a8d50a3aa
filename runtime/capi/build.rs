fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Programs built against TensorFlow's own library ask the loader for this name.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtensorflow.so.2");
    }
}
