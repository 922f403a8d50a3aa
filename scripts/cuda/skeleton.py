"""Frozen graphs without their weights, and seeded weights to put back in."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from wire import find

# Smaller tensors, such as the statistics of batch normalization, are kept.
MIN_BYTES = 16384
# GraphDef.node, NodeDef.attr, the map entry's value, AttrValue.tensor.
TENSORS = (1, 5, 2, 8)
DTYPE, CONTENT, FLOAT = 1, 4, b"\x01"


def strip(zoo: Path, name: str, out: Path) -> None:
    """Writes NAME.graph, with each large tensor cut out, and NAME.json, which describes the holes."""
    model = json.loads((zoo / f"{name}.json").read_text())
    graph = (zoo / model["frozen"]["path"]).read_bytes()
    kept, holes, done = bytearray(), [], 0
    for tensor in find(graph, (0, len(graph)), *TENSORS):
        is_float = [graph[start:end] for start, end in find(graph, tensor, DTYPE)] == [FLOAT]
        for start, end in find(graph, tensor, CONTENT):
            if is_float and end - start >= MIN_BYTES:
                values = np.frombuffer(graph[start:end], np.float32)
                kept += graph[done:start]
                holes.append([len(kept), values.size, float(values.mean()), float(values.std())])
                done = end
    (out / f"{name}.graph").write_bytes(kept + graph[done:])
    (out / f"{name}.json").write_text(json.dumps(model | {"holes": holes}))


def restore(folder: Path, name: str) -> tuple[dict[str, Any], bytes]:
    """The model's description, and its GraphDef with weights of the original mean and spread."""
    model = json.loads((folder / f"{name}.json").read_text())
    kept, random = (folder / f"{name}.graph").read_bytes(), np.random.default_rng(1)
    parts, done = [], 0
    for offset, size, mean, spread in model["holes"]:
        values = random.standard_normal(size, np.float32) * np.float32(spread) + np.float32(mean)
        parts += [kept[done:offset], values.tobytes()]
        done = offset
    return model, b"".join([*parts, kept[done:]])
