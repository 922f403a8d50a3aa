use runnel_core::{Code, DType, Result, Tensor};

use crate::eager::AttrList;
use crate::{code, run, scalar, text, texts, values, vector};

/// A table from strings to int64.
struct Table(Tensor);

impl Table {
    fn new(op: &str) -> Self {
        let types = [("key_dtype", DType::String.into()), ("value_dtype", DType::I64.into())];
        Self(run(op, &[], &types).unwrap().remove(0))
    }

    fn put(&self, op: &str, keys: &[&str], values: &[i64]) -> Result<()> {
        run(op, &[self.0.clone(), texts(keys), vector(values)], &[]).map(drop)
    }

    fn find(&self, keys: &[&str]) -> Result<Vec<i64>> {
        let found = run("LookupTableFindV2", &[self.0.clone(), texts(keys), scalar(-1_i64)], &[])?;
        Ok(values(&found[0]))
    }
}

#[test]
fn a_hash_table_is_filled_once() {
    let (table, fill) = (Table::new("HashTableV2"), "InitializeTableV2");
    assert_eq!(code(table.find(&["a"])), Code::FailedPrecondition);
    assert_eq!(code(table.put(fill, &["a", "a"], &[1, 2])), Code::FailedPrecondition);
    table.put(fill, &["a"], &[1]).unwrap();
    table.put(fill, &["a"], &[1]).unwrap();
    assert_eq!(code(table.put(fill, &["a", "b"], &[1, 2])), Code::FailedPrecondition);
    assert_eq!(code(table.put("LookupTableInsertV2", &["b"], &[2])), Code::Unimplemented);
    assert_eq!(table.find(&["b", "a"]).unwrap(), [-1, 1]);
}

#[test]
fn an_insert_adds_and_an_import_replaces() {
    let table = Table::new("MutableHashTableV2");
    table.put("LookupTableInsertV2", &["a", "b"], &[1, 2]).unwrap();
    table.put("LookupTableInsertV2", &["b"], &[3]).unwrap();
    assert_eq!(table.find(&["a", "b"]).unwrap(), [1, 3]);
    table.put("LookupTableImportV2", &["b"], &[4]).unwrap();
    assert_eq!(table.find(&["a", "b"]).unwrap(), [-1, 4]);
}

#[test]
fn vocabulary_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("words.txt");
    let load = |contents: &str, [key, value]: [i64; 2], more: AttrList| {
        std::fs::write(&path, contents).unwrap();
        let table = Table::new("HashTableV2");
        let attrs = [&[("key_index", key.into()), ("value_index", value.into())], more].concat();
        let inputs = [table.0.clone(), text(path.to_str().unwrap())];
        run("InitializeTableFromTextFileV2", &inputs, &attrs)?;
        table.find(&["a", "b"])
    };
    let (numbered, size) = ([-2, -1], |lines: i64| [("vocab_size", lines.into())]);
    assert_eq!(load("a\r\nb\r\n", numbered, &[("offset", 3.into())]).unwrap(), [3, 4]);
    assert_eq!(load("a\t5\nb\t6", [0, 1], &[]).unwrap(), [5, 6]);
    assert_eq!(load("a\nb", numbered, &size(1)).unwrap(), [0, -1]);
    assert_eq!(code(load("a\nb", numbered, &size(3))), Code::InvalidArgument);
    assert_eq!(code(load("a\n\nb", numbered, &[])), Code::InvalidArgument);
    assert_eq!(code(load("a\na", numbered, &[])), Code::FailedPrecondition);
}
