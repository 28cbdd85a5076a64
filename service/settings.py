"""Every setting. Each is read from an environment variable: `RBM_` and its name in capitals."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from service.limits import Limits
from service.memory import machine_memory


def _split_at_commas(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _starts_with(*schemes: str) -> BeforeValidator:
    def check(url: object) -> object:
        if not str(url).startswith(schemes):
            raise ValueError(f"must start with {' or '.join(schemes)}")
        return url

    return BeforeValidator(check)


DatabaseUrl = Annotated[
    SecretStr, _starts_with("postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:///")
]
StorageUrl = Annotated[str, _starts_with("s3://", "file://")]
CommaSeparated = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_at_commas)]
RootPath = Annotated[
    str,
    Field(pattern=r"^(/[A-Za-z0-9._~-]+)*$"),
    BeforeValidator(lambda path: f"/{path.strip('/')}".rstrip("/")),
]


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="RBM_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = Field("127.0.0.1", description="Address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="Port to listen on")
    root_path: RootPath = Field("", description="The prefix under which a proxy serves it")
    api_processes: int = Field(1, ge=1, description="API processes that `rbm serve` starts")
    workers: int = Field(1, ge=0, description="Worker processes that `rbm serve` starts")

    data_dir: Path = Field(Path("data"), description="Folder of the embedded database and files")
    database_url: DatabaseUrl | None = Field(None, description="`postgresql://…`, in place of SQLite")
    storage_url: StorageUrl | None = Field(
        None, description="`s3://…` or `file://…`, in place of the data folder"
    )
    dataset_mirror: str | None = Field(None, description="Folder or URL that has the two USPS files")

    api_key: SecretStr | None = Field(None, description="Required as `Authorization: Bearer …` once set")
    inference_key: SecretStr | None = Field(None, description="A second key, which can only use models")
    allow_unauthenticated: bool = Field(False, description="Listen beyond loopback with no key")
    allowed_hosts: CommaSeparated = Field((), description="`Host` names accepted with no key")
    cors_origins: CommaSeparated = Field((), description="Web origins that may call the API")

    max_memory_bytes: int = Field(
        default_factory=machine_memory, gt=0, description="Memory of all the processes together"
    )
    client_timeout_seconds: float = Field(20, ge=1, description="Stall after which a client is dropped")
    cached_models: int = Field(16, ge=1, description="Models that each API process keeps loaded")
    checkpoint_seconds: float = Field(5, gt=0, description="Least time between a job's checkpoints")
    worker_timeout_seconds: float = Field(15, ge=1, description="Silence after which a worker counts as dead")
    shutdown_seconds: int = Field(20, ge=1, description="Time that requests get to finish at shutdown")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug` logs every request"
    )
