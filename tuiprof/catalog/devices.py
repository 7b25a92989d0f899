"""Completes what a profile says about its GPU."""

from __future__ import annotations

import math
from collections.abc import Mapping

from msgspec.structs import replace

from tuiprof.model.device import SPECS, Device, Spec, lineage
from tuiprof.model.errors import TuiprofError, suggestion

OVERRIDE = "--spec"
_BYTES_PER_CHANNEL_CYCLE = 32


def complete(device: Device, overrides: Mapping[str, object]) -> Device:
    """The user's figures win over the profile's, and those over what follows from the architecture."""
    specs = dict(device.specs)
    for key, given in overrides.items():
        if key != "gpu_arch":
            specs[key] = Spec(_figure(key, given), OVERRIDE)
    device = replace(device, arch=str(overrides.get("gpu_arch", device.arch)).lower())
    if "cdna" in lineage(device.arch):
        for key, figure in {"lds_banks_per_cu": 32, "simd_per_cu": 4, "wave_size": 64, "pipes_per_gpu": 4}.items():
            specs.setdefault(key, Spec(figure, "architecture"))
    if {"cdna1", "cdna2"} & set(lineage(device.arch)):
        specs.setdefault("num_xcd", Spec(1, "architecture"))
    if "max_mclk" in specs and "num_hbm_channels" in specs:
        bandwidth = specs["max_mclk"].value * specs["num_hbm_channels"].value * _BYTES_PER_CHANNEL_CYCLE / 1000
        specs.setdefault("hbm_bw", Spec(bandwidth, "max_mclk × num_hbm_channels"))
    return replace(device, specs=specs)


def _figure(key: str, given: object) -> float:
    if key not in SPECS:
        advice = suggestion(key, SPECS, f"The keys are gpu_arch, {', '.join(SPECS)}.")
        raise TuiprofError("set a device figure", f"unknown key '{key}'", advice)
    try:
        figure = float(str(given))
    except ValueError:
        figure = math.nan
    if not 0 < figure < math.inf:
        raise TuiprofError("set a device figure", f"{key} is '{given}'", "Give a positive number.")
    return figure
