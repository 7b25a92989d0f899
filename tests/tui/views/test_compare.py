import pytest

from tests.builders import launch, make_study, write_workload
from tests.runs import launches
from tests.tui.driver import explore


@pytest.fixture
def profiles(tmp_path):
    def workload(name, hits, vgprs, **durations):
        counters = {"TCC_HIT_sum": hits, "TCC_MISS_sum": 10_000 - hits, "Arch_VGPR": vgprs}
        rows = [launch(9 * n + i, k, d, **counters) for n, (k, d) in enumerate(durations.items()) for i in range(9)]
        return write_workload(tmp_path / name, rows)

    base = workload("base", 2000, 32, gemm=90_000, copy=5000, scan=4000)
    return base, workload("new", 9000, 64, gemm_tiled=45_000, copy=5000, prefix=2000)


async def test_a_renamed_kernel_is_paired_by_a_guess_that_is_shown(profiles):
    async with explore(profiles[1], baseline=profiles[0]) as user:
        screen = await user.press("7")
        assert "Kernel sum 891 µs → 468 µs (-47.5%): 1 faster, 1 added, 1 removed, 1 same" in screen
        assert "faster ≈" in screen
        assert "Guessed from a similar name: gemm → gemm_tiled" in screen
        screen = await user.press("enter")
        assert "Resources: Vector registers 32 → 64" in screen
        assert "+70.0 pt" in screen
        assert "Verdict" in await user.press("escape")


async def test_kernels_are_paired_and_parted_by_hand(profiles):
    async with explore(profiles[1], baseline=profiles[0]) as user:
        await user.press("7", "j", "j")
        assert user.row["verdict"] == "added"
        await user.press("m", "tab", "enter")
        assert (user.row["base_kernel"], user.row["kernel"], user.row["verdict"]) == ("scan", "prefix", "faster")
        await user.press("g", "m", "enter")
        assert user.sheet.table["verdict"].to_list()[:2] == ["removed", "added"]


async def test_a_mistyped_name_changes_nothing(profiles):
    async with explore(profiles[1], baseline=profiles[0]) as user:
        await user.press("7", "m")
        assert "has no kernel" in await user.type("zzz", "enter")
        assert user.row["base_kernel"] == "gemm"


async def test_excluding_a_pair_removes_both_of_its_kernels(profiles):
    async with explore(profiles[1], baseline=profiles[0]) as user:
        await user.press("7", "x")
        assert set(user.sheet.table["kernel"]) == {"scan", "prefix", "copy"}


async def test_without_a_baseline_it_says_how_to_get_one():
    async with explore(make_study(launches("k", [1]))) as user:
        screen = await user.press("7", "m", "v", "y", "e", "enter", "s")
        assert "tuiprof NEW --baseline BASE" in screen
        assert "press b on a kernel" in screen


async def test_a_name_typed_straight_after_the_key_reaches_the_question(profiles):
    async with explore(profiles[1], baseline=profiles[0]) as user:
        await user.burst(*"jjmscan", "enter")
        assert (user.row["base_kernel"], user.row["kernel"]) == ("scan", "prefix")
