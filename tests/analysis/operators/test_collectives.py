import polars as pl
import pytest

from tests.training import MS, Trace, write_job
from tuiprof.catalog.kernel_kinds import kinds_of
from tuiprof.environment.settings import settings_path


def test_waiting_is_the_excess_over_the_fastest_rank_and_no_part_of_the_bandwidth(rows, tmp_path):
    (row,) = rows("collectives", write_job(tmp_path, late=lambda step: 1, steps=1))
    assert (row["collective"], row["bytes"], row["calls"], row["wait_ns"]) == ("all_reduce", 2 * 10**6, 4, 15 * MS)
    assert row["bus_gbps"] == pytest.approx(1.5)


def test_an_annotation_names_the_collective_whatever_its_kernel_is_called(rows, tmp_path):
    trace = Trace()
    trace.add("user_annotation", "nccl:all_to_all", 0, 20_000, **{"Input Dims": [[384]], "Input type": ["long"]})
    trace.launch("ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t()", 2000, 9000, MS)
    (row,) = rows("collectives", trace.write(tmp_path / "trace.json"))
    assert (row["collective"], row["bytes"], row["bus_gbps"], row["wait_ns"]) == ("all_to_all", 3072, None, None)
    assert row["reason"] == "group size not recorded"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)", "communication"),
        ("void deep_ep::intranode::dispatch<8>(int4*)", "communication"),
        ("void dpsk::ep::internode::get_dispatch_layout<256>(long*)", "kernel"),
        ("scale(ncclComm*)", "kernel"),
        ("__amd_rocclr_fillBufferAligned", "copy"),
        ("__amd_rocclr_streamOpsWait", "kernel"),
    ],
)
def test_a_kernels_kind_follows_from_its_name(name, kind):
    assert kinds_of(pl.Series([name]), ()).item() == kind


def test_the_settings_add_patterns(rows, run, tmp_path):
    job = write_job(tmp_path / "job", steps=1)
    settings_path().write_text('communication = ["^GEMM$"]')
    assert [row["calls"] for row in rows("collectives", job)] == [4, 4]
    settings_path().write_text('communication = ["("]')
    result = run("collectives", job)
    assert result.exit_code == 2 and "not a valid regular expression" in result.stderr
