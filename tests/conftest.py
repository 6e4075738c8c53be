def pytest_make_parametrize_id(val, argname):
    """Every worker must collect the same names, and the bytes of an archive hold the time it was made."""
    return argname if isinstance(val, bytes) else None
