"""What was found: files, devices, passes and counters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.model.device import SPECS
from tuiprof.model.units import counted, number

Fact = tuple[str, str, str, str]


def info(study: Study) -> pl.DataFrame:
    facts = [*_totals(study), *_files(study), *_devices(study), *_passes(study)]
    return pl.DataFrame(facts, dict.fromkeys(("kind", "name", "value", "detail"), pl.String), orient="row")


def _totals(study: Study) -> Iterator[Fact]:
    profile = study.profile
    processes = {(device.run, device.rank) for device in profile.devices}
    amounts = {
        "runs": len({run for run, _ in processes}),
        "processes": len(processes),
        "dispatches": study.dispatch_count,
        "kernels": len(study.short_names),
        "counters": len(profile.counters),
        "samples": profile.samples.select(pl.sum("samples")).collect().item(),
        "other events": profile.events.select(pl.len()).collect().item(),
    }
    for name, amount in amounts.items():
        yield "total", name, str(amount), ""


def _files(study: Study) -> Iterator[Fact]:
    for file in study.profile.files:
        yield "file" if file.used else "skipped", file.path, file.format, file.note


def _devices(study: Study) -> Iterator[Fact]:
    alike = defaultdict(list)
    for device in study.devices_in_use:
        alike[device.label, tuple(device.specs.items())].append(device)
    for devices in alike.values():
        device = devices[0]
        gpus = sorted({other.gpu for other in devices if other.gpu is not None})
        yield "device", device.label, device.arch, f"GPU {', '.join(map(str, gpus))}" if gpus else ""
        for key, meaning in SPECS.items():
            if spec := device.specs.get(key):
                yield "spec", key, number(spec.value), f"{meaning}, from {spec.source}"


def _passes(study: Study) -> Iterator[Fact]:
    passes = defaultdict(list)
    for counter in study.profile.counters.values():
        passes[counter.pass_name].append(counter.name)
    for name, counters in passes.items():
        yield "pass", name or "(unnamed)", counted(len(counters), "counter"), " ".join(counters)
