//! Fills a table from a vocabulary file, which has one entry on each line.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use runnel_core::{DType, KernelContext, Op, Result, Tensor, ensure, error, invalid};

use super::table;
use crate::strings::{parse_numbers, scalar_string};
use crate::support::build::tabulate;
use crate::support::operands::Operands;

/// The value of `key_index` or `value_index` that stands for the line's number. One less stands
/// for the whole line, and the rest for its fields.
const LINE_NUMBER: i64 = -1;

pub(super) const INITIALIZE_FROM_TEXT_FILE: Op = Op::new("InitializeTableFromTextFileV2")
    .inputs(&["table_handle: resource", "filename: string"])
    .attrs(&[
        "key_index: int >= -2",
        "value_index: int >= -2",
        "vocab_size: int >= -1 = -1",
        "delimiter: string = '\t'",
        "offset: int = 0",
    ])
    .stateful()
    .shape(|cx| cx.ranked(1, 0, "the file name").map(drop))
    .cpu(|cx| {
        let name = scalar_string(cx.input(1), "the file name")?;
        ensure!(!name.is_empty(), "the file name is empty");
        let path = Path::new(OsStr::from_bytes(name));
        let text = cx.environment().files.read(path)?;
        initialize(cx, text).map_err(|error| error.context(path.display()))
    })
    .no_gradient();

fn initialize(cx: &KernelContext, mut text: Vec<u8>) -> Result<()> {
    text.retain(|&byte| byte != b'\r');
    let lines = lines(&text, usize::try_from(cx.attr::<i64>("vocab_size")?).ok())?;
    let table = table(cx)?;
    let kind = table.kind();
    let keys = column(cx, &lines, cx.attr("key_index")?, kind.key)?;
    let values = column(cx, &lines, cx.attr("value_index")?, kind.value)?;
    match table.initialize(&keys, &values) {
        // Tables that share a name share a file, and each has its own initializer.
        Err(_) if !kind.mutable && table.is_initialized() => Ok(()),
        result => result,
    }
}

fn lines(text: &[u8], wanted: Option<usize>) -> Result<Vec<&[u8]>> {
    let all = text.split_inclusive(|&byte| byte == b'\n');
    let lines: Vec<_> = (all.take(wanted.unwrap_or(usize::MAX)))
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
        .collect();
    if let Some(at) = lines.iter().position(|line| line.is_empty()) {
        return Err(invalid!("line {} is empty", at + 1));
    }
    match (lines.len(), wanted) {
        (found, Some(wanted)) if found < wanted => {
            Err(invalid!("vocab_size is {wanted}, but the file has only {found} lines"))
        }
        (0, _) => Err(error!(OutOfRange, "there are no lines to read")),
        _ => Ok(lines),
    }
}

fn column(cx: &KernelContext, lines: &[&[u8]], index: i64, dtype: DType) -> Result<Tensor> {
    let &[delimiter] = cx.attr::<&[u8]>("delimiter")? else {
        return Err(invalid!("the delimiter must be one byte"));
    };
    if index == LINE_NUMBER {
        ensure!(dtype == DType::I64, "line numbers are int64, but the table wants {dtype}");
        let offset: i64 = cx.attr("offset")?;
        return tabulate(&[lines.len()], |at| Ok(offset.wrapping_add(at as i64)));
    }
    ensure!(index >= 0 || !dtype.is_float(), "a whole line cannot be a {dtype}");
    let texts = tabulate(&[lines.len()], |at| {
        let Ok(index) = usize::try_from(index) else { return Ok(lines[at].to_vec()) };
        let field = lines[at].split(|&byte| byte == delimiter).nth(index);
        field.map(Vec::from).ok_or_else(|| invalid!("line {} has no field {index}", at + 1))
    })?;
    if dtype == DType::String { Ok(texts) } else { parse_numbers(&texts, dtype) }
}
