import pytest

from tuiprof.catalog.devices import complete
from tuiprof.model.device import Device, Spec
from tuiprof.model.errors import TuiprofError


def device(model="", partition="", **figures):
    specs = {key: Spec(value, "sysinfo.csv") for key, value in figures.items()}
    return Device(arch="gfx942", model=model, partition=partition, specs=specs)


def test_the_user_wins_over_the_profile_and_that_over_the_model():
    specs = complete(device("AMD Instinct MI300X", max_sclk=2000, num_xcd=1), {"num_xcd": "8"}).specs
    assert specs["num_xcd"] == Spec(8, "--spec")
    assert specs["max_sclk"] == Spec(2000, "sysinfo.csv")
    assert specs["cu_per_gpu"] == Spec(304, "known model MI300X")
    assert specs["wave_size"] == Spec(64, "architecture")


def test_possible_models_supply_only_what_they_agree_on():
    either = complete(device(cu_per_gpu=304), {})
    assert (either.spec("num_xcd"), either.spec("hbm_bw")) == (8, None)


def test_a_partition_gets_its_share_and_no_bandwidth():
    part = complete(device("MI300X", "CPX", cu_per_gpu=38), {})
    assert (part.spec("num_xcd"), part.spec("total_l2_chan"), part.spec("hbm_bw")) == (1, 16, None)


def test_bandwidth_follows_an_overridden_memory_clock():
    assert complete(device("MI300X"), {"max_mclk": 1000}).spec("hbm_bw") == 4096


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ({"num_xdc": 8}, "Did you mean num_xcd"),
        ({"num_xcd": "0"}, "positive"),
        ({"num_xcd": "0.5"}, "whole number"),
        ({"max_sclk": "1.7GHz"}, "MHz"),
        ({"hbm_bw": "nan"}, "positive"),
        ({"gpu_arch": "mi300"}, "gfx942"),
    ],
)
def test_a_bad_override_is_refused(override, words):
    with pytest.raises(TuiprofError, match=words):
        complete(device(), override)
