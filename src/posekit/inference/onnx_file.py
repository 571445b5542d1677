"""Reads an ONNX file's metadata, and checks the file, before a runtime is given it.

The `onnx` package takes longer to import than a prediction takes, so this module reads the few fields that
matter straight from protobuf's wire format.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

INPUT_NAME = "images"
"""The name of the input of an exported network's graph."""
SPEC_KEY = "posekit"
"""The key of the ModelSpec, both in a checkpoint and in an ONNX file's metadata."""
POSES_KEY = "posekit_joints"
"""The metadata key that marks a graph exported with --poses, and holds its keypoints' names and edges."""
CHECKSUM_KEY = "posekit_crc32"
"""The metadata key of the weights' checksum, since ONNX has none of its own."""
HALF_KEY = "posekit_half"
"""The metadata key that marks a file whose weights are rounded to float16."""

# Protobuf's wire types, which say how a field's value is encoded.
_VARINT = 0
_FIXED_64_BITS = 1
_LENGTH_DELIMITED = 2
_FIXED_32_BITS = 5
_MAX_VARINT_BYTES = 10

# Field numbers from onnx.proto.
_MODEL_METADATA = 14
_METADATA_KEY = 1
_METADATA_VALUE = 2
_NODE_OPERATOR = 4
_NODE_DOMAIN = 7
_TENSOR_RAW_DATA = 9
_TENSOR_EXTERNAL_DATA = 13
# For each kind of message, the fields that can lead to an operator or a tensor, and the kind that they hold.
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
    """An ONNX file's bytes, with what posekit needs to know of them."""

    content: bytes
    metadata: dict[str, str]
    quantised: bool
    checksum: str
    """The tensors' total bytes and the sum of their CRC-32s. It survives a tool that only reorders them."""

    @classmethod
    def parse(cls, content: bytes) -> OnnxFile:
        """Parse a file. Raises ValueError if it is damaged, or could make a runtime open another file."""
        metadata = {}
        operators = set()
        tensor_bytes = 0
        crc_sum = 0
        pending = [("model", memoryview(content))]
        while pending:
            kind, message = pending.pop()
            for number, value in _fields(message):
                if number in _CHILDREN[kind]:
                    pending.append((_CHILDREN[kind][number], value))
                elif kind == "model" and number == _MODEL_METADATA:
                    entry = {part: str(text, "utf-8") for part, text in _fields(value)}
                    metadata[entry.get(_METADATA_KEY, "")] = entry.get(_METADATA_VALUE, "")
                elif kind == "node" and number == _NODE_OPERATOR:
                    operators.add(bytes(value))
                elif kind == "node" and number == _NODE_DOMAIN and value not in (b"", b"ai.onnx"):
                    raise ValueError("it uses operators from outside the ONNX standard")
                elif kind == "tensor" and number == _TENSOR_RAW_DATA:
                    tensor_bytes += len(value)
                    crc_sum += zlib.crc32(value)
                elif kind == "tensor" and number == _TENSOR_EXTERNAL_DATA:
                    raise ValueError("it keeps weights in another file")
        checksum = f"{tensor_bytes}:{crc_sum % 2**32:08x}"
        stated = metadata.get(CHECKSUM_KEY, checksum)
        # If the total size differs too, a tool such as a quantiser converted the file and kept its metadata.
        if stated != checksum and stated.startswith(f"{tensor_bytes}:"):
            raise ValueError("it is damaged: its weights no longer match their checksum")
        return cls(content, metadata, b"QuantizeLinear" in operators, checksum)


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the field number and content of each field that holds text, bytes or a message."""
    offset = 0
    while offset < len(message):
        tag, offset = _varint(message, offset)
        number, wire_type = divmod(tag, 8)
        if number == 0 or wire_type not in (_VARINT, _FIXED_64_BITS, _LENGTH_DELIMITED, _FIXED_32_BITS):
            raise ValueError("it is damaged, or is no ONNX file")
        if wire_type == _VARINT:
            _, offset = _varint(message, offset)
        elif wire_type == _FIXED_64_BITS:
            offset += 8
        elif wire_type == _FIXED_32_BITS:
            offset += 4
        else:
            length, offset = _varint(message, offset)
            if offset + length > len(message):
                raise ValueError("it is cut short, or is no ONNX file")
            yield number, message[offset : offset + length]
            offset += length


def _varint(message: memoryview, offset: int) -> tuple[int, int]:
    """Read a variable-length integer, and return it with the offset after it.

    Each byte holds seven bits of the value, lowest first, and its top bit says that another byte follows.
    """
    value = 0
    for index, byte in enumerate(message[offset : offset + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError("it is cut short, or is no ONNX file")
