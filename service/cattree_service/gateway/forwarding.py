"""Puts back what a gateway changed: the client's address, the scheme and the path prefix."""

import re
from functools import lru_cache
from ipaddress import ip_address

from starlette.types import Scope

from cattree_service.gateway.access import Headers
from cattree_service.settings import Settings

# Plain segments only: "//other.site" in a Location header would lead away from this server.
_PREFIX = re.compile(rb"((?:/[\w~@:-][\w.~@:-]*)+)/?")


class Forwarding:
    def __init__(self, settings: Settings) -> None:
        self._root_path = settings.root_path
        self._proxies = settings.trusted_proxies
        self._is_proxy = lru_cache(maxsize=1024)(self._is_listed)

    def apply(self, scope: Scope, headers: Headers) -> str:
        """Change `scope` to the request as the client made it. Returns the path without prefix."""
        prefix = self._root_path
        if scope["client"] and self._is_proxy(scope["client"][0]):
            if chain := headers.get(b"x-forwarded-for"):
                scope["client"] = (self._last_untrusted(chain) or scope["client"][0], 0)
            if headers.get(b"x-forwarded-proto") == b"https":
                scope["scheme"] = "https"
            forwarded = None if prefix else headers.get(b"x-forwarded-prefix")
            if forwarded and (match := _PREFIX.fullmatch(forwarded)):
                prefix = match[1].decode()

        path: str = scope["path"]
        if prefix:
            # Some gateways strip the prefix and others keep it.
            if f"{path}/".startswith(f"{prefix}/"):
                path = path.removeprefix(prefix) or "/"
            scope["root_path"] = prefix
            scope["path"] = prefix + path
        return path

    def _last_untrusted(self, chain: bytes) -> str:
        """Each proxy appends its peer, so entries before the last untrusted one may be made up."""
        addresses = [address.strip() for address in chain.decode("latin-1").split(",")]
        return next(
            (each for each in reversed(addresses) if not self._is_proxy(each)), addresses[0]
        )

    def _is_listed(self, host: str) -> bool:
        try:
            address = ip_address(host)
        except ValueError:
            return False
        return any(address in network for network in self._proxies)
