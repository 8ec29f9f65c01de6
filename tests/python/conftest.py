import sys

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
