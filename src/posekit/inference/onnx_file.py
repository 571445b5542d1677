"""Looking inside an ONNX file before a runtime is given it.

The `onnx` package takes longer to import than a prediction takes, so this follows the few fields
that matter through protobuf's wire format. Their numbers are those of onnx.proto.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

INPUT_NAME = "images"
SPEC_KEY = "posekit"
"""Where a checkpoint, and an ONNX file's metadata, hold the model's description."""
POSES_KEY = "posekit_joints"
"""Marks a graph from picture to poses, and holds its joints' names and edges."""
CHECKSUM_KEY = "posekit_crc32"
"""Where the metadata holds the checksum of the weights, since ONNX has none of its own."""

_RAW_DATA = 9
_METADATA, _OPERATOR, _DOMAIN, _EXTERNAL_DATA = 14, 4, 7, 13
# For each kind of message, the fields that can lead to an operator or a tensor.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}


@dataclass(frozen=True)
class OnnxFile:
    content: bytes
    metadata: dict[str, str]
    quantised: bool
    checksum: str
    """Of the tensors' values, in any order, so that it outlasts a tool that only rewrites the file."""

    @classmethod
    def parse(cls, content: bytes) -> "OnnxFile":
        """Raises ValueError if it is damaged, or could make a runtime open another file."""
        metadata, operators, tensor_bytes, checksum = {}, set(), 0, 0
        pending = [("model", memoryview(content))]
        while pending:
            kind, message = pending.pop()
            for number, value in _fields(message):
                if number in _CHILDREN[kind]:
                    pending.append((_CHILDREN[kind][number], value))
                elif (kind, number) == ("model", _METADATA):
                    entry = {part: str(text, "utf-8") for part, text in _fields(value)}
                    metadata[entry.get(1, "")] = entry.get(2, "")
                elif (kind, number) == ("node", _OPERATOR):
                    operators.add(bytes(value))
                elif (kind, number) == ("node", _DOMAIN) and value not in (b"", b"ai.onnx"):
                    raise ValueError("it uses operators from outside the ONNX standard")
                elif (kind, number) == ("tensor", _RAW_DATA):
                    tensor_bytes, checksum = tensor_bytes + len(value), checksum + zlib.crc32(value)
                elif (kind, number) == ("tensor", _EXTERNAL_DATA):
                    raise ValueError("it keeps weights in another file")
        found = f"{tensor_bytes}:{checksum % 2**32:08x}"
        stated = metadata.get(CHECKSUM_KEY, found)
        # With other tensors, the file was converted on purpose, as by a quantiser, and kept its metadata.
        if stated != found and stated.startswith(f"{tensor_bytes}:"):
            raise ValueError("it is damaged: its weights no longer match their checksum")
        return cls(content, metadata, b"QuantizeLinear" in operators, found)


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and bytes of each field that holds text, bytes or a message."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, wire_type = divmod(tag, 8)
        if number == 0 or wire_type not in (0, 1, 2, 5):
            raise ValueError("it is damaged, or is no ONNX file")
        if wire_type in (1, 5):
            at += 8 if wire_type == 1 else 4
            continue
        length, at = _varint(message, at)
        if wire_type == 2:
            if at + length > len(message):
                raise ValueError("it is cut short, or is no ONNX file")
            yield number, message[at : at + length]
            at += length


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[at : at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise ValueError("it is cut short, or is no ONNX file")
