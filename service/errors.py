"""What can go wrong with a request. Every message names the cause and the remedy."""

from typing import TypeVar

from rbm_engine.errors import StoppedError

Error = TypeVar("Error", bound=Exception)

NOUNS = {"datasets": "data set", "jobs": "job", "models": "model"}


class ServiceError(Exception):
    """A failure that the caller is told about in full."""


class UnsupportedMediaError(ServiceError):
    """The route does not take this content type."""


class NotFoundError(ServiceError):
    """Nothing has this id or name."""


class ConflictError(ServiceError):
    """The request clashes with what is stored."""


class UnauthorizedError(ServiceError):
    """The API key is missing or wrong."""


class ForbiddenError(ServiceError):
    """The request comes from a site or host name that is not allowed."""


class BusyError(ServiceError, StoppedError):
    """There is too much work already; the same request can succeed later."""


class JobFailedError(ServiceError):
    """The job that the caller waited for failed, or was cancelled."""


class UnavailableError(ServiceError):
    """Something that the service depends on is out of reach."""


class DatabaseUnavailableError(UnavailableError):
    """The database is out of reach, read-only or out of space."""


class StorageUnavailableError(UnavailableError):
    """The storage is out of reach or out of space."""


class DamagedFileError(UnavailableError):
    """A stored file is missing or damaged."""


class CallerLeftError(StoppedError):
    """Nobody is waiting for the answer any more."""


def with_members(error: Error, **members: object) -> Error:
    """Add fields to the error's problem document, for programs that would otherwise parse its message."""
    vars(error)["members"] = members
    return error


def not_found(collection: str, reference: str) -> NotFoundError:
    message = f"There is no {NOUNS[collection]} {reference[:64]!r}; GET /v1/{collection} lists them."
    return with_members(NotFoundError(message), collection=collection, reference=reference[:64])
