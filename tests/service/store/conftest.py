import pytest

from service.settings import Settings
from service.store import open_store


@pytest.fixture
def store(tmp_path):
    """A store in this process, with no worker. `launch` serves the same folder."""
    with open_store(Settings(data_dir=tmp_path / "data")) as opened:
        yield opened
