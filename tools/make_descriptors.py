"""Write ``tfmonad/proto/descriptors.bin``: the schemas of the TensorFlow messages we use.

The wheel ships no ``.proto`` files, so they are taken from its generated modules.
"""

import importlib
from pathlib import Path

from google.protobuf import descriptor_pb2
from google.protobuf.descriptor import FileDescriptor

MODULES = [
    "core.example.example",
    "core.framework.api_def",
    "core.framework.cpp_shape_inference",
    "core.framework.graph",
    "core.framework.kernel_def",
    "core.framework.variable",
    "core.protobuf.config",
    "core.protobuf.saved_model",
    "core.protobuf.tensor_bundle",
    "core.util.event",
    "core.util.saved_tensor_slice",
    "python.training.checkpoint_state",
]
TARGET = Path(__file__).parent.parent / "tfmonad" / "proto" / "descriptors.bin"


def collect(file: FileDescriptor, found: dict[str, bytes]) -> None:
    """Add `file` to `found`, after the files that it imports."""
    if file.name not in found:
        for dependency in file.dependencies:
            collect(dependency, found)
        found[file.name] = file.serialized_pb


def main() -> None:
    found: dict[str, bytes] = {}
    for module in MODULES:
        collect(importlib.import_module(f"tensorflow.{module}_pb2").DESCRIPTOR, found)
    files = [descriptor_pb2.FileDescriptorProto.FromString(data) for data in found.values()]
    TARGET.write_bytes(descriptor_pb2.FileDescriptorSet(file=files).SerializeToString())


if __name__ == "__main__":
    main()
