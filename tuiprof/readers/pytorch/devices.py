"""The GPUs that a trace used."""

from __future__ import annotations

import re

import polars as pl

from tuiprof.model.device import UNKNOWN_AMD, Device, Spec
from tuiprof.readers.pytorch.document import Properties

_AMD_NAME = re.compile(r"AMD|Radeon|Instinct|\bMI\d")
# HIP gives only the first two parts of a gfx number, and 9.0 stands for several chips.
_AMD_VERSIONS: dict[tuple[int | None, int | None], str] = {(9, 4): "gfx942", (9, 5): "gfx950"}
_AMD_MODELS = {"MI100": "gfx908", "MI210": "gfx90a", "MI250": "gfx90a"}


def devices_of(listed: list[Properties], used: list[int | None], calls: pl.Series) -> tuple[Device, ...]:
    """A trace lists every GPU of the node, or none. `calls` are the names of its runtime calls."""
    is_hip = bool(calls.str.starts_with("hip").any())
    by_id = {properties.id: properties for properties in listed}
    family = UNKNOWN_AMD if is_hip else "nvidia"
    # ROCm can number the GPUs of the list and of the events differently, which is harmless where all are alike.
    common = listed[0] if len({properties.name for properties in listed}) == 1 else None
    found = {gpu: by_id.get(gpu, common) for gpu in used}
    return tuple(_device(gpu, one, is_hip) if one else Device(gpu=gpu, arch=family) for gpu, one in found.items())


def _device(gpu: int | None, properties: Properties, is_hip: bool) -> Device:
    lanes, threads = properties.warp_size, properties.max_threads_per_multiprocessor
    figures = {
        "cu_per_gpu": properties.num_sms,
        "wave_size": lanes,
        "max_waves_per_cu": threads // lanes if threads and lanes else None,
    }
    specs = {key: Spec(figure, "trace") for key, figure in figures.items() if figure and 0 < figure < 2**31}
    return Device(gpu=gpu, arch=_arch(properties, is_hip), model=properties.name, specs=specs)


def _arch(properties: Properties, is_hip: bool) -> str:
    major, minor = properties.compute_major, properties.compute_minor
    if not is_hip and not _AMD_NAME.search(properties.name):
        return f"sm_{major}{minor or 0}" if major else "nvidia"
    if major in (10, 11, 12):
        return "rdna"
    by_model = next((arch for model, arch in _AMD_MODELS.items() if model in properties.name), UNKNOWN_AMD)
    return _AMD_VERSIONS.get((major, minor), by_model)
