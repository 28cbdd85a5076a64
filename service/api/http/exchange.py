"""One request's bytes on their way in and out: unpacked, held to the limits, and counted in its claim."""

import asyncio
import re
import zlib
from collections.abc import Awaitable
from concurrent.futures import Future

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from service.api.http.offload import offload
from service.errors import UnsupportedMediaError
from service.memory import Claim, memory_in_use, reserve
from service.store import Store

UNCOUNTED_BYTES = 64 * 1024
"""A body or a reply this small is left to the limit on requests in progress."""
UNPACKED_AT_ONCE = 256 * 1024
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_SCHEME_AND_HOST = re.compile(rb"^https?://[^/]*")


class Exchange:
    def __init__(
        self, scope: Scope, receive: Receive, send: Send, store: Store, identifier: bytes, root: str
    ) -> None:
        self._receive, self._send, self._limits = receive, send, store.settings
        self._id, self._root = identifier, root
        self._is_received = scope["method"] in ("GET", "HEAD")
        self._loop = asyncio.get_running_loop()
        self._watcher: Future[None] | None = None
        self._received = self.status = 0
        self.claim = Claim(store.budget, self._has_left)

    def expect(self, headers: dict[bytes, bytes]) -> None:
        """Refuse a body by what its headers declare, before any of it is read."""
        if (declared := int(headers.get(b"content-length", 0))) > UNCOUNTED_BYTES:
            self._check_size(declared)
        if b"content-encoding" in headers:
            coding = headers[b"content-encoding"].lower()
            if coding in (b"gzip", b"x-gzip", b"deflate"):
                self._receive = _Unpacking(self._receive)
            elif coding not in (b"identity", b""):
                raise UnsupportedMediaError("Send the body as it is, or with Content-Encoding: gzip.")

    async def receive(self) -> Message:
        message = await self._receive()
        if size := len(message.get("body", b"")):
            self._received += size
            self._check_size(self._received)
            if self._received > UNCOUNTED_BYTES and not self.claim.budget.try_to_grow(self.claim, size):
                await offload(reserve, size)
        self._is_received = not message.get("more_body")
        return message

    def claim_reply(self, size: int) -> None:
        """A reply made on the event loop has claimed nothing, and many unread ones would add up."""
        more = self._received + size - self.claim.held
        if size > UNCOUNTED_BYTES and more > 0 and not self.claim.budget.try_to_grow(self.claim, more):
            raise memory_in_use()

    def send(self, message: Message) -> Awaitable[None]:
        if not self.status:
            self.status = message["status"]
            headers = message["headers"] if self.status == 200 else map(self._relocated, message["headers"])
            message["headers"] = [*headers, (b"x-request-id", self._id)]
        elif len(message.get("body", b"")) > UNCOUNTED_BYTES:
            return self._send_and_drain(message)
        return self._send(message)

    def send_json(self, scope: Scope, body: bytes) -> bool:
        """Whether this quicker way, which only our own protocol offers, was open."""
        headers = b"content-type: application/json\r\nx-request-id: %b\r\n" % self._id
        send_at_once = scope.get("state", {}).get("send_at_once")
        if send_at_once and len(body) <= UNCOUNTED_BYTES and send_at_once(self._send, headers, body):
            self.status = 200
        return bool(self.status)

    def close(self) -> None:
        self.claim.end()
        if self._watcher:
            self._watcher.cancel()

    def _check_size(self, size: int) -> None:
        self._limits.check("max_body_bytes", size, "The body's size in bytes")

    def _has_left(self) -> bool:
        """Any thread may ask. Watching begins with the first call, which spares small requests."""
        if self._watcher is None and self._is_received:
            self._watcher = asyncio.run_coroutine_threadsafe(self._await_disconnect(), self._loop)
        return self._watcher is not None and self._watcher.done()

    async def _await_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def _send_and_drain(self, message: Message) -> None:
        """The server takes a message only once the last has left, so an unread reply keeps its claim."""
        self.claim.resize(self._received + len(message["body"]))
        await self._send({**message, "more_body": True})
        await self._send({**message, "body": b""})

    def _relocated(self, header: tuple[bytes, bytes]) -> tuple[bytes, bytes]:
        """Behind a proxy, the scheme and host that this process sees are not the caller's."""
        name, value = header
        if name != b"location":
            return header
        return name, self._root.encode() + b"/" + _SCHEME_AND_HOST.sub(b"", value).lstrip(b"/\\")


class _Unpacking:
    """Gives a compressed body a little at a time, so that the limits see it grow and the loop turns."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        self._packed = b""
        self._more_to_come = True

    async def __call__(self) -> Message:
        if self._packed:
            await asyncio.sleep(0)
        else:
            message = await self._receive()
            if message["type"] != "http.request":
                return message
            self._packed, self._more_to_come = message.get("body", b""), message.get("more_body", False)
        if self._stream.eof and self._packed:  # gzip files may be joined end to end
            self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            body = self._stream.decompress(self._packed, UNPACKED_AT_ONCE)
        except zlib.error as error:
            raise HTTPException(400, "The body is not compressed as its Content-Encoding says.") from error
        self._packed = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
        more_body = self._more_to_come or bool(self._packed)
        if not (more_body or self._stream.eof):
            raise HTTPException(400, "The compressed body is cut short. Send it again.")
        return {"type": "http.request", "body": body, "more_body": more_body}
