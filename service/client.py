"""A Python client of the service. It imports httpx only when it is used, and NumPy only to send an array."""

import io
import json
import os
import re
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import quote

if TYPE_CHECKING:
    import httpx

Record: TypeAlias = dict[str, Any]
File: TypeAlias = str | os.PathLike[str] | bytes
"""A file's path, or its content."""

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_SECONDS = 5
REPLY_SECONDS = 900
"""Longer than the service allows itself for reading an upload."""
SILENT_SECONDS = 45
"""The service answers about a job each second, so after this long it counts as out of reach."""
PATIENCE_SECONDS = 120
PAUSE_SECONDS = 0.1
LARGEST_PAGE = 500
UNFINISHED = ("queued", "running")
_REQUEST_BODY = re.compile(
    rb'\x93NUMPY|(\xef\xbb\xbf)?\s*(\[\s*[^\s{]|\{(?s:.*?)"(images|rows|pictures|features)"\s*:\s*[\[{])'
)
_BEFORE_JSON = b"\xef\xbb\xbf \t\r\n"
_EXTRA_FILES = ("test", "labels", "test_labels")
_JSON = {"Content-Type": "application/json"}


class ClientError(Exception):
    """Any failure of a call. `code` is the service's own, such as `not-found`, or one of these:

    - `unreachable`: nothing answered, or the connection was lost;
    - `wrong-address`: something other than the service answered;
    - `job-failed`, `job-cancelled`: the job that was waited for has no result.
    """

    def __init__(
        self, detail: str, code: str, status: int | None = None, problem: Record | None = None
    ) -> None:
        super().__init__(detail)
        self.code, self.status = code, status
        self.problem = problem or {}
        """The service's whole problem document, if it sent one."""

    @property
    def is_temporary(self) -> bool:
        """Whether the same call may succeed later."""
        return self.code in ("unreachable", "busy", "unavailable")

    def reworded(self, detail: str) -> "ClientError":
        return ClientError(detail, self.code, self.status, self.problem)


class Client:
    """Each method gives the API's reply, and waits for any job that it starts.

    `cases` are nested lists, a NumPy array, rows as dictionaries, a data frame, a file, or a list of
    pictures, each a `Path` or bytes. Keyword arguments are the route's options.
    """

    def __init__(
        self, url_or_httpx_client: "str | httpx.Client" = DEFAULT_URL, key: str | None = None
    ) -> None:
        if isinstance(url_or_httpx_client, str):
            self._http = _connect(url_or_httpx_client)
            weakref.finalize(self, self._http.close)
        else:
            self._http = url_or_httpx_client
        self._address = self._http.base_url.copy_with(userinfo=b"")
        self._credentials = {"Authorization": f"Bearer {key}".encode()} if key else {}

    def upload_dataset(self, file: File, **options: Any) -> Record:
        """Store a data set. The options `test`, `labels` and `test_labels` are files too."""
        files: dict[str, File] = {name: options.pop(name) for name in _EXTRA_FILES if name in options}
        return self.upload("/v1/datasets", {"file": file, **files}, options)

    def start_training(self, dataset: str | list[str], **options: Any) -> Record:
        """The job, as soon as it is queued. Pass it to `follow` or `wait`."""
        return self.call("POST", "/v1/jobs", {"dataset": dataset, **options})

    def train(self, dataset: str | list[str], **options: Any) -> Record:
        """The job's result: the new `model`'s id, its `metrics`, and the `seconds` that it took."""
        return self.wait(self.start_training(dataset, **options))

    def predict(self, cases: Any, model: str = "default", **options: Any) -> Record:
        return self.wait(self.start("predict", cases, model, options))

    def read(self, pictures: File | list[File], model: str = "default", **options: Any) -> Record:
        return self.wait(self.start("read", pictures, model, options))

    def encode(self, cases: Any, model: str = "default", **options: Any) -> Record:
        return self.wait(self.start("encode", cases, model, options))

    def decode(self, features: Any, model: str = "default", **options: Any) -> Record:
        return self.wait(self.start("decode", features, model, options))

    def reconstruct(self, cases: Any, model: str = "default", **options: Any) -> Record:
        return self.wait(self.start("reconstruct", cases, model, options))

    def inpaint(self, cases: Any, model: str = "default", **options: Any) -> Record:
        return self.wait(self.start("inpaint", cases, model, options))

    def score(self, cases: Any, model: str = "default", **options: Any) -> Record:
        return self.wait(self.start("score", cases, model, options))

    def sample(self, model: str = "default", starts: Any = None, **options: Any) -> Record:
        return self.wait(self.start("sample", starts, model, options))

    def evaluate(self, dataset: str, model: str = "default", **options: Any) -> Record:
        return self.wait(self.start("evaluate", None, model, {"dataset": dataset, **options}))

    def weights_png(self, model: str = "default", **options: Any) -> bytes:
        return self.send("GET", route("models", model, "weights.png"), params=given(**options))

    def log_z(self, weights: Any = None, model: str = "default", **options: Any) -> Record:
        """Of a hidden × visible matrix or a file of weights; with neither, of the model's first RBM."""
        if weights is None:
            return self.wait(self.start("log-z", None, model, options))
        if _is_file(weights):
            return self.wait(self.upload("/v1/log-z", {"file": weights}, options))
        return self.wait(self.call("POST", "/v1/log-z", {"weights": weights, **options}))

    def job(self, job_id: str) -> Record:
        return self.call("GET", route("jobs", job_id))

    def cancel(self, job_id: str) -> Record:
        return self.call("POST", route("jobs", job_id, "cancel"))

    def wait(self, answer: Record | str) -> Record:
        """The result of a job, or of the job with this id. Any other reply is given back as it is."""
        if not isinstance(answer, str) and not is_job(answer):
            return answer
        *_, job = self.follow(answer)
        return result_of(job)

    def follow(self, job: Record | str) -> Iterator[Record]:
        """The job about once a second, and as soon as it ends. This outlasts a restart of the service."""
        job = self.job(job) if isinstance(job, str) else job
        yield job
        timeout = dict.fromkeys(["connect", "read", "write", "pool"], SILENT_SECONDS)
        waiting = {"headers": {"Prefer": "wait=1"}, "extensions": {"timeout": timeout}}
        give_up_at = None
        while job["status"] in UNFINISHED:
            try:
                job, give_up_at = self.call("GET", route("jobs", job["id"]), None, **waiting), None
            except ClientError as error:
                give_up_at = give_up_at or time.monotonic() + PATIENCE_SECONDS
                if not error.is_temporary or time.monotonic() >= give_up_at:
                    raise
                job = job | {"progress": job["progress"] | {"stage": "waiting for the service"}}
            yield job
            time.sleep(PAUSE_SECONDS if job["status"] in UNFINISHED else 0)

    def start(self, action: str, cases: Any, model: str, options: Record) -> Record:
        """Ask the model, at the route `action`. The answer is the reply, or the job that will make it."""
        path, first = route("models", model, action), cases[0] if isinstance(cases, list) and cases else None
        if isinstance(first, os.PathLike | bytes) or (isinstance(first, str) and action == "read"):
            return self.upload(path, [("file", picture) for picture in cases], options)
        if (content := _content(cases)) is not None:
            if _opening(content) == b"{" and not is_request_body(content):  # a table, such as JSON Lines
                return self.upload(path, [("file", content)], options)
            return self.call("POST", path, content=content, params=_as_text(options))
        is_named = isinstance(first, dict) or isinstance(cases, dict)
        name = "features" if action == "decode" else "rows" if is_named else "images"
        return self.call("POST", path, given(**{name: cases}) | options)

    def items(self, collection: str, limit: int | None = None, **filters: object) -> list[Record]:
        """The newest `limit` of the "models", "datasets" or "jobs", or all of them."""
        found: list[Record] = []
        cursor = None
        while True:
            size = LARGEST_PAGE if limit is None else min(LARGEST_PAGE, limit - len(found))
            page = self.call("GET", f"/v1/{collection}", params=given(limit=size, cursor=cursor, **filters))
            found += page["items"]
            if (cursor := page["next"]) is None or len(found) == limit:
                return found

    def upload(self, path: str, files: Mapping[str, File] | list[tuple[str, File]], fields: Record) -> Record:
        """POST a form."""
        with ExitStack() as opened:
            named = files if isinstance(files, list) else files.items()
            parts = [(field, _part(file, opened)) for field, file in named]
            return self.call("POST", path, files=parts, data=_as_text(fields))

    def call(self, method: str, path: str, body: Record | None = None, **request: Any) -> Record:
        """Any route that answers in JSON."""
        if body is not None:
            # httpx's own encoder raises at NaN or broken Unicode, which the service refuses with a message.
            request |= {"content": json.dumps(body, default=lambda array: array.tolist()), "headers": _JSON}
        try:
            answer: Record = json.loads(self.send(method, path, **request))
        except ValueError:
            raise ClientError(
                f"{self._address} answered something other than JSON.", "wrong-address"
            ) from None
        return answer

    def send(self, method: str, path: str, **request: Any) -> bytes:
        import httpx

        request["headers"] = self._credentials | request.get("headers", {})
        try:
            reply = self._http.request(method, path, **request)
        except httpx.RequestError as error:
            raise ClientError(f"No service answers at {self._address} ({error}).", "unreachable") from error
        if not reply.is_success:
            raise self._refusal(reply)
        return reply.content

    def _refusal(self, reply: "httpx.Response") -> ClientError:
        status = reply.status_code
        if reply.headers.get("content-type") == "application/problem+json":
            problem = reply.json()
            return ClientError(problem["detail"], problem["type"].removeprefix("urn:rbm:"), status, problem)
        code = "unavailable" if status in (429, 502, 503, 504) else "wrong-address"  # the first are a proxy's
        return ClientError(f"{self._address} answered {status} {reply.reason_phrase}.", code, status)


def route(collection: str, reference: str, *rest: str) -> str:
    """The path of one thing, whose id or name comes from the user."""
    if "/" in reference or not reference.strip("."):
        raise ClientError(f"{reference!r} is not an id or a name.", "not-found")
    return "/".join(["/v1", collection, quote(os.fsencode(reference)), *rest])


def given(**values: object) -> Record:
    """Only what was set, so that the defaults stay the service's."""
    return {name: value for name, value in values.items() if value is not None}


def is_job(answer: Record) -> bool:
    return "progress" in answer


def result_of(job: Record) -> Record:
    if job["status"] == "cancelled":
        raise ClientError(f"{job['id']} was cancelled.", "job-cancelled")
    if job["status"] == "failed":
        raise ClientError(f"{job['id']} failed: {job['error']}", "job-failed")
    result: Record = job["result"]
    return result


def is_request_body(start: bytes) -> bool:
    """Whether a file that starts so is .npy, a request in JSON, or a JSON list of images."""
    return _REQUEST_BODY.match(start) is not None


def _opening(content: bytes) -> bytes:
    return content.lstrip(_BEFORE_JSON)[:1]


def _is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike | bytes)


def _content(cases: Any) -> bytes | None:
    """The body for a file, an array or a data frame. The service tells its format from its content."""
    if _is_file(cases):
        content = cases if isinstance(cases, bytes) else Path(cases).read_bytes()
        is_listed = _opening(content) == b"[" and is_request_body(content)
        return b'{"images":%b}' % content.lstrip(_BEFORE_JSON) if is_listed else content
    if hasattr(cases, "columns"):
        text: str = cases.to_csv(index=False) if hasattr(cases, "to_csv") else cases.write_csv()
        return text.encode()
    if hasattr(cases, "dtype") and cases.dtype.kind in "biuf":
        import numpy as np

        np.save(buffer := io.BytesIO(), cases)
        return buffer.getvalue()
    return None


def _part(file: File, opened: ExitStack) -> tuple[str, Any]:
    """A file's name and content. A pipe has no length until it has been read."""
    if isinstance(file, bytes):
        return "file", file
    content = opened.enter_context(path.open("rb")) if (path := Path(file)).is_file() else path.read_bytes()
    return _encodable(path.name), content


def _as_text(options: Record) -> dict[str, str]:
    """Options as a query or a form holds them, where a list has commas."""
    return {
        name: _encodable(",".join(map(str, value)) if isinstance(value, list | tuple) else str(value))
        for name, value in given(**options).items()
    }


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _connect(address: str) -> "httpx.Client":
    import httpx

    try:
        url = httpx.URL(address)
        url.host.encode("idna")  # as the socket will
        port_fits = url.port is None or 0 < url.port < 2**16
        is_usable = url.scheme in ("http", "https") and url.host and port_fits and not url.query
    except (httpx.InvalidURL, UnicodeError):
        is_usable = False
    if not is_usable:  # it is not quoted, since it may hold a password
        raise ValueError(f"The service's URL is malformed. It should look like {DEFAULT_URL}.")
    return httpx.Client(
        base_url=url,
        timeout=httpx.Timeout(REPLY_SECONDS, connect=CONNECT_SECONDS),
        # A proxy named in the environment cannot reach this machine's loopback.
        mounts=dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]"]),
    )
