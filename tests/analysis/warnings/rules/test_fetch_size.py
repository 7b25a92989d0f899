import pytest

from tests.faults import found, study_of

RULE = "halved-fetch-size"


@pytest.mark.parametrize(
    ("arch", "counters", "doubted"),
    [
        ("gfx950", {}, True),
        ("gfx950", {"TCC_EA0_RDREQ_sum": 1024}, True),
        ("gfx950", {"TCC_EA0_RDREQ_sum": 512}, False),
        ("gfx942", {}, False),
    ],
)
def test_fetch_size_is_doubted_on_gfx950_unless_it_counts_whole_requests(arch, counters, doubted):
    study = study_of({"duration_ns": 1e5, "FETCH_SIZE": 64, **counters}, arch=arch)
    assert bool(found(study, RULE)) == doubted
