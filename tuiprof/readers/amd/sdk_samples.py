"""The PC samples of rocprofv3's JSON."""

from __future__ import annotations

from operator import attrgetter

import msgspec
import polars as pl

from tuiprof.model.samples import ARBITER_FIELDS
from tuiprof.readers.amd.sdk_records import Fields, Process, Record, frame_of
from tuiprof.readers.amd.sdk_tables import looked_up
from tuiprof.readers.json_file import JsonFile
from tuiprof.readers.sampling.fillers import count_samples, without_fillers


class _Pc(Record, frozen=True):
    code_object_id: int | None = None
    code_object_offset: int | None = None


_Snapshot = msgspec.defstruct(
    "_Snapshot",
    [("stall_reason", str | int | None, None), *((name, int | bool | None, None) for name in ARBITER_FIELDS)],
    bases=(Record,),
    frozen=True,
)


class _State(Record, frozen=True):
    pc: _Pc = _Pc()
    exec_mask: int | None = None
    dispatch_id: int | None = None
    wave_issued: int | bool | None = None
    inst_type: str | int | None = None
    snapshot: _Snapshot = _Snapshot()  # type: ignore[valid-type]


class _Sample(Record, frozen=True):
    record: _State
    inst_index: int | None = None  # -1 where the instruction could not be decoded


_FIELDS: Fields = {
    "dispatch_id": (pl.Int64, "record.dispatch_id"),
    "code_object": (pl.Int64, "record.pc.code_object_id"),
    "address": (pl.Int64, "record.pc.code_object_offset"),
    "text": (pl.Int64, "inst_index"),
    "mask": (pl.UInt64, "record.exec_mask"),
}
_verdict_of = attrgetter("record.wave_issued", "record.inst_type", "record.snapshot")
_VERDICT = {"issued": pl.Boolean, "instruction_type": pl.String, "stall_reason": pl.String, "arbiter": pl.Int64}


def read_samples(file: JsonFile, process: Process) -> pl.DataFrame | None:
    records = [*process.buffer_records.pop("pc_sample_host_trap", [])]
    records += process.buffer_records.pop("pc_sample_stochastic", [])
    if not records:
        return None
    # A few hundred verdicts recur in millions of samples, so each is numbered and unpacked once.
    verdicts: dict[tuple[object, ...], int] = {}
    batches = []
    for batch in file.batches(records, _Sample, "sample"):
        numbers = [verdicts.setdefault(verdict, len(verdicts)) for verdict in map(_verdict_of, batch)]
        batches.append(frame_of(batch, _FIELDS).with_columns(verdict=pl.Series(numbers, dtype=pl.UInt32)))
    counted = count_samples(pl.concat(batches).lazy()).collect()
    unpacked = pl.DataFrame([_unpacked(*verdict) for verdict in verdicts], _VERDICT, orient="row")
    counted = counted.hstack(unpacked[counted["verdict"]]).with_columns(
        instruction=looked_up("text", dict(enumerate(process.strings.pc_sample_instructions)), pl.String),
        source=looked_up("text", dict(enumerate(process.strings.pc_sample_comments)), pl.String),
    )
    return without_fillers(counted.drop("verdict", "text"))


def _unpacked(issued: object, kind: object, snapshot: object) -> tuple[object, ...]:
    bits = {bit: getattr(snapshot, name) for name, bit in ARBITER_FIELDS.items()}
    recorded = any(value is not None for value in bits.values())
    texts = [None if text is None else str(text) for text in (kind, getattr(snapshot, "stall_reason", None))]
    arbiter = sum(bit for bit, value in bits.items() if value) if recorded else None
    return (None if issued is None else bool(issued), *texts, arbiter)
