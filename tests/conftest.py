import pytest
import torch


def pytest_make_parametrize_id(val, argname):
    """Every worker must collect the same names, and the bytes of an archive hold the time it was made."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def draw_the_same_tensors_in_every_run():
    torch.manual_seed(0)
