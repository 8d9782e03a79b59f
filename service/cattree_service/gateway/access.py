"""Who may ask what: keys, and the defences against other sites' pages in a user's browser."""

from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from ipaddress import ip_address
from urllib.parse import urlsplit

from cattree_service.problems import Problem
from cattree_service.settings import Settings

Headers = dict[bytes, bytes]

_HEALTH_PATHS = {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}
_READING_METHODS = {"GET", "HEAD", "OPTIONS"}


class Access:
    def __init__(self, settings: Settings, bound_host: str) -> None:
        # Digests are compared, so the time that a look-up takes says nothing about a key.
        self._api_keys = {sha256(key.encode()).digest() for key in settings.api_keys}
        self._predict_keys = {sha256(key.encode()).digest() for key in settings.predict_keys}
        self._needs_key = bool(self._api_keys or self._predict_keys)
        self._guards_host = not self._needs_key and _is_loopback(bound_host)
        self._allowed_hosts = {_host_name(host.encode()) for host in settings.allowed_hosts} - {""}

    def refusal(self, method: str, path: str, headers: Headers) -> Problem | None:
        """Why the request may not pass, or None if it may. `path` has no prefix."""
        if self._guards_host and self._is_foreign_host(headers):
            return Problem(
                "forbidden",
                "This server has no keys and listens on loopback, so it answers only to local "
                "host names. Add the name to CATTREE_ALLOWED_HOSTS, or set CATTREE_API_KEYS.",
            )
        if b"origin" in headers and method not in _READING_METHODS and self._is_cross_site(headers):
            return Problem(
                "forbidden",
                "A page from another origin may not write here. If a gateway changes the Host "
                "header, have it send X-Forwarded-Host.",
            )
        if self._needs_key and path not in _HEALTH_PATHS:
            return self._key_refusal(path, headers)
        return None

    def _key_refusal(self, path: str, headers: Headers) -> Problem | None:
        offered = {sha256(key).digest() for key in _offered_keys(headers)}
        if offered & self._api_keys:
            return None
        if offered & self._predict_keys:
            if path in ("/predict", "/v2") or path.startswith("/v2/"):
                return None
            return Problem("forbidden", "A predict key opens only /predict and /v2.")
        return Problem(
            "unauthorized",
            f"The key is {'wrong' if offered else 'missing'}. Send one as Authorization: Bearer, "
            "as X-API-Key, or as the Basic password.",
        )

    def _is_foreign_host(self, headers: Headers) -> bool:
        """A site can point its own name at 127.0.0.1, and its pages then count as same-origin."""
        name = _host_name(headers.get(b"host", b"localhost"))
        return not _is_loopback(name) and name not in self._allowed_hosts

    def _is_cross_site(self, headers: Headers) -> bool:
        # No page can set these headers on a request to another origin, so they need no trust.
        if headers.get(b"sec-fetch-site") == b"same-origin":
            return False
        forwarded = headers.get(b"x-forwarded-host", b"").partition(b",")[0].strip()
        own = {host.lower() for host in (headers.get(b"host"), forwarded) if host}
        scheme, _, authority = headers[b"origin"].lower().partition(b"://")
        default_port = b":443" if scheme == b"https" else b":80"
        return authority not in own and authority + default_port not in own


def _offered_keys(headers: Headers) -> Iterator[bytes]:
    if key := headers.get(b"x-api-key"):
        yield key
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        yield credentials.strip()
    elif scheme.lower() == b"basic":
        with suppress(ValueError):
            yield b64decode(credentials).partition(b":")[2]


@lru_cache(maxsize=64)
def _host_name(authority: bytes) -> str:
    try:
        return urlsplit("//" + authority.decode("ascii")).hostname or ""
    except ValueError:
        return ""


@lru_cache(maxsize=64)
def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
