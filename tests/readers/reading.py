"""Opens one file as a user would, and damages it as disks and networks do."""

from contextlib import suppress

from hypothesis import strategies as st

from tuiprof.ingest.load import load_with_results
from tuiprof.model.errors import TuiprofError

PLACES = st.floats(0, 1)
NOISE = st.sampled_from([b'"', b",", b"\n", b"\0", b"\xff", b"-", b"x", b"}", b"e999", b"9" * 20]) | st.binary(
    max_size=4
)


def load(path, content=None):
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_with_results([path], use_cache=False)[0]


def load_or_refuse(path, content):
    """None for a file that is refused with a message. Anything else that is raised is a bug."""
    with suppress(TuiprofError):
        return load(path, content)
    return None


def values(frame, *names):
    return frame.select(names).collect().rows()


def rules(profile):
    return [diagnostic.rule for diagnostic in profile.diagnostics]


def cut(content, place):
    return content[: int(place * len(content))]


def corrupted(content, place, noise):
    at = int(place * len(content))
    return content[:at] + noise + content[at + len(noise) :]
