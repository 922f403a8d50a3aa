//! Checks that the committed messages are what the schemas generate.
//! `UPDATE_GENERATED=1 cargo test -p runnel-proto --features codegen` rewrites them.

use std::{env, fs, path::Path};

use buffa::Message;
use buffa_codegen::generated::descriptor::FileDescriptorSet;
use buffa_codegen::{BytesRepr, CodeGenConfig, MapRepr};

const SCHEMAS: [&str; 4] = ["graph.proto", "saved_model.proto", "config.proto", "registry.proto"];

fn generate(schemas: &Path) -> String {
    let mut compiler = protox::Compiler::new([schemas]).unwrap();
    compiler.include_source_info(true).open_files(SCHEMAS).unwrap();
    let descriptors =
        FileDescriptorSet::decode_from_slice(&compiler.encode_file_descriptor_set()).unwrap();

    let mut config = CodeGenConfig::default();
    config.generate_views = false;
    config.generate_with_setters = false;
    config.emit_register_fn = false;
    config.file_per_package = true;
    // Sorted maps make the encoding deterministic.
    config.map_fields = vec![(".".into(), MapRepr::BTreeMap)];
    // The two fields that hold weights share the decoded buffer instead of copying it.
    config.bytes_fields = [".tensorflow.TensorProto.tensor_content", ".tensorflow.SavedModel"]
        .map(|path| (path.into(), BytesRepr::Bytes))
        .into();

    let files = buffa_codegen::generate(&descriptors.file, &SCHEMAS.map(String::from), &config);
    files.unwrap().into_iter().map(|file| file.content).collect()
}

#[test]
fn generated_code_is_fresh() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let path = root.join("src/generated/tensorflow.rs");
    let fresh = generate(&root.join("schemas"));
    if env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(&path, &fresh).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == fresh,
        "{} is stale; run `UPDATE_GENERATED=1 cargo test -p runnel-proto --features codegen`",
        path.display()
    );
}
