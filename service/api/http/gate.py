"""The one layer that every request passes: it is named, guarded, given a claim on memory, and recorded."""

import itertools
import re
import secrets
import time
from collections.abc import Sequence
from functools import lru_cache

import structlog
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.http.exchange import Exchange
from service.api.http.guards import Guard, is_public
from service.api.http.problems import drop_frames, problem_for
from service.api.http.replies import JSONReply
from service.api.http.routing import DirectRoute
from service.api.http.state import State
from service.errors import BusyError, CallerLeftError
from service.logs import request_id
from service.memory import current_claim

log = structlog.get_logger()

_CALLERS_ID = re.compile(rb"[\w.:-]{1,128}")
_CALLER_LEFT = 499


class Gate:
    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute], state: State) -> None:
        settings = state.store.settings
        self._state = state
        self._app = app
        self._direct_routes = [route for route in routes if type(route) is DirectRoute]
        self._find = lru_cache(maxsize=256)(self._match)
        self._guard = Guard(settings)
        self._root = settings.root_path
        self._free_slots = settings.max_concurrent_requests
        self._latencies = state.metrics.latencies
        self._logs_everything = settings.log_level == "debug"
        self._ids = map((secrets.token_hex(4).encode() + b"-%x").__mod__, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, root = time.perf_counter(), scope.get("root_path") or self._root
        if root:
            # Some proxies take the prefix off and some leave it on, as does an app that mounts this one.
            path = (
                scope["path"].removeprefix(root)
                if f"{scope['path']}/".startswith(f"{root}/")
                else scope["path"]
            )
            scope = {**scope, "path": path, "root_path": "", "route": None}
        scope["service"], scope["prefix"] = self._state, root
        headers = scope["headers_by_name"] = dict(scope["headers"])
        given = headers.get(b"x-request-id")
        identifier = given if given and _CALLERS_ID.fullmatch(given) else next(self._ids)
        exchange = Exchange(scope, receive, send, self._state.store, identifier, root)
        request_id.set(identifier)
        token = current_claim.set(exchange.claim)
        self._free_slots -= 1
        try:
            app = self._admit(scope, headers, exchange)
            if app is None:
                app = reply = await scope["route"].endpoint(Request(scope, exchange.receive))
                exchange.claim_reply(len(reply.body))
            if not (type(app) is JSONReply and exchange.send_json(scope, app.body)):
                await app(scope, exchange.receive, exchange.send)
        except (ClientDisconnect, CallerLeftError) as error:
            drop_frames(error)
        except Exception as error:
            reply = problem_for(scope, error)
            drop_frames(error)
            if not exchange.status:
                await reply(scope, receive, exchange.send)
        finally:
            self._free_slots += 1
            exchange.close()
            current_claim.reset(token)  # an in-process caller shares this context
        status, seconds = exchange.status or _CALLER_LEFT, time.perf_counter() - started
        self._latencies[getattr(scope.get("route"), "name", "unrouted"), status].append(seconds)
        # A log line costs as much as a prediction, so plain successes are only counted.
        if self._logs_everything or status not in (200, 304):
            method, path = scope["method"], scope["path"]
            log.info("request", method=method, path=path, status=status, seconds=round(seconds, 4))

    def _admit(self, scope: Scope, headers: dict[bytes, bytes], exchange: Exchange) -> ASGIApp | None:
        """What answers the request, or None if a direct route does."""
        method, path = scope["method"], scope["path"]
        if not path:
            return RedirectResponse("/")
        scope["inference_only"] = self._guard.check(scope, headers)
        if self._free_slots < 0 and not is_public(path):
            raise BusyError(
                "Too many requests are in progress (RBM_MAX_CONCURRENT_REQUESTS). Try again shortly."
            )
        exchange.expect(headers)
        if method == "POST" and (found := self._find(path)):
            scope["route"], scope["path_params"] = found
            return None
        return self._app

    def _match(self, path: str) -> tuple[DirectRoute, dict[str, str]] | None:
        for route in self._direct_routes:
            if route.methods == {"POST"} and (match := route.path_regex.match(path)):
                return route, match.groupdict()
        return None
