"""A registry's Protobuf schemas are compiled into the descriptors that a partition saves.

A registry holds the text of a .proto file, or the base64 of its descriptor if a serializer sent that.
"""

import base64
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

# Serializers import these without a reference.
_BUILT_IN = re.compile(r"((?:google/protobuf|google/type|confluent|confluent/types?)/\w+)\.proto")
# Confluent's registry spells a map as a message with this option, which protoc refuses in a text.
_MAP_ENTRY = re.compile(r"\boption[ \t]+map_entry[ \t]*=[ \t]*true[ \t]*;")
_COMPILE_SECONDS = 20


class InvalidSchema(ValueError):
    pass


def compile_descriptors(schemas: Iterable[tuple[str, str]]) -> str:
    """Takes each file's name and schema, imported ones first. Returns a FileDescriptorSet in base64."""
    files: dict[str, FileDescriptorProto] = {}
    for name, schema in schemas:
        if name in files:
            continue
        file = parse_descriptor(schema)
        imports = "\n".join(file.dependency) if file else schema
        for built_in in _built_ins(_BUILT_IN.findall(imports)):
            files.setdefault(built_in.name, built_in)
        files[name] = file or _compile(schema, files.values())
        files[name].name = name
    return base64.b64encode(FileDescriptorSet(file=files.values()).SerializeToString()).decode()


def parse_descriptor(schema: str) -> FileDescriptorProto | None:
    """Returns None for the text of a .proto file."""
    with suppress(ValueError, DecodeError):
        return FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
    return None


def _built_ins(stems: Iterable[str]) -> Iterator[FileDescriptorProto]:
    for stem in stems:
        package = "confluent_kafka.schema_registry." if stem.startswith("confluent") else ""
        with suppress(ModuleNotFoundError):
            yield from _with_imports(import_module(f"{package}{stem.replace('/', '.')}_pb2").DESCRIPTOR)


def _with_imports(file: Any) -> Iterator[FileDescriptorProto]:
    for imported in file.dependencies:
        yield from _with_imports(imported)
    yield FileDescriptorProto.FromString(file.serialized_pb)


def _compile(text: str, imported: Iterable[FileDescriptorProto]) -> FileDescriptorProto:
    """protoc runs in a process of its own, since it writes its errors to the terminal."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "_.proto").write_text(_MAP_ENTRY.sub("", text), encoding="utf-8")
        (folder / "in").write_bytes(FileDescriptorSet(file=imported).SerializeToString())
        options = ["-I.", "--descriptor_set_in=in", "--descriptor_set_out=out", "_.proto"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS)
        if not done.returncode:
            return FileDescriptorSet.FromString((folder / "out").read_bytes()).file[0]
    complaints = done.stderr.decode(errors="replace")
    if fault := re.search(r"^_\.proto:(\d+):\d+: (?!warning)(.*)", complaints, re.MULTILINE):
        raise InvalidSchema(f"line {fault[1]}: {fault[2][:200]}")
    raise OSError(f"protoc failed: {complaints[-150:]}")
