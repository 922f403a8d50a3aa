"""Records what the runtime and its tests know of TensorFlow. Run it from the repository's root.

It needs TensorFlow 2.22, and rewrites the list of op names and runtime/api/tests/data.
"""

import textwrap
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session as c_api

DATA = Path("runtime/api/tests/data")
OP_NAMES = Path("runtime/exec/src/tensorflow_ops.txt")


def record_ops() -> None:
    ops = op_def_pb2.OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList()))
    ops.op.sort(key=lambda op: op.name)
    OP_NAMES.write_text(textwrap.fill(" ".join(op.name for op in ops.op), 120) + "\n")

    signatures = op_def_pb2.OpList()
    for op in ops.op:
        if not op.name.startswith("_"):
            signatures.op.add(
                name=op.name,
                input_arg=op.input_arg,
                output_arg=op.output_arg,
                attr=op.attr,
                is_stateful=op.is_stateful,
            )
    (DATA / "op_defs.pb").write_bytes(signatures.SerializeToString(deterministic=True))


def record_checkpoint() -> None:
    """Two shards, with whole tensors and tensors that are saved in slices."""
    grid = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    long = (np.arange(9000) % 251).astype(np.uint8)
    words = np.array([b"", b"a\x00\xff", b"z" * 200], dtype=object)
    shards: list[list[tuple[str, str, object]]] = [
        [
            ("scalar", "", np.float64(2.5)),
            ("empty", "", np.zeros([0, 3], np.float32)),
            ("words", "", words),
            ("grid", "", grid),
            ("split_grid", "2 3 4 -:0,1:-", grid[:, :1]),
            # Starts and lengths of one, two and three bytes in the index's keys.
            ("split_long", "9000 0,70", long[:70]),
            ("split_long", "9000 70,8200", long[70:8270]),
        ],
        [
            ("split_grid", "2 3 4 -:1,2:-", grid[:, 1:]),
            ("split_long", "9000 8270,730", long[8270:]),
            ("split_words", "3 0,1", words[:1]),
            ("split_words", "3 1,2", words[1:]),
            ("half_saved", "4 0,2", np.array([1, 2], np.float32)),
        ],
    ]
    prefixes = [str(DATA / f"shard{index}") for index in range(len(shards))]
    for prefix, shard in zip(prefixes, shards, strict=True):
        names, slices, values = zip(*shard, strict=True)
        tensors = [tf.constant(value) for value in values]
        tf.raw_ops.SaveV2(
            prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=tensors
        )
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=prefixes,
        destination_prefix=str(DATA / "checkpoint"),
        delete_old_dirs=False,
    )


if __name__ == "__main__":
    DATA.mkdir(exist_ok=True)
    record_ops()
    record_checkpoint()
