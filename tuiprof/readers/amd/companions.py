"""Files that lie beside a profile and cannot be opened on their own."""

from __future__ import annotations

from tuiprof.model.errors import TuiprofError
from tuiprof.readers.amd.disassembly import is_disassembly
from tuiprof.readers.base import Format, Recording
from tuiprof.readers.database import has_table
from tuiprof.readers.probe import Probe


def _explain_analysis(probe: Probe) -> Recording:
    cause = "it contains the results of `rocprof-compute analyze`, and no counters"
    raise TuiprofError("read", cause, "Open the workload folder that was analysed.", probe.path)


FORMATS = (
    # Its addresses make sense only with the load addresses in the results JSON, whose reader takes it in.
    Format(
        "disassembly for the results JSON",
        "companion",
        is_disassembly,
        lambda probe: Recording(),
        named="code_obj_info",
    ),
    Format("rocprof-compute analysis", "whole", lambda probe: has_table(probe, "compute_workload"), _explain_analysis),
)
