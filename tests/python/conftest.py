import os
import re
import sys

import pytest
from command import BUILD, ROOT
from hypothesis import HealthCheck, settings

# A sanitizer build has a command but no extension.
sys.path[:0] = [str(BUILD / "python"), str(ROOT / "build" / "dev" / "python")]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if item.path.parent.name == "heavy":
        item.add_marker("heavy")


@pytest.fixture
def no_outside_settings(monkeypatch, tmp_path):
    """Keeps a test of URLs from the user's proxy, token, cache and Hub."""
    for name in list(os.environ):
        if re.search("^HF_|^HUGGING|_proxy$|^SSL_CERT|_CA_BUNDLE|_OFFLINE", name, re.IGNORECASE):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
    monkeypatch.setenv("HF_ENDPOINT", "none://no-hub")
