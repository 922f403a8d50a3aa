#!/usr/bin/env python3
"""Runs one model of a kit on the GPU, through the C API, and prints one JSON object."""

import argparse
import ctypes
import json
from collections import Counter
from ctypes import c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skeleton import restore
from timing import median_seconds
from wire import find, texts

KIT = Path(__file__).resolve().parent
DTYPES = {"float32": 1, "int32": 3}
FULL_TRACE = b"\x08\x03"


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


class Library:
    def __init__(self) -> None:
        self.functions = ctypes.CDLL(str(KIT / "lib/libtensorflow.so"))
        self.functions.TF_Message.restype = ctypes.c_char_p
        self.status = self.new("TF_NewStatus")

    def new(self, name: str, *arguments: object) -> c_void_p:
        """Calls a function that returns a pointer."""
        function = getattr(self.functions, name)
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def checked(self, name: str, *arguments: object) -> c_void_p:
        result = self.new(name, *arguments, self.status)
        if self.functions.TF_GetCode(self.status):
            raise SystemExit(f"error: {self.functions.TF_Message(self.status).decode()}")
        return result

    def buffer(self, data: bytes) -> c_void_p:
        return self.new("TF_NewBufferFromString", data, c_size_t(len(data)))


class Session:
    def __init__(self, library: Library, model: dict[str, Any], graph_def: bytes, x: NDArray[Any], gpus: int) -> None:
        self.library, graph, options = library, library.new("TF_NewGraph"), library.new("TF_NewSessionOptions")
        importing = library.new("TF_NewImportGraphDefOptions")
        library.checked("TF_GraphImportGraphDef", graph, library.buffer(graph_def), importing)
        # ConfigProto {device_count {key: "GPU" value: gpus} gpu_options {allow_growth: true}}
        config = b"\x0a\x07\x0a\x03GPU\x10" + bytes([gpus]) + b"\x32\x02\x20\x01"
        library.checked("TF_SetConfig", options, config, c_size_t(len(config)))
        self.session = library.checked("TF_NewSession", graph, options)

        def port(name: str) -> object:
            node, index = name.split(":")
            return ctypes.pointer(Output(library.new("TF_GraphOperationByName", graph, node.encode()), int(index)))

        dims, size = (c_int64 * x.ndim)(*x.shape), c_size_t(x.nbytes)
        feed = library.new("TF_AllocateTensor", DTYPES[x.dtype.name], dims, x.ndim, size)
        ctypes.memmove(library.new("TF_TensorData", feed), x.tobytes(), x.nbytes)
        self.result = c_void_p()
        feeds = (port(model["frozen"]["input"]), ctypes.pointer(feed), 1)
        self.request = (*feeds, port(model["frozen"]["output"]), ctypes.pointer(self.result), 1, None, 0)

    def run(self, options: c_void_p | None = None, metadata: c_void_p | None = None) -> None:
        self.library.functions.TF_DeleteTensor(self.result)
        self.library.checked("TF_SessionRun", self.session, options, *self.request, metadata)

    def output(self) -> NDArray[np.float32]:
        self.run()
        size = self.library.new("TF_TensorByteSize", self.result).value or 0
        return np.frombuffer(ctypes.string_at(self.library.new("TF_TensorData", self.result), size), np.float32)

    def ops_by_device(self) -> dict[str, Counter[str]]:
        metadata = self.library.new("TF_NewBuffer")
        self.run(self.library.buffer(FULL_TRACE), metadata)
        buffer = Buffer.from_address(metadata.value or 0)
        data, ops = ctypes.string_at(buffer.data, buffer.length), {}
        # RunMetadata.step_stats.dev_stats, and in each the device and node_stats.timeline_label.
        for stats in find(data, (0, len(data)), 1, 1):
            labels = texts(data, stats, 2, 8)
            device = texts(data, stats, 1)[0].split("device:")[1]
            ops[device] = Counter(label.split(" = ")[1].split("(")[0] for label in labels)
        return ops


def sample(model: dict[str, Any], batch: int) -> NDArray[Any]:
    shape, random = [batch, *model["input"]["shape"][1:]], np.random.default_rng(2)
    if model["input"]["dtype"] == "int32":
        return random.integers(0, 1000, shape, np.int32)
    return random.standard_normal(shape, np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("batch", type=int)
    parser.add_argument("--compare", action="store_true", help="give the largest difference from the CPU")
    parser.add_argument("--seconds", type=float, help="time it for this long")
    args = parser.parse_args()

    library, (model, graph_def) = Library(), restore(KIT / "models", args.model)
    x = sample(model, args.batch)
    on_gpu = Session(library, model, graph_def, x, gpus=1)
    report: dict[str, Any] = {"ops": on_gpu.ops_by_device()}
    if args.seconds is not None:
        report["seconds"] = median_seconds(on_gpu.run, args.seconds)
    if args.compare:
        expected = Session(library, model, graph_def, x, gpus=0).output()
        # By the third run, the work is replayed.
        gaps = np.abs(np.stack([on_gpu.output(), on_gpu.output()]) - expected)
        report["difference"] = float(gaps.max() / np.abs(expected).max())
    print(json.dumps(report))


if __name__ == "__main__":
    main()
