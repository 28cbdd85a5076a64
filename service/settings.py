"""Every setting. Each is read from an environment variable: `RBM_` and its name in capitals."""

import base64
import ipaddress
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationInfo, field_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from service.limits import Limits
from service.memory import machine_memory


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("localhost", "testclient")  # the second is what Starlette's TestClient calls itself
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _split_at_commas(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _starts_with(*schemes: str) -> BeforeValidator:
    def check(url: object) -> object:
        if not str(url).startswith(schemes):
            raise ValueError(f"must start with {' or '.join(schemes)}")
        return url

    return BeforeValidator(check)


def _ignore_service_link(port: object) -> object:
    """For a Service or link named `rbm`, Kubernetes and Docker set RBM_PORT to `tcp://address:port`."""
    if isinstance(port, str) and port.startswith(("tcp://", "udp://", "sctp://")):
        raise PydanticUseDefault
    return port


def _webhook_key(secret: SecretStr | None) -> bytes:
    text = secret.get_secret_value().removeprefix("whsec_") if secret else ""
    with suppress(ValueError):
        if len(key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True)) >= 24:
            return key
    raise ValueError("must be whsec_ and 24 bytes or more in base64: whsec_$(openssl rand -base64 32)")


DatabaseUrl = Annotated[
    SecretStr, _starts_with("postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:///")
]
StorageUrl = Annotated[str, _starts_with("s3://", "file://")]
WebhookUrl = Annotated[SecretStr, _starts_with("http://", "https://")]
Port = Annotated[int, Field(ge=0, le=65535), BeforeValidator(_ignore_service_link)]
CommaSeparated = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_at_commas)]
RootPath = Annotated[
    str,
    Field(pattern=r"^(/[A-Za-z0-9._~-]+)*$"),
    BeforeValidator(lambda path: f"/{path.strip('/')}".rstrip("/")),
]


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="RBM_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = Field("127.0.0.1", description="Address to listen on")
    port: Port = Field(8000, description="Port to listen on")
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

    webhook_url: WebhookUrl | None = Field(None, description="Where the end of each job is posted")
    webhook_secret: SecretStr | None = Field(None, description="`whsec_…`, which signs those posts")
    keep_jobs_days: float | None = Field(None, ge=0, description="Time after which ended jobs are deleted")

    cached_models: int = Field(16, ge=1, description="Models that each API process keeps loaded")
    checkpoint_seconds: float = Field(5, gt=0, description="Least time between a job's checkpoints")
    worker_timeout_seconds: float = Field(15, ge=1, description="Silence after which a worker counts as dead")
    shutdown_seconds: int = Field(20, ge=1, description="Time that requests get to finish at shutdown")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug` logs every request"
    )

    @field_validator("webhook_secret")
    @classmethod
    def _check_webhook_secret(cls, secret: SecretStr | None, others: ValidationInfo) -> SecretStr | None:
        if secret or others.data.get("webhook_url"):
            _webhook_key(secret)
        return secret

    @field_validator("inference_key")
    @classmethod
    def _check_keys_differ(cls, key: SecretStr | None, others: ValidationInfo) -> SecretStr | None:
        if key and key == others.data.get("api_key"):
            raise ValueError("is the same as RBM_API_KEY, and would open everything")
        return key

    @property
    def webhook_key(self) -> bytes:
        return _webhook_key(self.webhook_secret)

    @property
    def sqlite_file(self) -> Path:
        return self.data_dir.resolve() / "rbm.sqlite"
