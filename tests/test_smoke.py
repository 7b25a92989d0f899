from tests.builders import launch, write_workload


def test_kernels_of_a_workload(tmp_path, rows):
    folder = write_workload(tmp_path / "w", [launch(0), launch(1, duration=3000)])
    assert [(row["calls"], row["total_ns"]) for row in rows("kernels", folder)] == [(2, 4000)]
