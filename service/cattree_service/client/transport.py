"""Sends a request, repeats it where that is safe, and turns a refusal into an exception."""

import random
import time
from collections.abc import Sequence
from typing import Any, BinaryIO

import httpx

from cattree_service.client.answers import Fault

# After these the server has done nothing, so any request may be sent again.
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TURNED_AWAY = (429, 503)
_LOST_BY_GATEWAY = (502, 504)
_LONGEST_PAUSE = 30.0
# A service that has never answered is more likely a wrong URL than a restart.
_RETRIES_OF_A_FIRST_CONNECTION = 3


class ServiceError(Exception):
    """A refused request, a failed job or batch, or a service that cannot be reached.

    `code` is the service's problem code, or one of the client's own: `unreachable`,
    `unexpected_answer`, `job_cancelled`. `status` is None where there was no refusal over HTTP.
    """

    def __init__(
        self,
        code: str,
        detail: str,
        status: int | None = None,
        errors: Sequence[Fault] = (),
        job: str | None = None,
    ) -> None:
        super().__init__(code, detail, status, errors, job)
        self.code = code
        self.detail = detail
        self.status = status
        self.errors = list(errors)
        self.job = job

    def __str__(self) -> str:
        return self.detail


def _is_file(answer: httpx.Response) -> bool:
    """A gateway's own page has no file name."""
    return answer.is_success and "Content-Disposition" in answer.headers


class Transport:
    def __init__(self, url: str, api_key: str | None, timeout: float, retries: int) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise ValueError("The URL should look like http://127.0.0.1:8000.")
        key = {b"X-API-Key": api_key.strip().encode()} if api_key else {}
        self._http = httpx.Client(base_url=base, headers=key, timeout=timeout)
        self._shown_url = base.copy_with(userinfo=b"")
        self._retries = retries
        self._has_connected = False

    def close(self) -> None:
        self._http.close()

    def send(
        self, method: str, path: str, content: bytes | BinaryIO | None = None, **options: Any
    ) -> Any:
        """The answer's JSON."""
        return self._read(self._request(method, path, content, **options))

    def fetch(self, path: str, into: BinaryIO, **options: Any) -> None:
        """Stream a file."""
        if not _is_file(answer := self._request("GET", path, into=into, **options)):
            raise self._error_of(answer)

    def _request(
        self,
        method: str,
        path: str,
        content: bytes | BinaryIO | None = None,
        *,
        repeatable: bool = True,
        into: BinaryIO | None = None,
        **options: Any,
    ) -> httpx.Response:
        """`repeatable` says that doing the request twice does no harm.

        With `into`, a file is streamed there, and is not asked for again once begun.
        """
        attempt = 0
        while True:
            may_retry = attempt < self._retries
            pause = 0.25 * 2 ** min(attempt, 10)
            if content is not None and not isinstance(content, bytes):
                content.seek(0)
            try:
                with self._http.stream(method, path, content=content, **options) as answer:
                    if into is not None and _is_file(answer):
                        may_retry = False
                        into.writelines(answer.iter_bytes())
                        return answer
                    answer.read()
            except httpx.RequestError as error:
                if isinstance(error, _NEVER_SENT) and not self._has_connected:
                    may_retry &= attempt < _RETRIES_OF_A_FIRST_CONNECTION
                if not (may_retry and (repeatable or isinstance(error, _NEVER_SENT))):
                    detail = f"No answer from {self._shown_url}: {str(error).rstrip('.')}."
                    raise ServiceError("unreachable", detail) from error
            else:
                self._has_connected = True
                status = answer.status_code
                is_passing = status in _TURNED_AWAY or (repeatable and status in _LOST_BY_GATEWAY)
                if not (may_retry and is_passing):
                    return answer
                asked = answer.headers.get("Retry-After", "")
                pause = max(pause, int(asked) if asked.isdecimal() else 0)
            time.sleep(min(pause, _LONGEST_PAUSE) * random.uniform(1, 1.25))
            attempt += 1

    def _read(self, answer: httpx.Response) -> Any:
        if answer.status_code == 204:
            return None
        if answer.is_success and isinstance(body := _json_of(answer), dict):
            return body
        raise self._error_of(answer)

    def _error_of(self, answer: httpx.Response) -> ServiceError:
        status = answer.status_code
        match body := _json_of(answer):
            case {"code": code, "detail": detail, "errors": errors}:
                return ServiceError(code, detail, status, errors, body.get("job"))
            case {"error": str(detail)}:
                return ServiceError("unexpected_answer", detail, status)
        return ServiceError(
            "unexpected_answer",
            f"{self._shown_url} answered {status} {answer.reason_phrase}, and not as cattree does. "
            "Check the URL, with its path prefix, and any gateway in between.",
            status,
        )


def _json_of(answer: httpx.Response) -> Any:
    try:
        return answer.json()
    except ValueError:
        return None
