import pytest

from gemmtune.problems import load_workload


@pytest.fixture
def read(tmp_path):
    """Load text or bytes as a workload file."""

    def read(content, name="input", **entry):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_workload([{"file": path, **entry}])

    return read
