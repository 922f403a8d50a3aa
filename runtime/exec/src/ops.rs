//! The ops that need the executor's own machinery.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use runnel_core::file_system::Uri;
use runnel_core::{ByteString, KernelContext, Op, PartialShape, Result, Tensor, ensure};

use crate::CONTROL_FLOW_OPS;
use crate::checkpoint::{Checkpoint, Selection, Writer, merge, with_suffix};

pub const OPS: &[Op] = &[
    PARTITIONED_CALL,
    PARTITIONED_CALL.renamed("StatefulPartitionedCall").stateful(),
    RESTORE,
    SAVE,
    MERGE,
    SHARDED_FILENAME,
];

/// Whether a run may need `op`. Those of this crate that have no kernel, it carries out itself.
pub fn can_run(op: &Op) -> bool {
    op.has_kernel() || OPS.iter().chain(CONTROL_FLOW_OPS).any(|own| own.name() == op.name())
}

// It has no kernel, since the `Inline` pass replaces it, or else the plan makes the call.
const PARTITIONED_CALL: Op =
    Op::new("PartitionedCall").inputs(&["args: Tin"]).outputs(&["output: Tout"]).attrs(&[
        "Tin: list(type) >= 0",
        "Tout: list(type) >= 0",
        "f: func",
        "config: string = ''",
        "config_proto: string = ''",
        "executor_type: string = ''",
    ]);

const RESTORE: Op = Op::new("RestoreV2")
    .inputs(&["prefix: string", "tensor_names: string", "shape_and_slices: string"])
    .outputs(&["tensors: dtypes"])
    .attrs(&["dtypes: list(type) >= 1"])
    .stateful()
    .cpu(restore)
    .no_gradient();

fn restore(cx: &mut KernelContext) -> Result<()> {
    let prefix = cx.input(0).to_scalar::<ByteString>()?;
    let (names, selections) = (cx.take_input(1), cx.take_input(2));
    let wanted = names_and_slices(&names, &selections, cx.output_count())?;
    let mut checkpoint = Checkpoint::open(&*cx.environment().files, path(&prefix))?;
    for (index, (name, selection)) in wanted.enumerate() {
        let tensor = Selection::parse(selection)
            .and_then(|selection| checkpoint.read(name, cx.output_dtype(index), selection.as_ref()))
            .map_err(|error| error.context(format_args!("tensor '{}'", name.escape_ascii())))?;
        cx.set_output(index, tensor)?;
    }
    Ok(())
}

const SAVE: Op = RESTORE
    .renamed("SaveV2")
    .inputs(&[
        "prefix: string",
        "tensor_names: string",
        "shape_and_slices: string",
        "tensors: dtypes",
    ])
    .outputs(&[])
    .cpu(save);

fn save(cx: &mut KernelContext) -> Result<()> {
    let (prefix, tensors) = (cx.input(0).to_scalar::<ByteString>()?, &cx.inputs()[3..]);
    let described = names_and_slices(cx.input(1), cx.input(2), tensors.len())?;
    let mut writer = Writer::default();
    for ((name, selection), tensor) in described.zip(tensors) {
        Selection::parse(selection)
            .and_then(|selection| writer.add(name, selection.as_ref(), tensor))
            .map_err(|error| error.context(format_args!("tensor '{}'", name.escape_ascii())))?;
    }
    writer.finish(&*cx.environment().files, path(&prefix))
}

fn names_and_slices<'a>(
    names: &'a Tensor,
    slices: &'a Tensor,
    count: usize,
) -> Result<impl Iterator<Item = (&'a ByteString, &'a ByteString)>> {
    ensure!(
        names.len() == count && slices.len() == count,
        "got {} names and {} slices for {count} tensors",
        names.len(),
        slices.len()
    );
    Ok(names.as_slice()?.iter().zip(slices.as_slice()?))
}

const MERGE: Op = Op::new("MergeV2Checkpoints")
    .inputs(&["checkpoint_prefixes: string", "destination_prefix: string"])
    .attrs(&["delete_old_dirs: bool = true", "allow_missing_files: bool = false"])
    .stateful()
    .cpu(merge_checkpoints);

fn merge_checkpoints(cx: &mut KernelContext) -> Result<()> {
    cx.input(0).dims::<1>("the prefixes")?;
    cx.input(1).dims::<0>("the destination")?;
    let (files, target) =
        (&*cx.environment().files, path(&cx.input(1).as_slice::<ByteString>()?[0]));
    let sources = cx.input(0).as_slice::<ByteString>()?.iter().map(|prefix| path(prefix));
    let (present, absent): (Vec<_>, Vec<_>) =
        sources.partition(|source| files.exists(&with_suffix(source, ".index")));
    if let Some(absent) = absent.first() {
        ensure!(cx.attr("allow_missing_files")?, "there is no checkpoint {}", absent.display());
    }
    ensure!(!present.is_empty(), "there is no checkpoint to merge");
    merge(files, &present, target)?;
    if cx.attr("delete_old_dirs")? {
        // A folder that still holds anything stays.
        let folders = present.iter().filter_map(|source| Uri::parent(source));
        folders.for_each(|old| drop(files.remove_folder(old)));
    }
    Ok(())
}

const SHARDED_FILENAME: Op = Op::new("ShardedFilename")
    .inputs(&["basename: string", "shard: int32", "num_shards: int32"])
    .outputs(&["filename: string"])
    .shape(|cx| {
        (0..3).try_for_each(|index| cx.input(index).with_rank(0).map(drop))?;
        cx.set_output(0, PartialShape::scalar())
    })
    .cpu(|cx| {
        cx.inputs().iter().try_for_each(|input| input.dims::<0>("each input").map(drop))?;
        let mut name = cx.input(0).to_scalar::<ByteString>()?;
        name.extend(
            format!("-{:05}-of-{:05}", cx.input(1).to_int()?, cx.input(2).to_int()?).bytes(),
        );
        cx.set_output(0, Tensor::scalar(name)?)
    });

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
