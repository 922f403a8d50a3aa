//! The ops that need the executor's own machinery.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use runnel_core::{ByteString, KernelContext, Op, Result, ensure};

use crate::checkpoint::{Checkpoint, Selection};

pub const OPS: &[Op] =
    &[PARTITIONED_CALL, PARTITIONED_CALL.renamed("StatefulPartitionedCall").stateful(), RESTORE];

// It has no kernel, since the `Inline` pass replaces it.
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
    .cpu(restore);

fn restore(cx: &mut KernelContext) -> Result<()> {
    let prefix = cx.input(0).to_scalar::<ByteString>()?;
    let (names, selections) = (cx.take_input(1), cx.take_input(2));
    let (names, selections) =
        (names.as_slice::<ByteString>()?, selections.as_slice::<ByteString>()?);
    ensure!(
        names.len() == cx.output_count() && selections.len() == names.len(),
        "got {} names and {} slices for {} tensors",
        names.len(),
        selections.len(),
        cx.output_count()
    );
    let prefix = Path::new(OsStr::from_bytes(&prefix));
    let mut checkpoint = Checkpoint::open(&*cx.environment().files, prefix)?;
    for (index, (name, selection)) in names.iter().zip(selections).enumerate() {
        let tensor = Selection::parse(selection)
            .and_then(|selection| checkpoint.read(name, cx.output_dtype(index), selection.as_ref()))
            .map_err(|error| error.context(format_args!("tensor '{}'", name.escape_ascii())))?;
        cx.set_output(index, tensor)?;
    }
    Ok(())
}
