"""Records the field names that text-format models may use. Run it from the repository's root.

It needs TensorFlow 2.22, and rewrites runtime/proto/src/text/fields.txt and the text-format models
in runtime/api/tests/data.
"""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, text_format
from tensorflow.core.framework import api_def_pb2, graph_pb2
from tensorflow.core.protobuf import saved_model_pb2

FIELDS = Path("runtime/proto/src/text/fields.txt")
MODELS = Path("tests/conformance/models")
DATA = Path("runtime/api/tests/data")


def short_name(descriptor: Any) -> str:
    return str(descriptor.full_name).removeprefix("tensorflow.")


def describe(message: Any, lines: dict[str, list[str]]) -> None:
    """Adds `message`, and each message and enum that it can hold."""
    if f"message {short_name(message)}" in lines:
        return
    words = lines[f"message {short_name(message)}"] = []
    for field in message.fields:
        if field.message_type:
            kind = short_name(field.message_type)
            describe(field.message_type, lines)
        elif field.enum_type:
            kind = short_name(field.enum_type)
            lines[f"enum {kind}"] = [f"{it.name}:{it.number}" for it in field.enum_type.values]
        else:
            scalar = descriptor_pb2.FieldDescriptorProto.Type.Name(field.type)
            kind = scalar.removeprefix("TYPE_").lower()
        words.append(f"{field.name}:{field.number}:{kind}{'*' if field.is_repeated else ''}")


def record_fields() -> None:
    lines: dict[str, list[str]] = {}
    describe(saved_model_pb2.SavedModel.DESCRIPTOR, lines)
    describe(api_def_pb2.ApiDefs.DESCRIPTOR, lines)
    FIELDS.write_text("".join(" ".join([key, *lines[key]]) + "\n" for key in sorted(lines)))


def record_models() -> None:
    graph = graph_pb2.GraphDef.FromString((MODELS / "frozen_mlp.pb").read_bytes())
    (DATA / "frozen_mlp.pbtxt").write_text(text_format.MessageToString(graph))
    binary = (MODELS / "module_signatures/saved_model.pb").read_bytes()
    text = text_format.MessageToString(saved_model_pb2.SavedModel.FromString(binary))
    unindented = "".join(line.lstrip() for line in text.splitlines(keepends=True))
    (DATA / "module_signatures.pbtxt").write_text(unindented)


if __name__ == "__main__":
    record_fields()
    record_models()
