import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _quiet():
    """The core is called as an endpoint calls it: an infinite moment is a value, not a warning."""
    with np.errstate(all="ignore"):
        yield
