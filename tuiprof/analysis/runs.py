"""Each kernel set against its variants: in other runs, or with other template numbers in the only run."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import polars as pl

from tuiprof.analysis.compare.pairing import Source, name_forms, pair_up
from tuiprof.analysis.compare.verdicts import FEWEST_LAUNCHES
from tuiprof.analysis.kernels import kernels
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.analysis.time.caveats import counted_processes
from tuiprof.catalog.libraries import OWN, RUNTIME, owner
from tuiprof.expr.compile import divide
from tuiprof.model.selection import Selection

LAUNCH = ("grid_size", "workgroup_size", "vgprs", "lds_bytes")
# A variant whose mean is much further above its median than another's is.
_SKEW = pl.col("mean_ns") / pl.col("median_ns")
SKEWED = 1.1 * _SKEW.min().over("group").clip(1) < _SKEW
_FIELDS = (
    "run", "kernel", "short_name", "calls", "mean_ns", "vs_best", "bound", "total_ns", "median_ns", "timed", *LAUNCH,
    "group", "variants", "guessed", "best_run", "best_kernel", "axis", "axis_value", "warnings", "suspect",
    "label",
)  # fmt: skip

# In a function's own name, most numbers mark another kernel (stage1, stage2). These mark a setting.
_SETTING = r"(?i)(tile|block|unroll|vec|size|split|wave|warp|thread)s?\d+(x\d+)*"
_NUMBER = re.compile(r"(?:([A-Za-z]+)[-_=]?)?(\d{1,15}(?:\.\d{1,6}(?![.\d]))?)([kK](?![A-Za-z\d]))?")
_NO_SETTING = re.compile(r"(?i)(mi|gfx|rtx|sm|agent|pid|node|rank|job)[-_]?\d+|[abhv][12]00|\d{6,}")


def runs(study: Study, selection: Selection, metrics: Sequence[str] = ()) -> pl.DataFrame:
    """Rows of one `group` are variants of one kernel. The longest group comes first, and in each the fastest.

    `vs_best` is the mean time over the least in the group. A group with several names is `guessed`."""
    table = kernels(study, selection, "run", metrics, bound=True).drop_nulls("kernel")
    extra = [name for name in table.columns if name in metrics or ("all" in metrics and name in study.scope.metrics)]
    group, mean = pl.col("group"), pl.col("mean_ns")
    leaders = _across_runs(table) if table["run"].n_unique() > 1 else _within_run(table["kernel"])
    labels = {name: study.short_names[leader] for name, leader in leaders.items()}
    table = table.with_columns(group=pl.col("kernel").replace_strict(labels, return_dtype=pl.String))
    table = table.join(_longest_launches(study, selection), ["run", "kernel"], "left", maintain_order="left")
    table = table.sort(
        -pl.col("total_ns").sum().over(group), group, mean, pl.col("run").str.zfill(200), "kernel", nulls_last=True
    )
    table = table.with_columns(
        label=pl.col("run").replace(_labels(study, table["run"].unique().to_list())),
        vs_best=divide(mean, mean.min().over(group)),
        variants=pl.len().over(group).cast(pl.Int64),
        guessed=pl.col("kernel").n_unique().over(group) > 1,
        **{
            f"best_{key}": pl.when(mean.first().is_not_null()).then(pl.first(key)).over(group)
            for key in ("run", "kernel")
        },
    )
    return table.hstack(_axes(table)).select(pl.selectors.by_name(*dict.fromkeys((*_FIELDS, *extra))))


def _labels(study: Study, names: Sequence[str]) -> dict[str, str]:
    """Runs whose folders have one name, such as that of the GPU, are better known by the paths that were opened."""
    first, *later = study.whole.profile.sources or ("",)
    labels = {name: PurePath(path).name for path in later for name in names if name.endswith(f" ({path})")}
    plain = {name.removesuffix(f" ({path})") for path in later for name in labels if name.endswith(f" ({path})")}
    labels |= dict.fromkeys(plain, PurePath(first).name)
    return labels if len(set(labels.values())) == len(labels) == len(later) + 1 else {}


def _longest_launches(study: Study, selection: Selection) -> pl.DataFrame:
    """The launch figures with which each kernel spent most time in each run."""
    keys = ("run", "kernel", *LAUNCH)
    shapes = selected(study, selection, [*keys, "duration_ns"]).group_by(keys).agg(pl.sum("duration_ns"))
    return shapes.sort("duration_ns", *LAUNCH).unique(["run", "kernel"], keep="last").drop("duration_ns")


def _across_runs(table: pl.DataFrame) -> dict[str, str]:
    """Each kernel's group, by its first member. Names pair as in `compare`, unless some run launches both."""
    launched: dict[str, list[str]] = dict(table.group_by("run").agg("kernel").sort("run").rows())
    found_in = {name: set(labels) for name, labels in table.group_by("kernel").agg("run").rows()}
    own = table.filter(owner(pl.col("kernel"), in_framework=False) != RUNTIME)
    if own.height == own["run"].n_unique() == len(launched):  # one kernel in each run
        return {name: name for name in found_in} | dict.fromkeys(own["kernel"], own["kernel"][0])
    leaders: dict[str, str] = {}
    covered: dict[str, set[str]] = {}  # the runs that have a member of each group
    for run, names in launched.items():
        new = [Source(name, None) for name in names if name not in leaders]
        absent = [Source(name, None) for name in covered if run not in covered[name]] if new else []
        for pair in pair_up(absent, new, (), by_operator=False):
            if pair.new:
                name = pair.new[0].kernel
                leader = pair.base[0].kernel if pair.base and pair.paired_by != "only kernel" else name
                leaders[name] = leader if found_in[name].isdisjoint(covered.get(leader, ())) else name
                covered.setdefault(leaders[name], set()).update(found_in[name])
    return leaders


def _within_run(names: pl.Series) -> dict[str, str]:
    """A library picks its template numbers by the problem, so only the user's own kernels make a sweep."""
    forms = name_forms(names.to_list())
    is_own = owner(pl.col("kernel"), in_framework=False) == OWN
    key = pl.when(is_own).then(pl.col("untuned").str.replace_all(_SETTING, "$1")).otherwise("kernel")
    return dict(forms.select("kernel", leader=pl.first("kernel").over(key)).rows())


def _axes(table: pl.DataFrame) -> pl.DataFrame:
    rows: list[tuple[str | None, float | None]] = []
    for labels, names in table.group_by("group", maintain_order=True).agg("run", "short_name").drop("group").rows():
        axis, values = sweep_axis({"run": labels, "template": names})
        rows += [(None if value is None else axis, value) for value in values]
    return pl.DataFrame(rows, {"axis": pl.String, "axis_value": pl.Float64}, orient="row")


def sweep_axis(texts: Mapping[str, Sequence[str]]) -> tuple[str, list[float | None]]:
    """The number that takes most values among some variants, named by the word before it, as in `tile64`.

    `texts` are the kinds of label that each variant has. A variant that lacks the number has no value."""
    count = len(next(iter(texts.values())))
    values: dict[tuple[str, str, int], list[float | None]] = defaultdict(lambda: [None] * count)
    for kind, labels in texts.items():
        for row, label in enumerate(labels if len(set(labels)) > 1 else ()):
            seen: Counter[str] = Counter()
            for found in _NUMBER.finditer(label):
                if not _NO_SETTING.fullmatch(found[0]):
                    seen[word := found[1] or ""] += 1
                    values[kind, word, seen[word]][row] = float(found[2]) * (1024 if found[3] else 1)
    distinct = {key: len(set(found) - {None}) for key, found in values.items() if 2 * found.count(None) <= count}
    best = max(distinct, key=distinct.__getitem__, default=None)
    if best is None or distinct[best] < 2:
        return "", [None] * count
    kind, word, place = best
    return word or f"{kind} number {place}", values[best]


def widest_group(table: pl.DataFrame) -> pl.DataFrame:
    """The timed rows of the group in which choosing the best variant saves most. Empty if no kernel has variants."""
    timed = table.drop_nulls("vs_best").filter(pl.len().over("group") > 1)
    at_stake = ((pl.max("mean_ns") - pl.min("mean_ns")) * pl.min("calls")).over("group")
    return timed.filter(pl.col("group") == pl.col("group").filter(at_stake == at_stake.max()).first())


def sweep(table: pl.DataFrame, group: str | None = None) -> pl.DataFrame:
    """The fastest row at each value of the axis, for a group or else for the widest that has an axis."""
    points = table.drop_nulls(["axis_value", "mean_ns"])
    points = widest_group(points) if group is None else points.filter(group=group)
    points = points.sort("axis_value", "mean_ns").unique("axis_value", keep="first", maintain_order=True)
    return points if points.height > 1 else points.clear()


def caveats(study: Study, table: pl.DataFrame) -> list[str]:
    """Why the variants may not be comparable, the gravest first."""
    compared = table.filter(pl.col("variants") > 1)
    labels = set(compared["run"])
    gpus = {device.label for device in study.devices_in_use if device.run in labels and device.model}
    counting = labels & {run for run, _ in counted_processes(study)}
    found = []
    if len(gpus) > 1:
        found.append(f"The runs record different GPUs: {', '.join(sorted(gpus))}.")
    if counting and counting != labels:
        found.append("Only some runs were timed under counter collection, which affects times.")
    if compared.select((pl.col("calls").n_unique().over("group") > 1).any()).item():
        found.append("Call counts differ between variants, so compare the totals too.")
    if (skewed := compared.filter(SKEWED)).height:
        name, run = skewed.select("short_name", "run").row(0)
        more = f" and of {skewed.height - 1:,} more" * (skewed.height > 1)
        found.append(f"Slow launches raise the mean of {name} in {run}{more}, so compare the medians too.")
    if (compared["timed"] < FEWEST_LAUNCHES).any():
        found.append(f"Some variants have under {FEWEST_LAUNCHES} timed launches, so small differences may be noise.")
    return found
