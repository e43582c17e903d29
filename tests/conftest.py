"""What holds for every test: shapes in signatures are checked, and Hypothesis draws the same examples each run."""

import importlib.util
import os

import pytest
from hypothesis import HealthCheck, settings
from jaxtyping import install_import_hook

from jaxtree.runtime import devices

# Numba cannot compile a wrapped function, and the public functions check their own input in plainer words.
install_import_hook([f"jaxtree.split.{name}" for name in ("criteria", "scores", "sides")], "beartype.beartype")
pytest.register_assert_rewrite("checks")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
# To hunt for new faults: pytest tests/test_properties.py --hypothesis-profile=hunt
settings.register_profile("hunt", settings.get_profile("seeded"), derandomize=False, max_examples=2_000)
settings.load_profile("seeded")


# Several test processes share one card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(scope="session")
def gpu():
    """The first GPU. Without one the test is skipped, with the reason."""
    try:
        return devices.first_gpu()
    except ValueError as reason:
        pytest.skip(str(reason))


@pytest.fixture(params=["numba", "xla", *(["xla on a GPU"] if importlib.util.find_spec("jax_plugins") else [])])
def kernel(request, monkeypatch):
    """Each kernel in turn. Where JAX has a GPU plugin, the test runs once more with xla's fits on the GPU."""
    if request.param != "xla on a GPU":
        return request.param
    card = request.getfixturevalue("gpu")
    place = devices.place

    def on_the_card(device, kernel, home=None):
        return place(card if (device, kernel) == ("auto", "xla") else device, kernel, home)

    monkeypatch.setattr(devices, "place", on_the_card)
    return "xla"
