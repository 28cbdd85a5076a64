import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support.calls import train  # noqa: E402
from tests.support.embedded import embedded  # noqa: E402
from tests.support.processes import Service, require, running  # noqa: E402

SHARED_DATA = Path(os.environ.get("RBM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
MIRROR = {"dataset_mirror": str(SHARED_DATA.resolve() / "usps")}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test data, which is not part of the project."""
    require(SHARED_DATA.is_dir(), f"test data at {SHARED_DATA}; set RBM_TEST_DATA")
    return SHARED_DATA.resolve()


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One `rbm serve` with default settings, shared by the tests that need a socket."""
    with running(Service(tmp_path_factory.mktemp("service"), **MIRROR)) as service:
        yield service
        assert "crashed" not in service.log.read_text()


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    """The data folder behind `api`."""
    return tmp_path_factory.mktemp("api") / "data"


@pytest.fixture(scope="session")
def api(data_dir):
    """A client of an app with default settings, which runs in this process."""
    with embedded(data_dir.parent, **MIRROR) as client:
        yield client


@pytest.fixture(scope="session")
def small_model(api):
    """The id of a classifier whose one RBM has 16 hidden units."""
    return train(api)["model"]


@pytest.fixture
def embed(tmp_path):
    """Gives clients of apps of a test's own, which run in this process and share one data folder."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(embedded(tmp_path, **settings))


@pytest.fixture
def launch(tmp_path):
    """Starts processes of a test's own, which share one data folder."""
    with ExitStack() as stack:
        yield lambda kind=Service, **settings: stack.enter_context(running(kind(tmp_path, **settings)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Starting a process of the service takes over a second, so a test that needs one is slow."""
    for item in items:
        if {"service", "launch", "spawn"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_make_parametrize_id(val, argname):
    """A file's bytes make a poor name, and may hold a time that differs between parallel test processes."""
    return argname if isinstance(val, bytes) else None
