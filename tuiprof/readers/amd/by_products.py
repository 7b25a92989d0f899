"""Results of an earlier analysis, which lie among the raw data."""

from __future__ import annotations

from tuiprof.readers.base import Format, Recording
from tuiprof.readers.probe import Probe


def _is_by_product(probe: Probe) -> bool:
    return probe.path.name.startswith(("pmc_kernel_top.", "pmc_dispatch_info."))


FORMATS = (Format("analysis by-product", "by-product", _is_by_product, lambda probe: Recording()),)
