import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus():
    """The folder of public test data, which is kept outside the project."""
    if not os.environ.get("REACH_CORPUS"):
        pytest.skip("needs the corpus: set REACH_CORPUS")
    return Path(os.environ["REACH_CORPUS"])
