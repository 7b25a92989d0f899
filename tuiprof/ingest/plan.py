"""Groups files into runs, ranks and passes, by folder and prefix, without reading them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tuiprof.ingest.discover import Discovery
from tuiprof.ingest.duplicates import without_duplicates
from tuiprof.ingest.folders import rank_of_folder
from tuiprof.ingest.gaps import missing_passes, missing_ranks
from tuiprof.ingest.identify import WHAT_OPENS
from tuiprof.ingest.kin import with_kin
from tuiprof.ingest.members import Placed, members_of
from tuiprof.ingest.names import WORKLOAD, Place, natural_key, place_of
from tuiprof.ingest.rank_plan import RankPlan
from tuiprof.model.errors import TuiprofError
from tuiprof.model.files import name_as_text
from tuiprof.model.profile import SourceFile

_DESCRIBING = ("devices", "companion")


def plan_ranks(discovery: Discovery) -> tuple[list[RankPlan], list[SourceFile]]:
    """The plans, and the files that none of them uses."""
    depth, target = len(discovery.root.parts), discovery.target
    placed = [(place_of(one.path.parts[depth:-1], one.path.name, one.rank), one) for one in discovery.found]
    kept, skipped = without_duplicates(placed)
    kept = with_kin(kept)
    groups = _with_descriptions(_processes(kept), kept)
    if target is not None:
        own = [group for group in groups if any(found.path == target for _, found in group)]
        place = placed[0][0]
        groups = own or [one for one in groups if (one[0][0].prefix, one[0][0].pid) == (place.prefix, place.pid)]
    used = {found.path for group in groups for _, found in group}
    unused = [found for _, found in kept if found.path not in used]
    skipped += [SourceFile(str(one.path), one.format.name, False, "no dispatches go with it") for one in unused]
    if skipped and not groups and not discovery.failures:
        why = next((one for one in skipped if one.path == str(target)), skipped[0])
        cause = f"it holds no profile ({Path(why.path).name}: {why.note})"
        raise TuiprofError("open", cause, WHAT_OPENS, target or discovery.root)
    return list(_labelled(groups, discovery)), skipped if target is None else []


def _processes(placed: Sequence[Placed]) -> list[list[Placed]]:
    """Each pass is another process, so the nth of one pass goes with the nth of the next."""
    data = [(place, found) for place, found in placed if found.format.role not in _DESCRIBING]
    pids: dict[Hashable, dict[str, set[tuple[str, str]]]] = defaultdict(lambda: defaultdict(set))
    for place, _ in data:
        pids[_job(place)][place.pass_name].add((place.host, place.pid or ""))
    groups: dict[Hashable, list[Placed]] = defaultdict(list)
    turns = {job: _turns(passes) for job, passes in pids.items()}
    for place, found in data:
        process: Hashable = (place.host, place.pid)
        if found.format.role in ("whole", "export"):
            process = found.guid or found.path
        elif place.pass_name or place.prefix == WORKLOAD:
            process = turns[_job(place)][place.pass_name, place.host, place.pid or ""]
        groups[_job(place), process].append((place, found))
    return list(groups.values())


def _job(place: Place) -> Hashable:
    return place.folders, place.prefix, place.rank


def _turns(passes: dict[str, set[tuple[str, str]]]) -> dict[tuple[str, str, str], tuple[str, int]]:
    """Hosts tell processes apart, unless the passes ran on different ones."""
    hosts = [{host for host, _ in processes} for processes in passes.values()]
    same_hosts = len(set().union(*hosts)) == max(map(len, hosts))
    turns = {}
    for name, processes in passes.items():
        count = Counter[str]()
        for host, pid in sorted(processes, key=natural_key):
            line = host if same_hosts else ""
            turns[name, host, pid] = line, count[line]
            count[line] += 1
    return turns


def _with_descriptions(groups: list[list[Placed]], placed: Sequence[Placed]) -> list[list[Placed]]:
    """A description goes with the files of its own name. One that has none is lent to the others in its folder."""
    owners: dict[Hashable, list[list[Placed]]] = defaultdict(list)
    for group in groups:
        beside = {found.path.parent for _, found in group if found.format.role not in ("whole", "export")}
        workloads = {_job(place) for place, _ in group if place.prefix == WORKLOAD}
        for key in (*{place for place, _ in group}, *workloads, *beside):
            owners[key].append(group)
    orphans = []
    for place, found in placed:
        if found.format.role in _DESCRIBING:
            own = owners.get(_job(place) if place.prefix == WORKLOAD and not place.pid else place, [])
            orphans += [] if own else [(place, found)]
            for group in own:
                group.append((place, found))
    for place, found in orphans:
        for group in owners.get(found.path.parent, []):
            # Which companion a reader opens shows only inside its file, and the cache must watch that one.
            if found.format.role == "companion" or all(other.format != found.format for _, other in group):
                group.append((replace(place, pass_name=""), found))
    return groups


def _labelled(groups: list[list[Placed]], discovery: Discovery) -> Iterator[RankPlan]:
    root = discovery.root.resolve().name
    runs: dict[str, list[list[Placed]]] = defaultdict(list)
    repeats = Counter[Hashable]()
    for group in sorted(groups, key=lambda one: (natural_key(one[0][0].rank or ""), natural_key(one[0][1].path))):
        place = group[0][0]
        parts = (*(place.folders or (root,)), "" if place.prefix == WORKLOAD else place.prefix)
        run = name_as_text("/".join(dict.fromkeys(filter(None, parts)))) or "run"
        repeats[key := (run, place.rank, place.host, place.pid)] += 1
        runs[run if repeats[key] == 1 else f"{run}#{repeats[key]}"].append(group)
    for run in sorted(runs, key=natural_key):
        places = [group[0][0] for group in runs[run]]
        ranks = _rank_labels(places, rank_of_folder(root) if len(places) == 1 else None)
        notes = missing_ranks(run, places, ranks, discovery)
        passes = {place.pass_name for group in runs[run] for place, _ in group}
        for group, rank in zip(runs[run], ranks, strict=True):
            members = members_of(group, discovery.target)
            yield RankPlan(run, rank, members, (*notes, *missing_passes(group, passes)), len(ranks) > 1)
            notes = []


def _rank_labels(places: Sequence[Place], default: str | None) -> list[str | None]:
    """Processes that would share a label get their host or pid added to it."""
    labels = [place.rank or default or place.pid for place in places]
    count = Counter(labels)
    return [
        label if count[label] == 1 else ":".join(filter(None, (place.rank, place.host, place.pid)))
        for place, label in zip(places, labels, strict=True)
    ]
