"""Calls to the service. Every failure comes out as a CommandError, which `main` prints."""

import io
import json
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from service.cli.output import Record

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_SECONDS = 5
REPLY_SECONDS = 900
"""Longer than the service allows itself for reading an upload."""
SILENT_STREAM_SECONDS = 45
"""An event stream with no news is still pinged every 15 s."""
LARGEST_PAGE = 500
TRY_LATER = (429, 502, 503, 504)


class ExitCode(IntEnum):
    FAILED = 1
    MISUSED = 2
    UNAVAILABLE = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class CommandError(Exception):
    """The command failed. The message names the cause and the remedy."""

    exit_code = ExitCode.FAILED


class RefusedError(CommandError):
    """The service refused what it was sent."""

    def __init__(self, detail: str, problem: Record) -> None:
        super().__init__(detail)
        self.problem = problem
        self.status: int = problem["status"]


class UsageError(CommandError):
    """The command line or its environment makes no sense."""

    exit_code = ExitCode.MISUSED


class UnavailableError(CommandError):
    """The service is out of reach or busy; the same command can succeed later."""

    exit_code = ExitCode.UNAVAILABLE


class InterruptedCommandError(CommandError):
    """The user pressed Ctrl-C."""

    exit_code = ExitCode.INTERRUPTED


def route(collection: str, reference: str, *rest: str) -> str:
    """The path of one thing, whose id or name comes from the user."""
    if "/" in reference or not reference.strip("."):
        raise UsageError(f"{reference!r} is not an id or a name.")
    return "/".join(["/v1", collection, quote(os.fsencode(reference)), *rest])


def given(**values: object) -> Record:
    """Only what the user set, so that the defaults stay the service's."""
    return {name: value for name, value in values.items() if value is not None}


class Client:
    def __init__(self) -> None:
        import httpx

        url = _service_url()
        self._address = url.copy_with(userinfo=b"")
        self._http = httpx.Client(
            base_url=url,
            headers=_credentials(),
            timeout=httpx.Timeout(REPLY_SECONDS, connect=CONNECT_SECONDS),
            # A proxy named in the environment cannot reach this machine's loopback.
            mounts=dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]"]),
        )
        weakref.finalize(self, self._http.close)

    def send(self, method: str, path: str, **request: Any) -> bytes:
        with self._reply(method, path, **request) as reply:
            return reply.read()

    def call(self, method: str, path: str, body: Record | None = None, **request: Any) -> Record:
        if body is not None:
            # httpx's own encoder raises at NaN or broken Unicode, which the service refuses with a message.
            request |= {"content": json.dumps(body), "headers": {"Content-Type": "application/json"}}
        try:
            answer: Record = json.loads(self.send(method, path, **request))
        except ValueError:
            raise self._not_ours("something other than JSON") from None
        return answer

    def upload(self, path: str, files: Mapping[str, Path], fields: Record) -> Record:
        with ExitStack() as opened:
            parts = {
                # A pipe has no length until it has been read.
                field: (field, opened.enter_context(file.open("rb")) if file.is_file() else _drain(file))
                for field, file in files.items()
            }
            data = {name: os.fsencode(str(value)) for name, value in fields.items()}
            return self.call("POST", path, files=parts, data=data)

    def items(self, collection: str, limit: int | None, **filters: object) -> list[Record]:
        """The newest `limit` items, or all of them, from as many pages as it takes."""
        found: list[Record] = []
        cursor = None
        while True:
            size = LARGEST_PAGE if limit is None else min(LARGEST_PAGE, limit - len(found))
            page = self.call("GET", f"/v1/{collection}", params=given(limit=size, cursor=cursor, **filters))
            found += page["items"]
            if (cursor := page["next"]) is None or len(found) == limit:
                return found

    def events(self, job_id: str, after_epoch: int) -> Iterator[tuple[str, Record]]:
        """A job's server-sent events, as (type, data), until the service ends the stream."""
        path, headers = route("jobs", job_id, "events"), {"Last-Event-ID": str(after_epoch)}
        with self._reply("GET", path, headers=headers, timeout=SILENT_STREAM_SECONDS) as reply:
            fields: dict[str, str] = {}
            for line in _lines(reply.iter_bytes()):
                name, _, value = line.partition(": ")
                fields[name] = value
                if not line and "data" in fields:
                    yield fields["event"], json.loads(fields.pop("data"))

    @contextmanager
    def _reply(self, method: str, path: str, **request: Any) -> Iterator["httpx.Response"]:
        import httpx

        try:
            with self._http.stream(method, path, **request) as reply:
                if not reply.is_success:
                    raise self._refusal(reply)
                yield reply
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise UnavailableError(
                f"No service answers at {self._address} ({error}). "
                "Start one with `rbm serve`, or set RBM_URL."
            ) from None
        except httpx.RequestError as error:
            raise UnavailableError(f"Lost the service at {self._address} ({error}). Try again.") from None

    def _refusal(self, reply: "httpx.Response") -> CommandError:
        status = reply.status_code
        is_problem = reply.headers.get("content-type") == "application/problem+json"
        problem = json.loads(reply.read()) if is_problem else {}
        detail = problem.get("detail")
        if status in TRY_LATER:
            return UnavailableError(detail or f"{self._address} answered {status}. Try again later.")
        if detail is None:
            return self._not_ours(f"{status} {reply.reason_phrase}")
        if status == 401:
            return CommandError("The API key is missing or wrong. Set RBM_API_KEY to the service's key.")
        if collection := problem.get("collection"):
            from service.errors import NOUNS  # it imports the engine, which --help must not

            detail = (
                f"There is no {NOUNS[collection]} {problem['reference']!r}; `rbm {collection}` lists them."
            )
        return RefusedError(detail, problem | {"status": status})

    def _not_ours(self, answer: str) -> CommandError:
        return UnavailableError(f"{self._address} answered {answer}. Is RBM_URL the service's address?")


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """httpx's own would also break at U+2028 and its kin, which JSON leaves unescaped."""
    unfinished: list[bytes] = []
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*unfinished, end]).decode().removesuffix("\r")
            unfinished = []
        unfinished.append(rest)


def _drain(pipe: Path) -> io.BytesIO:
    return io.BytesIO(pipe.read_bytes())


def _service_url() -> "httpx.URL":
    import httpx

    try:
        url = httpx.URL(os.environ.get("RBM_URL", "").strip() or DEFAULT_URL)
        url.host.encode("idna")  # as the socket will
        port_fits = url.port is None or 0 < url.port < 2**16
        if url.scheme in ("http", "https") and url.host and port_fits and not url.query:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    # It is not quoted, since it may hold a password.
    raise UsageError(f"RBM_URL is malformed. It should look like {DEFAULT_URL}.")


def _credentials() -> dict[bytes, bytes]:
    key = os.environ.get("RBM_API_KEY", "").strip()
    if not key.isprintable():
        raise UsageError("RBM_API_KEY has a line break or another control character in it.")
    return {b"Authorization": f"Bearer {key}".encode()} if key else {}
