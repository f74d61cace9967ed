import contextlib

import pytest
from harness.sdk import Sdk


@pytest.fixture
def sdk(cluster):
    with contextlib.closing(Sdk(cluster)) as made:
        yield made
