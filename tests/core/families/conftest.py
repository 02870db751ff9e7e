import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _quiet_arithmetic():
    """Families rely on inf and NaN, and the service calls them with NumPy's warnings off."""
    with np.errstate(all="ignore"):
        yield
