"""The cache's small files. They are compressed for the sake of the checksum."""

from __future__ import annotations

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from tuiprof.model.files import atomically

Record = TypeVar("Record")


def read_record(path: Path, shape: type[Record]) -> Record | None:
    """None if it is absent or damaged. Reading counts as using its folder, which then stays longer."""
    try:
        content = zlib.decompress(path.read_bytes())
        record = msgspec.msgpack.decode(content, type=shape, dec_hook=lambda type, text: type(text))
    except (OSError, zlib.error, msgspec.DecodeError):
        return None
    with suppress(OSError):
        os.utime(path.parent)
    return record


def write_record(path: Path, record: object) -> None:
    with atomically(path) as scratch:
        scratch.chmod(0o600)
        scratch.write_bytes(zlib.compress(msgspec.msgpack.encode(record, enc_hook=str), 1))
