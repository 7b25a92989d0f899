from pathlib import Path

import pytest

from tuiprof.analysis.warnings.detection import NOTICES, RULES

MANUAL = (Path(__file__).parents[4] / "docs" / "warnings.md").read_text("utf-8")


@pytest.mark.parametrize("id", [*RULES, *NOTICES])
def test_every_rule_is_documented_with_its_thresholds(id):
    rows = MANUAL.partition(f"\n| `{id}` |")[2].partition("\n| `")[0]
    assert rows
    for name, figure in RULES[id].thresholds.items() if id in RULES else ():
        assert f"`{name}` = " + ("" if name.endswith("_ns") else f"{figure:,}") in rows
