"""The outermost ASGI application. It is one layer, as each costs a share of a small prediction."""

import itertools
import re
import secrets
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cattree_service import logs
from cattree_service.gateway.access import Access, Headers
from cattree_service.gateway.forwarding import Forwarding
from cattree_service.http.errors import Respond
from cattree_service.monitoring.requests import count_request
from cattree_service.settings import Settings

_REQUEST_ID = re.compile(rb"[\w.:;=/+@|-]{1,200}")


class Gateway:
    def __init__(self, app: ASGIApp, settings: Settings, bound_host: str, refuse: Respond) -> None:
        self._app = app
        self._refuse = refuse
        self._forwarding = Forwarding(settings)
        self._access = Access(settings, bound_host)
        self._log = logs.AccessLog() if settings.access_log else None
        self._process_id = secrets.token_hex(8)
        self._serials = itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        started = perf_counter()
        headers: Headers = dict(scope["headers"])
        method = scope["method"]
        if method == "HEAD":  # uvicorn keeps the original scope, and so leaves out the body.
            scope = {**scope, "method": "GET"}
        path = self._forwarding.apply(scope, headers)
        request_id = self._request_id(headers)
        logs.request_id.set(request_id)
        status = 500

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        refusal = self._access.refusal(method, path, headers)
        app = self._app if refusal is None else self._refuse(refusal, scope, None)
        try:
            await app(scope, receive, send_with_id)
        finally:
            seconds = perf_counter() - started
            count_request(method, _route(scope, path), status, seconds)
            if self._log:
                client = scope["client"][0] if scope["client"] else ""
                self._log.add(request_id, client, method, path, status, seconds)

    def _request_id(self, headers: Headers) -> str:
        given = headers.get(b"x-request-id")
        if given and _REQUEST_ID.fullmatch(given):
            return given.decode()
        return f"{self._process_id}-{next(self._serials):x}"


def _route(scope: Scope, path: str) -> str:
    """The route's template, since paths would make the number of labels endless."""
    if path == "/predict":  # It is answered ahead of the router.
        return path
    return getattr(scope.get("route"), "path", "other")
