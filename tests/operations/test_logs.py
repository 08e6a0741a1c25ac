import json
import logging

import pytest

from reach_site.operations import logs

KEY = "rt_" + "k" * 43


def failure():
    error = ValueError(f"redis://:hunter2@host/0 refused {KEY}")
    return logging.LogRecord("a", logging.ERROR, "", 0, "%s failed", (f"/x\nERROR {KEY}",), (ValueError, error, None))


@pytest.mark.parametrize("formatter", [logs.Json(), logs.Text()])
def test_tokens_and_passwords_are_masked_and_text_cannot_start_a_line(formatter):
    line = formatter.format(failure())
    assert "hunter2" not in line and KEY not in line and "\nERROR" not in line
    assert "redis://[redacted]@host/0 refused rt_[redacted]" in line


def test_a_json_line_holds_the_fields_and_the_traceback():
    record = failure()
    record.fields = {"attempts": 2, "odd": "\ud83d"}
    line = logs.Json().format(record)
    assert "\n" not in line
    assert json.loads(line).items() >= {"level": "error", "logger": "a", **record.fields}.items()
    assert json.loads(line)["exception"].startswith("ValueError")
