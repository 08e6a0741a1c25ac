import time


def eventually(check, seconds=20):
    """Return the first true value that `check` gives."""
    ends = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < ends, f"still {value!r} after {seconds} s"
        time.sleep(0.02)
    return value
