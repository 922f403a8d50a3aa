//! The checkpoint in `data` was written by TensorFlow: see scripts/record_runtime_data.py.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runnel::Code::{DataLoss, FailedPrecondition, InvalidArgument, NotFound, OutOfRange};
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

/// Saves the two halves of a vector, and some words, in two shards, and merges them.
fn save_halves(folder: &Path, second_name: &str) -> Result<()> {
    let session = session(&format!(
        "a = Placeholder() dtype=string
        b = Placeholder() dtype=string
        both = Pack(a, b) T=string N=2
        merged = Placeholder() dtype=string
        slices_a = Placeholder() dtype=string
        slices_b = Placeholder() dtype=string
        names_a = Const() dtype=string value=string<2>:v,words
        names_b = Const() dtype=string value=string<2>:v,{second_name}
        low = Const() dtype=int32 value=int32<2>:1,2
        high = Const() dtype=int32 value=int32<2>:3,4
        words = Const() dtype=string value=string<3>:one,,three
        save_a = SaveV2(a, names_a, slices_a, low, words) dtypes=[int32,string]
        save_b = SaveV2(b, names_b, slices_b, high, words) dtypes=[int32,string]
        merge = MergeV2Checkpoints(both, merged, ^save_a, ^save_b)"
    ));
    let [a, b, merged] = ["parts/a", "parts/b", "merged"].map(|name| {
        Tensor::new(&[], &[folder.join(name).as_os_str().as_bytes().to_vec()]).unwrap()
    });
    let [low, high] =
        ["4 0,2", "4 2,2"].map(|slice| Tensor::new(&[2], &[Vec::from(slice), vec![]]).unwrap());
    let feeds =
        [("a", &a), ("b", &b), ("merged", &merged), ("slices_a", &low), ("slices_b", &high)];
    session.run_with_targets(&feeds, &[], &["merge"]).map(drop)
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn saved_shards_merge_into_one_checkpoint() {
    let folder = TempDir::new().unwrap();
    save_halves(folder.path(), "more").unwrap();
    let prefix = folder.path().join("merged");
    assert_eq!(restore_from::<i32>(&prefix, "v", "").unwrap(), [1, 2, 3, 4]);
    assert_eq!(
        restore_from::<Vec<u8>>(&prefix, "more", "").unwrap(),
        ["one", "", "three"].map(Vec::from)
    );
    let expected = ["merged.data-00000-of-00002", "merged.data-00001-of-00002", "merged.index"];
    assert_eq!(names_in(folder.path()), expected);
}

#[test]
fn a_merge_that_fails_leaves_its_sources_and_nothing_else() {
    let folder = TempDir::new().unwrap();
    assert_fails(save_halves(folder.path(), "words"), InvalidArgument, "saved twice");
    assert_eq!(names_in(folder.path()), ["parts"]);

    fs::create_dir(folder.path().join("merged.index")).unwrap();
    assert_fails(save_halves(folder.path(), "more"), FailedPrecondition, "merged.index");
    assert_eq!(names_in(folder.path()), ["merged.index", "parts"]);
    assert_eq!(restore_from::<i32>(&folder.path().join("parts/b"), "v", "4 2,2").unwrap(), [3, 4]);
}
