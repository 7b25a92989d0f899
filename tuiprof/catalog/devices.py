"""Completes what a profile says about its GPU."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from msgspec.structs import replace

from tuiprof.catalog.models import architecture_specs, known_specs
from tuiprof.model.device import SPECS, Device, Spec, lineage
from tuiprof.model.errors import TuiprofError, suggestion

OVERRIDE = "--spec"
_BYTES_PER_CHANNEL_CYCLE = 32
_L2_CHANNELS_PER_DIE = 16
_FRACTIONAL = ("max_sclk", "max_mclk", "hbm_bw", "lds_size_kb")
_MEMORY = ("max_mclk", "num_hbm_channels")


def complete(device: Device, overrides: Mapping[str, object]) -> Device:
    """The user's figures win over the profile's, and those over what is known of the model."""
    given = {key: Spec(_figure(key, value), OVERRIDE) for key, value in overrides.items() if key != "gpu_arch"}
    device = replace(device, arch=_arch(overrides.get("gpu_arch")) or device.arch, specs=device.specs | given)
    known = known_specs(device)
    specs = architecture_specs(device.arch) | known | device.specs
    if _bandwidth_follows(device.specs, known) and all(key in specs for key in _MEMORY):
        bandwidth = math.prod(specs[key].value for key in _MEMORY) * _BYTES_PER_CHANNEL_CYCLE / 1000
        specs["hbm_bw"] = Spec(bandwidth, " × ".join(_MEMORY))
    families = set(lineage(device.arch))
    if "cdna" in families and "cu_per_gpu" in specs and "se_per_gpu" in specs:
        engines = specs["se_per_gpu"].value
        caches = math.ceil(specs["cu_per_gpu"].value / engines / 2) * engines
        specs.setdefault("sqc_per_gpu", Spec(caches, "one for two compute units"))
    if families & {"cdna3", "cdna4"} and "num_xcd" in specs:
        specs.setdefault("total_l2_chan", Spec(_L2_CHANNELS_PER_DIE * specs["num_xcd"].value, "16 × num_xcd"))
    return replace(device, specs=specs)


def _bandwidth_follows(stated: Mapping[str, Spec], known: Mapping[str, Spec]) -> bool:
    """Whether the memory clock and channels are the best guide to `hbm_bw`."""
    overridden = {key for key, spec in stated.items() if spec.source == OVERRIDE}
    if overridden & {"hbm_bw", *_MEMORY}:
        return "hbm_bw" not in overridden
    if "hbm_bw" in stated or "hbm_bw" not in known:
        return "hbm_bw" not in stated
    # Some profilers give an MI300A as many memory channels as L2 channels, which is a quarter too few.
    channels = {specs["num_hbm_channels"].value for specs in (stated, known) if "num_hbm_channels" in specs}
    return "max_mclk" in stated and len(channels) == 1


def _arch(given: object) -> str | None:
    if given is None:
        return None
    arch = str(given).strip().lower()
    if not re.fullmatch(r"gfx[0-9a-f]{3,4}|sm_\d+[a-z]?|rdna", arch):
        raise TuiprofError("set a device figure", f"gpu_arch is '{given}'", "Give a target such as gfx90a or gfx942.")
    return arch


def _figure(key: str, given: object) -> float:
    if key not in SPECS:
        advice = suggestion(key, SPECS, f"The keys are gpu_arch, {', '.join(SPECS)}.")
        raise TuiprofError("set a device figure", f"unknown key '{key}'", advice)
    try:
        figure = float(str(given))
    except ValueError:
        figure = math.nan
    kind = "number" if key in _FRACTIONAL else "whole number"
    if not 0 < figure < math.inf or not (key in _FRACTIONAL or figure.is_integer()):
        raise TuiprofError("set a device figure", f"{key} is '{given}'", f"Give a positive {kind} ({SPECS[key]}).")
    return figure
