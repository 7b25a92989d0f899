"""Counter readings in long form, as arrays. Polars's pivot is ten times slower than scattering them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tuiprof.readers.amd.counter_names import canonical

MAX_REPEATS = 32  # readings of one counter that are kept for one launch


@dataclass(frozen=True)
class Block:
    launches: np.ndarray  # row numbers in a table of launches
    counters: np.ndarray  # positions in `Readings.names`
    values: np.ndarray


@dataclass(frozen=True)
class Readings:
    """Kept in the blocks in which they were read, so that no step needs a second copy of them all."""

    names: tuple[str, ...]
    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, launches: np.ndarray, counters: pl.Series, values: pl.Series) -> Readings:
        written = counters.cast(pl.String).unique(maintain_order=True)
        codes = counters.cast(pl.String).cast(pl.Enum(written)).to_physical().to_numpy()
        return cls(tuple(written), (Block(launches, codes, values.to_numpy()),))

    @classmethod
    def joined(cls, parts: Sequence[Readings]) -> Readings:
        """Also brings the spellings of one counter together."""
        spellings = {name: canonical(name) for name in dict.fromkeys(name for part in parts for name in part.names)}
        slots = {name: slot for slot, name in enumerate(dict.fromkeys(spellings.values()))}
        blocks = []
        for part in parts:
            codes = np.array([slots[spellings[name]] for name in part.names], np.min_scalar_type(len(slots)))
            blocks += [replace(block, counters=codes[block.counters]) for block in part.blocks]
        return cls(tuple(slots), tuple(blocks))

    def renumbered(self, launches: np.ndarray) -> Readings:
        return replace(self, blocks=tuple(replace(one, launches=launches[one.launches]) for one in self.blocks))

    def counter_sets(self, launch_count: int) -> Iterator[tuple[frozenset[int], np.ndarray]]:
        """Each distinct set of counters, with the launches that have it, in the order of their first launch."""
        weights = np.random.default_rng(0).integers(1, 2**62, len(self.names))
        signatures = np.zeros(launch_count, np.int64)
        for block in self.blocks:
            np.add.at(signatures, block.launches, weights[block.counters])
        groups = pl.DataFrame({"set": signatures}).with_row_index().group_by("set", maintain_order=True).agg("index")
        sets: dict[int, set[int]] = {launch: set() for launch in groups["index"].list.first()}
        stands_for_set = np.zeros(launch_count, bool)
        stands_for_set[list(sets)] = True
        for block in self.blocks:
            chosen = np.flatnonzero(stands_for_set[block.launches])
            for launch, counter in zip(block.launches[chosen].tolist(), block.counters[chosen].tolist(), strict=True):
                sets[launch].add(counter)
        for counters, launches in zip(sets.values(), groups["index"], strict=True):
            yield frozenset(counters), launches.to_numpy()

    def scattered(self, rows: np.ndarray, slots: Sequence[int], add: bool) -> list[np.ndarray]:
        """A matrix of `slots` by launches, NaN where there is no reading, and a further one for each repeat.

        `rows` gives each launch its place in the matrix, or -1. With `add`, repeats are summed instead.
        """
        height = int(rows.max(initial=-1)) + 1
        offsets = np.zeros(len(self.names), np.int64)
        offsets[list(slots)] = np.arange(len(slots)) * height
        mine = [(block, rows[block.launches]) for block in self.blocks if _may_hold(block, rows)]
        none = [np.empty(0, np.int64)]
        cells = np.concatenate([(offsets[one.counters] + row)[row >= 0] for one, row in mine] or none)
        values = np.concatenate([one.values[row >= 0] for one, row in mine] or none)
        seen = np.zeros(len(slots) * height, bool)
        seen[cells] = True
        if np.count_nonzero(seen) == len(cells):
            layers = [(cells, values)]
        elif add:
            layers = [(np.flatnonzero(seen), np.bincount(cells, values, len(seen))[seen])]
        else:
            repeats = pl.DataFrame({"cell": cells, "value": values})
            repeats = repeats.with_columns(repeat=pl.int_range(pl.len()).over("cell"))
            parts = repeats.filter(pl.col("repeat") < MAX_REPEATS).partition_by("repeat")
            layers = [(part["cell"].to_numpy(), part["value"].to_numpy()) for part in parts]
        matrices = [np.full((len(slots), height), np.nan) for _ in layers]
        for matrix, (places, figures) in zip(matrices, layers, strict=True):
            matrix.reshape(-1)[places] = figures
        return matrices


def _may_hold(block: Block, rows: np.ndarray) -> bool:
    return bool(len(block.launches) and (rows[block.launches.min() : block.launches.max() + 1] >= 0).any())
