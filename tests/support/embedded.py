"""The app in the test's own process."""

from contextlib import contextmanager
from pathlib import Path

from starlette.testclient import TestClient

from service.app import create_app
from service.settings import Settings


@contextmanager
def embedded(folder, **settings):
    """The mirror has no files unless one is given, so nothing is downloaded."""
    settings = {"data_dir": folder / "data", "dataset_mirror": str(Path(__file__).parent)} | settings
    key = {"Authorization": f"Bearer {settings['api_key']}"} if "api_key" in settings else {}
    with TestClient(create_app(Settings(**settings)), headers=key, follow_redirects=False) as client:
        yield client
