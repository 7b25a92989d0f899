"""Whole screens at 80x24. `pytest --snapshot-update` accepts a deliberate change."""

from pathlib import Path

import pytest

from tests.snapshots import TextFile
from tests.tui.driver import explore
from tuiprof.environment.files import bundled


@pytest.mark.parametrize(
    ("sample", "keys"),
    [
        pytest.param("demo", "", id="kernels"),
        pytest.param("demo", "3", id="metrics"),
        pytest.param("demo", "4 v", id="source"),
        pytest.param("demo", "5", id="warnings"),
        pytest.param("demo", "6", id="timeline"),
        pytest.param("job", "r", id="ranks"),
    ],
)
async def test_screen(snapshot, monkeypatch, sample, keys):
    monkeypatch.chdir(bundled("sample_traces"))
    async with explore(Path(sample)) as user:
        assert await user.press(*keys.split()) + "\n" == snapshot(extension_class=TextFile)
