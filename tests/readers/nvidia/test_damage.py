import pytest
from hypothesis import given, settings

from tests.readers.nvidia import exports
from tests.readers.nvidia.test_ncu_raw import TRANSPOSED
from tests.readers.reading import NOISE, PLACES, corrupted, cut, load, load_or_refuse, values

NAMES = ("DETAILS", "RAW", "CUDA_AND_SASS", "NSYS_TRACE", "NSYS_SUMMARY", "NVPROF")
TEXTS = {name: getattr(exports, name) for name in NAMES} | {"SASS": exports.sass(), "TRANSPOSED": TRANSPOSED}
each_text = pytest.mark.parametrize("content", [text.encode() for text in TEXTS.values()], ids=TEXTS)


def numbers(profile):
    frames = ((profile.dispatches, "duration_ns"), (profile.samples, "samples"), (profile.totals, "total_ns"))
    return {value for frame, name in frames for (value,) in values(frame, name)} - {None}


@each_text
@settings(max_examples=20)
@given(place=PLACES)
def test_a_cut_file_gives_only_true_numbers_and_says_that_it_is_cut(path, content, place):
    kept = cut(content, place)
    if profile := load_or_refuse(path, kept):
        assert numbers(profile) <= numbers(load(path, content))
        assert profile.diagnostics or kept.endswith((b"\n", b'"', b",")) or content[len(kept)] == ord("\n")


@each_text
@settings(max_examples=20)
@given(place=PLACES, noise=NOISE)
def test_a_corrupted_file_opens_or_is_refused(path, content, place, noise):
    if profile := load_or_refuse(path, corrupted(content, place, noise)):
        assert all(abs(value) < float("inf") for value in numbers(profile))


@given(place=PLACES, noise=NOISE)
def test_a_damaged_database_opens_or_is_refused(path, place, noise):
    content = exports.write_nsys(
        path, KERNEL=[exports.nsys_kernel(n * 10, n * 10 + 5, n) for n in range(60)]
    ).read_bytes()
    if profile := load_or_refuse(path, cut(content, place)):
        assert numbers(profile) == {5}
    if profile := load_or_refuse(path, corrupted(content, place, noise)):
        assert 5 in numbers(profile) or profile.diagnostics
