import shlex

import polars as pl
import pytest

from tests.builders import make_study
from tests.loaded import channel_requests, dispatch, loaded, write_loaded
from tests.tui.driver import explore

FINDINGS, ROOFLINE, MEMORY, CHANNELS = (("3", *["v"] * presses) for presses in range(1, 5))


def study():
    channels = channel_requests(1000, 1000, 4000, 2000)
    stream = dispatch("stream", hbm=75, flops=1e7, **channels)
    return loaded(stream, stream, dispatch("crunch", hbm=1, vector=90, flops=2e9, **channels))


def highlight(screen):
    """Where the chart has the chosen point; the last mark belongs to its legend."""
    return next((y, line.index("◆")) for y, line in enumerate(screen.splitlines()[:-2]) if "◆" in line)


async def test_v_leads_through_the_charts_and_back():
    async with explore(study()) as ui:
        await ui.press("3")
        titles = []
        for _ in range(5):
            await ui.press("v")
            titles.append(ui.sheet.view.title())
        assert titles == ["findings", "roofline, float over HBM", "memory chart", "L2 channels", ""]


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
async def test_from_the_top_kernel_to_its_limiters_explanation(size):
    async with explore(study(), size=size) as ui:
        assert "memory-bound: Device memory at 75% of peak" in ui.screen
        assert "Move fewer bytes" in await ui.press(*FINDINGS)
        screen = await ui.press("enter")
        assert "Device memory load" in screen and "75.0%" in screen and "stream" in screen
        assert "compute-bound" in await ui.press("escape")


async def test_moving_between_kernels_moves_the_highlighted_point():
    async with explore(study()) as ui:
        screen = await ui.press(*ROOFLINE)
        assert "HBM 1,600 GB/s, theoretical" in screen and "75% of the HBM roof" in screen
        (low, left), (high, right) = highlight(screen), highlight(await ui.press("j"))
        assert high < low and right > left
        assert "compute-bound" in await ui.press("enter")


async def test_the_roofline_switches_precision_level_and_points():
    async with explore(study()) as ui:
        screen = await ui.press(*ROOFLINE, "j", "p", "m")
        assert "fp32 over L2" in screen and ui.row["kernel"] == "crunch"
        await ui.press("d")
        assert ui.sheet.table["dispatch_id"].to_list() == [0, 1, 2]
        await ui.press("x")
        assert ui.sheet.table["dispatch_id"].to_list() == [1, 2]


async def test_the_memory_chart_frames_the_chosen_level_and_explains_its_load():
    async with explore(study()) as ui:
        screen = await ui.press(*MEMORY, "j", "j")
        assert "┃  L2  ┃" in screen and "┃80.0% ┃" in screen and "more" not in screen
        assert "l2_load_pct" in await ui.press("enter")


async def test_the_channel_chart_names_the_imbalance_and_points_at_the_cursor():
    async with explore(study()) as ui:
        screen = await ui.press(*CHANNELS, "j", "j")
        assert "Uneven: channel 2 has 2.00× the mean requests" in screen and "▲2" in screen


async def test_without_counters_each_view_says_how_to_collect_them():
    async with explore(make_study({"start_ns": [1000], "end_ns": [2000]})) as ui:
        await ui.press("3")
        for _ in range(4):
            assert "rocprof-compute profile" in await ui.press("v")


async def test_the_ascii_theme_draws_every_chart_in_ascii(workload):
    async with explore(workload, theme="ascii") as ui:
        await ui.press("3")
        for _ in range(4):
            screen = await ui.press("v")
            assert screen.isascii() and "??" not in screen


async def test_each_view_exports_the_table_that_its_command_prints(workload, rows, tmp_path):
    async with explore(workload) as ui:
        await ui.press("3")
        for number in range(4):
            await ui.press("v", "e", "ctrl+u")
            await ui.type(str(file := tmp_path / f"{number}.parquet"), "enter")
            command = shlex.split(ui.sheet.command([str(workload)]))[1:]
            assert rows(*command) == pl.read_parquet(file).to_dicts() != []


@pytest.fixture
def workload(tmp_path):
    return write_loaded(tmp_path / "workload")
