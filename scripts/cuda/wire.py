"""Just enough of the protobuf wire format to find fields, on a machine with no protobuf library."""

from collections.abc import Iterator

Span = tuple[int, int]
VARINT, FIXED64, BYTES = 0, 1, 2


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and where it ends."""
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def find(data: bytes, span: Span, *path: int) -> Iterator[Span]:
    """Where the values are of the fields that these field numbers lead to."""
    at, end = span
    while at < end:
        key, start = varint(data, at)
        if key & 7 == VARINT:
            at = varint(data, start)[1]
        elif key & 7 == BYTES:
            length, start = varint(data, start)
            at = start + length
        else:
            at = start + (8 if key & 7 == FIXED64 else 4)
        if key >> 3 == path[0]:
            yield from find(data, (start, at), *path[1:]) if path[1:] else [(start, at)]


def texts(data: bytes, span: Span, *path: int) -> list[str]:
    return [data[start:end].decode() for start, end in find(data, span, *path)]
