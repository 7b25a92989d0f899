"""What is known of a GPU from its model alone."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from msgspec import Struct

from tuiprof.model.device import Device, Spec, lineage
from tuiprof.model.settings import read_toml

_CLOCKS = ("max_sclk", "max_mclk")
_SPLIT_BY_PARTITION = ("cu_per_gpu", "num_xcd", "se_per_gpu", "total_l2_chan")
_ALL_CDNA = {"lds_banks_per_cu": 32, "simd_per_cu": 4, "wave_size": 64, "pipes_per_gpu": 4}


class _Model(Struct):
    generation: str
    chips: tuple[int, ...]
    specs: dict[str, float]


class _Table(Struct):
    generation: dict[str, dict[str, float]]
    model: dict[str, _Model]


@cache
def _table() -> _Table:
    return read_toml(Path(__file__).with_name("models.toml"), _Table, 1)


def architecture_specs(arch: str) -> dict[str, Spec]:
    """The figures that every GPU of an architecture shares."""
    figures = next((_ALL_CDNA | own for name, own in _table().generation.items() if name in lineage(arch)), {})
    return {key: Spec(figure, "architecture") for key, figure in figures.items()}


def known_specs(device: Device) -> dict[str, Spec]:
    """The figures on which all the models that this could be agree, cut to the size of its partition."""
    models, identified = _candidates(device)
    figures = {name: fitted for name, model in models.items() if (fitted := _fitted(model, device))}
    if not figures and identified:  # a cut-down part, of which only the clocks carry over
        figures = {name: _only(model, _CLOCKS) for name, model in models.items()}
    first, *others = [*figures.values()] or [{}]
    source = f"known model {' or '.join(figures)}"
    return {key: Spec(value, source) for key, value in first.items() if all(o.get(key) == value for o in others)}


def _candidates(device: Device) -> tuple[dict[str, _Model], bool]:
    """The possible models, and whether the chip id or the name picked them."""
    models = {name: model for name, model in _table().model.items() if model.generation in lineage(device.arch)}
    names = re.findall(r"MI\d+[A-Z]?", device.model.upper())
    by_chip = {name: model for name, model in models.items() if device.chip_id in model.chips}
    if picked := by_chip or {name: model for name, model in models.items() if name in names}:
        return picked, True
    # A series name such as MI300 leaves the choice open, but another chip or model is none of these.
    is_other = device.chip_id or any(name[-1].isalpha() for name in names)
    return {} if is_other else models, False


def _fitted(model: _Model, device: Device) -> dict[str, float] | None:
    """None if the device's compute units make up neither this model nor a partition of it."""
    units, whole, dies = device.spec("cu_per_gpu"), model.specs["cu_per_gpu"], model.specs["num_xcd"]
    partitioned = device.partition.endswith("PX") and device.partition != "SPX"
    if units == whole or (units is None and not partitioned):
        return model.specs
    used = (units or 0) * dies / whole
    if not used.is_integer() or not 0 < used < dies or dies % used:
        return None
    if not partitioned and (device.partition == "SPX" or device.spec("num_xcd") not in (None, used)):
        return None
    # A partition's share of memory bandwidth depends on the memory mode and on its neighbours, so it is left out.
    return _only(model, _CLOCKS) | {k: v * used / dies for k, v in _only(model, _SPLIT_BY_PARTITION).items()}


def _only(model: _Model, keys: tuple[str, ...]) -> dict[str, float]:
    return {key: model.specs[key] for key in keys if key in model.specs}
