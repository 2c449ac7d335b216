"""The archives of what each release stored."""

from pathlib import Path

from tests.release import examples

DIGESTS = {"0.1.0": "03d439cec57d7798", "0.2.0": "6a76c149df8d24a4"}


def archive_of(release):
    return Path(__file__).with_name(f"stored-{release}.zip")


def assert_holds(frame, expected):
    """A later release may add columns."""
    found = examples.plain(frame)
    assert {name: found.get(name) for name in expected} == expected
