import pytest

from tests.builders import make_study
from tests.tui.driver import explore


@pytest.fixture
def study():
    return make_study(
        {
            "kernel": ["gemm", "gemm", "copy"],
            "start_ns": [1000, 3000, 5000],
            "end_ns": [2000, 4000, 6000],
            "GRBM_GUI_ACTIVE": [1000, 0, 1000],
            "SQ_ACTIVE_INST_SCA": [20_000, 20_000, 30_000],
            "SQ_INSTS_SALU": [400, 400, 1000],
            "SQ_WAVES": [100, 100, 100],
        }
    )


async def find(app, text):
    await app.press("3", "/")
    return await app.type(text, "enter")


async def test_enter_explains_and_escape_returns(study):
    async with explore(study) as app:
        screen = await find(app, "salu_utilization")
        assert "25.0%" in screen
        assert "1 left out of 3" in screen
        screen = await app.press("enter")
        assert "100 * SQ_ACTIVE_INST_SCA / cu_cycles" in screen
        assert "1 dispatch left out" in screen
        await app.press("escape")
        assert app.row["id"] == "salu_utilization"


async def test_uncollected_metrics_unfold_around_the_cursor(study):
    async with explore(study) as app:
        assert "not collected (z shows)" in await app.press("3", "j")
        before, folded = app.row["id"], app.sheet.table.height
        await app.press("z")
        assert (app.row["id"], app.sheet.table.height > folded) == (before, True)
        await app.press("/")
        await app.type("l2_hit_rate", "enter")
        assert "rocprofv3 --pmc TCC_HIT_sum TCC_MISS_sum" in await app.press("enter")


async def test_counts_per_wave(study):
    async with explore(study) as app:
        await find(app, "salu_instructions")
        assert "instr/wave" in await app.press("w")
        assert app.row["value"] == 6
        assert "--per wave" in app.sheet.command([])


async def test_brackets_step_through_blocks(study):
    async with explore(study) as app:
        await app.press("3", "]")
        assert app.row["block"] != "Overview"
        await app.press("[")
        assert app.explorer.cursor.index == 0


async def test_a_pinned_metric_is_a_column_until_unpinned(study):
    async with explore(study) as app:
        await find(app, "salu_utilization")
        await app.press("p", "1")
        assert app.sheet.table["salu_utilization"].to_list() == [20, 30]
        assert "30.0%" in await app.press("2")
        await app.press("3", "p", "2")
        assert "salu_utilization" not in app.sheet.table.columns


async def test_a_baseline_shows_differences(study):
    async with explore(study) as app:
        await app.press("b", "j", "enter")
        screen = await find(app, "salu_utilization")
        assert "Baseline" in screen
        assert "+50.0%" in screen


async def test_a_dispatch_is_marked_summarised_and_leads_to_its_counters(study):
    async with explore(study) as app:
        screen = await app.press("2", "j")
        assert "›!" in screen
        assert "Duration" in screen.partition("─────")[2]
        await app.press("r")
        assert dict(app.sheet.table.select("id", "value").rows())["GRBM_GUI_ACTIVE"] == 0


async def test_the_charts_follow_the_metrics(study):
    async with explore(study, size=(160, 50)) as app:
        assert "Formula" in await app.press("3")
        assert "findings" in await app.press("v")


async def test_a_trace_says_how_to_collect_counters():
    async with explore(make_study({"start_ns": [1], "end_ns": [9]})) as app:
        assert "rocprof-compute profile" in await app.press("3")


async def test_a_long_figure_far_down_is_not_cut_short():
    counters = {f"SQ_A{n:03}": [1] for n in range(120)} | {"SQ_HUGE": [1e12], "SQ_LONG": [87_654_321]}
    async with explore(make_study(counters)) as app:
        table = (await app.press("3", "G")).partition("─────")[0]
        assert "87,654,321" in table
