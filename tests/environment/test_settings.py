import pytest

from tuiprof.environment.settings import Settings, load_settings, save_setting, settings_path
from tuiprof.model.errors import TuiprofError

VERSION_1 = """\
version = 1
theme = "light"  # for the projector
ignore = ["duration-outlier"]
[keys]
export = "w"
[nicknames]
"copy(int*)" = "mover"
[columns]
kernels = ["short_name", "calls"]
[thresholds.out-of-range]
slack = 5
[source_map]
"/build" = "~/src"
"""


def test_version_1_opens_whole():
    settings_path().write_text(VERSION_1)
    assert load_settings() == Settings(
        theme="light",
        ignore=("duration-outlier",),
        keys={"export": "w"},
        nicknames={"copy(int*)": "mover"},
        columns={"kernels": ["short_name", "calls"]},
        thresholds={"out-of-range": {"slack": 5}},
        source_map={"/build": "~/src"},
    )


def test_saving_keeps_the_users_comments():
    settings_path().write_text(VERSION_1)
    save_setting(("nicknames", "copy(int*)"), None)
    assert settings_path().read_text() == VERSION_1.replace('"copy(int*)" = "mover"\n', "")


@pytest.mark.parametrize(("text", "cause"), [("version = 2", "version 2"), ("them = 1", "them"), ("[keys", "line 1")])
def test_a_broken_or_newer_file_is_named_and_left_alone(text, cause):
    settings_path().write_text(f"{text}\n")
    with pytest.raises(TuiprofError, match=rf"settings\.toml.*{cause}"):
        save_setting(("theme",), "dark")
    assert settings_path().read_text() == f"{text}\n"
