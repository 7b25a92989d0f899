"""Gives each GPU of a process its description."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import polars as pl
from msgspec.structs import replace

from tuiprof.model.device import UNKNOWN_AMD, Device
from tuiprof.model.profile import Diagnostic
from tuiprof.readers.base import Recording

AMBIGUOUS_GPU, HALVED_REGISTERS = "ambiguous-gpu", "halved-registers"


def devices_of(recordings: Iterable[Recording], used: Collection[int], notes: list[Diagnostic]) -> list[Device]:
    """One device for each GPU, with the measured roofs added to it."""
    described = [device for recording in recordings for device in _as_numbered(recording, used, notes)]
    roofs = {name: roof for device in described if device.arch == UNKNOWN_AMD for name, roof in device.roofs.items()}
    real = [device for device in described if device.specs or device.arch != UNKNOWN_AMD] or [Device()]
    unique = {(device.run, device.rank, device.gpu): device for device in reversed(real)}
    return [replace(device, roofs=device.roofs or roofs) for device in reversed(unique.values())]


def halved_registers(dispatches: pl.DataFrame, devices: Sequence[Device]) -> list[Diagnostic]:
    """gfx950 allocates registers in eights. The SDK's code_object.cpp of 2025 counts them in fours, with no AGPRs."""
    if not all(device.arch.startswith("gfx95") for device in devices) or dispatches["agprs"].sum():
        return []
    if not (dispatches["vgprs"] % 8 == 4).any():
        return []
    message = (
        "This version of the profiler miscounts registers on gfx950: its VGPR figure, shown as recorded, is half of "
        "the VGPRs and AGPRs that a kernel holds together, and its AGPR figure is always 0."
    )
    return [Diagnostic(HALVED_REGISTERS, "info", message)]


def _as_numbered(recording: Recording, used: Collection[int], notes: list[Diagnostic]) -> Sequence[Device]:
    """Takes the first numbering that has every GPU in use. A doubt matters only where the GPUs differ."""
    devices = recording.devices
    if not recording.gpu_numberings or not devices:
        return devices
    numberings = [tuple(device.gpu for device in devices), *recording.gpu_numberings]
    fitting = [numbers for numbers in numberings if set(used) <= set(numbers)]
    kinds = [(device.label, device.specs) for device in devices]
    readings = [[kinds[numbers.index(gpu)] for gpu in used] for numbers in fitting] or [[kind] for kind in kinds]
    if any(reading != readings[0] for reading in readings):
        taken = ", ".join(label for label, _ in readings[0])
        message = (
            f"The agent ids {', '.join(map(str, used))} do not tell which of the different GPUs in agent_info.csv "
            f"ran the kernels. They are taken as {taken}; correct wrong figures with --spec."
        )
        notes.append(Diagnostic(AMBIGUOUS_GPU, "warning", message))
    return [replace(one, gpu=gpu) for one, gpu in zip(devices, (fitting or numberings)[0], strict=True)]
