import re

from reach_site import data_folder
from reach_site.settings.environment import env
from tests.support.processes import ROOT


def test_every_setting_is_documented():
    docs = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    packages = ["reach_site", "notify", "gateway", "dispatch", "registry", "reach_core", "sdk/reach_sdk"]
    source = "".join(file.read_text() for package in packages for file in (ROOT / package).rglob("*.py"))
    read = {*env.known, *re.findall(r'env(?:iron)?(?:\.\w+)?[(\[]\s*"(REACH_\w+)"', source)}
    assert {"REACH_DATA_DIR", "REACH_SECRET_KEY", "REACH_REDIS_MEMORY_MB"} <= read
    missing = sorted(read - set(re.findall(r"\w+", docs)))
    assert not missing, " ".join(missing)


def test_values_are_taken_as_typed(monkeypatch):
    monkeypatch.setattr(env, "known", set())
    for name, value in {"A": "$B", "B": "1e3", "C": "a, b,", "D": ""}.items():
        monkeypatch.setenv(name, value)
    assert (env.str("A"), env.float("B"), env.list("C"), env.int("D", 7)) == ("$B", 1000, ["a", "b"], 7)


def test_folder_that_holds_other_things_stays_open_and_our_files_private(tmp_path, monkeypatch):
    monkeypatch.setenv("REACH_DATA_DIR", str(tmp_path))
    (tmp_path / "notes.txt").touch()
    (tmp_path / "reach.sqlite3").touch(mode=0o644)
    tmp_path.chmod(0o755)
    assert data_folder.private_file("reach.sqlite3").stat().st_mode & 0o777 == 0o600
    assert tmp_path.stat().st_mode & 0o777 == 0o755
