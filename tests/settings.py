"""The product's settings, with a data folder and a Redis of this test process's own.

Set REACH_TEST_DATABASE_URL to run the suite on PostgreSQL.
"""

import atexit
import os
import shutil
import tempfile

DATA_DIR = tempfile.mkdtemp(prefix="reach-")
atexit.register(shutil.rmtree, DATA_DIR, ignore_errors=True)
os.environ.pop("REDIS_URL", None)
os.environ.update(
    REACH_DATA_DIR=DATA_DIR,
    DATABASE_URL=os.environ.get("REACH_TEST_DATABASE_URL", ""),
    REACH_WEBHOOK_ALLOW_NETWORKS="127.0.0.0/8",
)

from reach_site.settings import *

on_sqlite = not os.environ["DATABASE_URL"]
DATABASES["default"]["TEST"] = {"NAME": f"{DATA_DIR}/test.sqlite3" if on_sqlite else f"test_reach_{os.getpid()}"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
