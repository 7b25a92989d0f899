from pathlib import Path

import pytest

from tuiprof.analysis.warnings.detection import NOTICES, RULES

MANUAL = (Path(__file__).parents[4] / "docs" / "warnings.md").read_text("utf-8")


@pytest.mark.parametrize("id", RULES)
def test_every_rule_is_documented_with_its_thresholds(id):
    section = MANUAL.partition(f"\n### `{id}`\n")[2].partition("\n#")[0]
    assert section
    for name, figure in RULES[id].thresholds.items():
        assert f"`{name}` = " + ("" if name.endswith("_ns") else f"{figure:,}") in " ".join(section.split())


@pytest.mark.parametrize("id", NOTICES)
def test_every_notice_is_documented(id):
    assert f"\n| `{id}` |" in MANUAL
