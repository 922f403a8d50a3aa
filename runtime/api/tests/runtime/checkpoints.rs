//! The checkpoint in `data` was written by TensorFlow: see scripts/record_runtime_data.py.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runnel::Code::{DataLoss, InvalidArgument, NotFound, OutOfRange};
use runnel::{Element, Result, Tensor};
use tempfile::TempDir;

use crate::{assert_fails, damaged, session};

const FILES: [&str; 3] = ["index", "data-00000-of-00002", "data-00001-of-00002"];

fn recorded() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/checkpoint")
}

pub fn copy_recorded(prefix: &Path) {
    for file in FILES {
        fs::copy(recorded().with_extension(file), prefix.with_extension(file)).unwrap();
    }
}

fn restore_from<T: Element>(prefix: &Path, name: &str, slice: &str) -> Result<Vec<T>> {
    let session = session(&format!(
        "prefix = Placeholder() dtype=string
        names = Const() dtype=string value=string<1>:{name}
        slices = Placeholder() dtype=string
        restore = RestoreV2(prefix, names, slices) dtypes=[{}]",
        T::DTYPE
    ));
    let prefix = Tensor::new(&[], &[prefix.as_os_str().as_bytes().to_vec()])?;
    let slices = Tensor::new(&[1], &[slice.as_bytes().to_vec()])?;
    Ok(session.run(&[("prefix", &prefix), ("slices", &slices)], &["restore"])?[0]
        .as_slice()?
        .to_vec())
}

fn restore<T: Element>(name: &str, slice: &str) -> Result<Vec<T>> {
    restore_from(&recorded(), name, slice)
}

fn scratch_copy() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let prefix = folder.path().join("copy");
    copy_recorded(&prefix);
    (folder, prefix)
}

#[test]
fn tensors_are_restored_however_they_were_divided() {
    let words = [vec![], b"a\0\xff".to_vec(), vec![b'z'; 200]];
    assert_eq!(restore::<f64>("scalar", "").unwrap(), [2.5]);
    assert_eq!(restore::<f32>("empty", "").unwrap(), [0.0; 0]);
    assert_eq!(restore::<f32>("half_saved", "4 1,1").unwrap(), [2.0]);
    assert!(restore::<u8>("split_long", "").unwrap().into_iter().eq((0..251).cycle().take(9000)));
    for name in ["grid", "split_grid"] {
        assert_eq!(restore::<i32>(name, "").unwrap(), Vec::from_iter(0..24));
        assert_eq!(restore::<i32>(name, "2 3 4 1,1:1,2:2,2").unwrap(), [18, 19, 22, 23]);
        assert_eq!(restore::<i32>(name, "2 3 4 -:0,2:3,1").unwrap(), [3, 7, 15, 19]);
    }
    for name in ["words", "split_words"] {
        assert_eq!(restore::<Vec<u8>>(name, "").unwrap(), words);
        assert_eq!(restore::<Vec<u8>>(name, "3 0,2").unwrap(), words[..2]);
    }
}

#[test]
fn what_was_not_saved_is_refused() {
    assert_fails(restore::<f32>("absent", ""), NotFound, "tensor 'absent'");
    assert_fails(restore::<f32>("grid", ""), InvalidArgument, "saved as int32, not float");
    assert_fails(restore::<f32>("half_saved", ""), InvalidArgument, "do not cover");
    assert_fails(restore::<i32>("grid", "2 3 5 -:-:-"), InvalidArgument, "shape [2,3,4]");
    assert_fails(restore::<i32>("grid", "2 3 4 -:-:3,2"), InvalidArgument, "does not fit");
    assert_fails(restore::<i32>("grid", "x"), InvalidArgument, "not a shape and a slice");
}

#[test]
fn a_damaged_shard_is_named() {
    let (_folder, prefix) = scratch_copy();
    let shard = prefix.with_extension(FILES[1]);
    let flipped: Vec<u8> = fs::read(&shard).unwrap().iter().map(|byte| byte ^ 1).collect();
    fs::write(&shard, flipped).unwrap();
    assert_fails(restore_from::<i32>(&prefix, "grid", ""), DataLoss, FILES[1]);
    assert_fails(restore_from::<Vec<u8>>(&prefix, "words", ""), DataLoss, FILES[1]);
    fs::write(&shard, [0; 4]).unwrap();
    assert_fails(restore_from::<i32>(&prefix, "grid", ""), OutOfRange, "cut short");
    fs::remove_file(&shard).unwrap();
    assert_fails(restore_from::<i32>(&prefix, "grid", ""), NotFound, FILES[1]);
}

#[test]
fn a_damaged_index_never_gives_wrong_values() {
    let (_folder, prefix) = scratch_copy();
    let index = prefix.with_extension(FILES[0]);
    for bytes in damaged(&fs::read(&index).unwrap()) {
        fs::write(&index, bytes).unwrap();
        match restore_from::<i32>(&prefix, "split_grid", "") {
            // Padding and the unused metadata block may change freely.
            Ok(values) => assert_eq!(values, Vec::from_iter(0..24)),
            Err(error) => assert_eq!(error.code(), DataLoss, "{error}"),
        }
    }
}
