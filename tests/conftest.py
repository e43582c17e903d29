"""What holds for every test: shapes in signatures are checked, and Hypothesis draws the same examples each run."""

import pytest
from hypothesis import HealthCheck, settings
from jaxtyping import install_import_hook

# Numba cannot compile a wrapped function, and the public functions check their own input in plainer words.
install_import_hook([f"jaxtree.split.{name}" for name in ("criteria", "scores", "sides")], "beartype.beartype")
pytest.register_assert_rewrite("checks")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
# To hunt for new faults: pytest tests/test_properties.py --hypothesis-profile=hunt
settings.register_profile("hunt", settings.get_profile("seeded"), derandomize=False, max_examples=2_000)
settings.load_profile("seeded")


@pytest.fixture(params=["numba", "xla"])
def kernel(request):
    return request.param
