from multiprocessing import get_context

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from service.settings import Settings
from service.store import open_store
from service.store.database import Database
from service.store.models import ModelQuery
from service.store.tables import metadata


def test_the_migrations_make_exactly_the_declared_schema(tmp_path):
    database = Database(Settings(data_dir=tmp_path / "100% odd? name"))
    database.migrate()
    with database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    database.engine.dispose()


@pytest.mark.slow
def test_processes_that_start_together_install_one_default_model(tmp_path):
    settings = Settings(data_dir=tmp_path / "100% odd? name")
    starting = [get_context("spawn").Process(target=open_store, args=[settings]) for _ in range(3)]
    for process in starting:
        process.start()
    store = open_store(settings)
    for process in starting:
        process.join()
    assert [process.exitcode for process in starting] == [0, 0, 0]
    assert [model.names for model in store.models.page(ModelQuery()).items] == [["default", "shipped"]]
    assert [path.name for path in tmp_path.iterdir()] == ["100% odd? name"]
    store.database.engine.dispose()
