"""Counter readings in long form, as arrays. Polars's pivot is ten times slower than scattering them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import polars as pl

from tuiprof.readers.amd.counter_names import canonical
from tuiprof.readers.arrays import np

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
    def of(cls, launches: np.ndarray, counters: pl.Series, values: pl.Series, known: tuple[str, ...] = ()) -> Readings:
        """`known` are the names of an earlier block, which usually has them all."""
        counters = counters.cast(pl.String)
        codes = counters.cast(_enum(known), strict=False)
        if codes.has_nulls():
            known = (*known, *counters.filter(codes.is_null()).unique(maintain_order=True))
            codes = counters.cast(_enum(known))
        return cls(known, (Block(launches, codes.to_physical().to_numpy(), values.to_numpy(writable=True)),))

    @classmethod
    def joined(cls, parts: Sequence[Readings]) -> Readings:
        """Also brings the spellings of one counter together."""
        spellings = {name: canonical(name) for name in dict.fromkeys(name for part in parts for name in part.names)}
        slots = {name: slot for slot, name in enumerate(dict.fromkeys(spellings.values()))}
        blocks = list[Block]()
        for part in parts:
            codes = np.array([slots[spellings[name]] for name in part.names], np.min_scalar_type(len(slots)))
            same = np.array_equal(codes, np.arange(len(codes)))
            kept = (block for block in part.blocks if len(block.launches))
            blocks += [block if same else replace(block, counters=codes.take(block.counters)) for block in kept]
        return cls(tuple(slots), tuple(blocks))

    def renumbered(self, launches: np.ndarray) -> Readings:
        return replace(self, blocks=tuple(replace(one, launches=launches.take(one.launches)) for one in self.blocks))

    def counter_sets(self, launch_count: int) -> Iterator[tuple[frozenset[int], np.ndarray]]:
        """Each distinct set of counters, with the launches that have it, in the order of their first launch."""
        weights = np.random.default_rng(0).integers(1, 2**36, len(self.names)).astype(float)  # their sums stay exact
        signatures = np.zeros(launch_count)
        for block in self.blocks:
            first = block.launches.min()
            sums = np.bincount(block.launches - first, weights.take(block.counters))
            signatures[first : first + len(sums)] += sums
        groups = pl.DataFrame({"set": signatures}).with_row_index().group_by("set", maintain_order=True).agg("index")
        sets: dict[int, set[int]] = {launch: set() for launch in groups["index"].list.first()}
        stands_for_set = np.zeros(launch_count, bool)
        stands_for_set[list(sets)] = True
        for block in self.blocks:
            chosen = np.flatnonzero(stands_for_set.take(block.launches))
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
        matrix, seen, count = np.full(len(slots) * height, np.nan), np.zeros(len(slots) * height, bool), 0
        for cells, values in self._cells(rows, offsets):
            matrix[cells], seen[cells], count = values, True, count + len(cells)
        if np.count_nonzero(seen) == count:
            return [matrix.reshape(len(slots), height)]
        repeats = pl.concat(pl.DataFrame({"cell": c, "value": v}) for c, v in self._cells(rows, offsets))
        if add:
            layers = [repeats.group_by("cell").sum()]
        else:
            numbered = repeats.with_columns(repeat=pl.int_range(pl.len()).over("cell"))
            layers = numbered.filter(pl.col("repeat") < MAX_REPEATS).partition_by("repeat")
        matrices = [np.full((len(slots), height), np.nan) for _ in layers]
        for layer, target in zip(layers, matrices, strict=True):
            target.reshape(-1)[layer["cell"].to_numpy()] = layer["value"].to_numpy()
        return matrices

    def _cells(self, rows: np.ndarray, offsets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block in self.blocks:
            wanted = rows[block.launches.min() : block.launches.max() + 1] >= 0
            if wanted.any():
                row = rows.take(block.launches)
                kept = slice(None) if wanted.all() else row >= 0
                yield (offsets.take(block.counters) + row)[kept], block.values[kept]


@lru_cache(maxsize=2)
def _enum(names: tuple[str, ...]) -> pl.Enum:
    return pl.Enum(names)
