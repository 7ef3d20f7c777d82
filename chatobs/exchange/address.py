"""A URL, taken apart once."""

from functools import lru_cache
from urllib.parse import urlsplit

from msgspec import Struct, structs

from chatobs.call.format import WireFormat
from chatobs.call.live import Destination
from chatobs.wire.providers import provider_of

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Address(Struct, frozen=True, gc=False):
    scheme: str
    userinfo: str
    host: str
    port: int | None
    path: str
    query: str
    provider: str | None
    """Who is known to be at this host."""

    @staticmethod
    @lru_cache(maxsize=256)
    def of(url: str) -> "Address":
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or _DEFAULT_PORTS.get(parts.scheme)
        userinfo = parts.netloc.rpartition("@")[0]
        return Address(parts.scheme, userinfo, host, port, parts.path, parts.query, provider_of(host, port))

    def __repr__(self) -> str:
        return f"Address({self.host!r})"

    def replace(self, **changes: str) -> "Address":
        return structs.replace(self, **changes)

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _DEFAULT_PORTS.get(self.scheme) else f":{self.port}"
        return f"{self.scheme}://{host}{port}"

    @property
    def url(self) -> str:
        origin = self.origin.replace("://", f"://{self.userinfo}@", 1) if self.userinfo else self.origin
        return f"{origin}{self.path}?{self.query}" if self.query else origin + self.path

    def destination(self, provider: str | None, format: WireFormat) -> Destination:
        return Destination(provider or self.provider or format.family, self.host, self.port)
