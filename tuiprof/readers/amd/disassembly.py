"""The full disassembly that rocprof-compute writes beside its JSON, in <pid>_code_obj_info.json."""

from __future__ import annotations

import re
from collections.abc import Iterator

import polars as pl
from msgspec import Raw, Struct

from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import UNREADABLE, Diagnostic
from tuiprof.readers.amd.sdk_records import Fields, Process, Record, frame_of
from tuiprof.readers.json_file import JsonFile
from tuiprof.readers.probe import Probe

_START = re.compile(rb'\s*\{\s*"code_objects"\s*:\s*\[\s*\{\s*"(id|symbols)"')
_PLACE = ("code_object", "address")
_RECORD_DEPTH = 5


class _Instruction(Record, frozen=True):
    name: str
    virtual_address: int  # the file's own offsets count from the start of the ELF file, and samples do not
    comment: str = ""


class _Function(Struct):
    name: str = ""
    instructions: list[Raw] = []


class _CodeObject(Struct):
    id: int
    symbols: list[_Function] = []


class _Disassembly(Struct):
    code_objects: list[_CodeObject]


_FIELDS: Fields = {
    "instruction": (pl.String, "name"),
    "source": (pl.String, "comment"),
    "address": (pl.Int64, "virtual_address"),
}


def is_disassembly(probe: Probe) -> bool:
    return bool(_START.match(probe.head))


def with_disassembly(
    samples: pl.DataFrame, dispatches: pl.DataFrame, process: Process, results: JsonFile
) -> pl.DataFrame:
    """Adds a row of 0 samples for each instruction of the functions that were launched or sampled."""
    paths = (results.probe.path.with_name(f"{process.metadata.pid}_code_obj_info.json{end}") for end in ("", ".gz"))
    if not (path := next((path for path in paths if path.is_file()), None)):
        return samples
    file = JsonFile(Probe(path), results.diagnostics)
    try:
        functions = list(_functions(file, process, samples, set(dispatches["symbol"])))
    except TuiprofError as error:
        message = f"{error} Only the sampled instructions are listed."
        results.diagnostics.append(Diagnostic(UNREADABLE, "warning", message))
        return samples
    if not functions:
        return samples
    listing = pl.concat(functions).unique(_PLACE, keep="first", maintain_order=True)
    # Where both files give an instruction's text, the samples' version stands, so that the rows group together.
    texts = samples.drop_nulls("instruction").unique(_PLACE).select(*_PLACE, "instruction", "source")
    listing = listing.update(texts, _PLACE, include_nulls=True)
    untraced = pl.col("dispatch_id").is_not_null() & ~pl.col("dispatch_id").is_in(dispatches["dispatch_id"].implode())
    samples = samples.join(listing.select(*_PLACE, "kernel"), _PLACE, "left").with_columns(
        pl.when(untraced).then("kernel")
    )
    listing = listing.with_columns(samples=pl.lit(0, pl.Int64), method=pl.lit(samples["method"].max()))
    return pl.concat([samples, listing], how="diagonal")


def _functions(file: JsonFile, process: Process, samples: pl.DataFrame, launched: set[int]) -> Iterator[pl.DataFrame]:
    bases = {one.code_object_id: one.load_base for one in process.code_objects}
    kernels = {(one.code_object_id, one.kernel_name.removesuffix(".kd")): one for one in process.kernel_symbols}
    used = {one.code_object_id for one in process.kernel_symbols if one.kernel_id in launched}
    sampled = dict(samples.group_by("code_object").agg(pl.col("address").unique()).iter_rows())
    for code_object in file.decode(_Disassembly, _RECORD_DEPTH).code_objects:
        base, addresses = bases.get(code_object.id), set(sampled.get(code_object.id, ()))
        if base is None or not 0 <= base < 2**63 or not (addresses or code_object.id in used):
            continue
        for function in code_object.symbols:
            kernel = kernels.get((code_object.id, function.name.removesuffix(".kd")))
            ran = kernel is not None and kernel.kernel_id in launched
            if kernel and launched and not ran:
                continue
            batches = list(file.batches(function.instructions, _Instruction, "instruction"))
            if ran or any(one.virtual_address - base in addresses for batch in batches for one in batch):
                yield pl.concat([frame_of(batch, _FIELDS) for batch in batches]).with_columns(
                    pl.col("address") - base,
                    pl.col("source").replace("", None),
                    code_object=pl.lit(code_object.id, pl.Int64),
                    kernel=pl.lit(kernel.name if kernel else function.name),
                )
