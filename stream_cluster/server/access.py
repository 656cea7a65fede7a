"""Who may ask: tokens, and the Host and Origin checks that keep other web sites out."""

import hashlib
import hmac
import ipaddress
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import space_name
from stream_cluster.server.errors import RefusalError

_TOKEN = re.compile(r"[!-~]+")
_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(:[0-9]{1,5})?")
_TOKEN_KEYS = {"value": str, "read_only": bool, "space": str}


@dataclass(frozen=True, slots=True)
class Grant:
    may_write: bool = True
    space: str | None = None  # None: all.


class Access:
    def __init__(
        self, host: str, tokens: Iterable[tuple[str, Grant]] = (), names: Iterable[str] = ()
    ) -> None:
        self.host = host
        self._grants: dict[bytes, Grant] = {}  # By digest, so that no token is kept.
        for token, grant in tokens:
            if not _TOKEN.fullmatch(token):
                raise InputError("A token must be printable ASCII, with no spaces, and not empty.")
            if self._grants.setdefault(_digest(token), grant) != grant:
                raise InputError("One token is given twice, with different rights. Keep one.")
        self._is_local = _is_loopback(host)
        if not self._is_local and not self._grants:
            raise InputError(
                f"Listening on {host!r} would let anyone who can reach this machine read and "
                "change the clusters. Set a token with STREAM_CLUSTER_TOKEN, --token or "
                "--token-file; or listen on 127.0.0.1."
            )
        self._names = set(map(_checked_name, names))

    @property
    def limits_spaces(self) -> bool:
        return any(grant.space is not None for grant in self._grants.values())

    def grant(self, token: str | None) -> Grant:
        if not self._grants:
            return Grant()
        if token is None:
            raise RefusalError("A token is needed: send `Authorization: Bearer TOKEN`.", 401)
        given = _digest(token)
        found = [grant for own, grant in self._grants.items() if hmac.compare_digest(own, given)]
        if not found:
            raise RefusalError("This token is not one of the service's.", 401)
        return found[0]

    def check_site(self, headers: Mapping[str, str], *, is_page: bool) -> None:
        """Refuse what a browser sends for another site, or under a name that it rebound to us."""
        host = headers.get("host", "").lower()
        name = _name_in(host)
        is_ours = name in self._names or name == self.host.lower() or _is_loopback(name)
        if not name or not (is_ours or (not self._is_local and _address(name) is not None)):
            raise RefusalError(
                f"The Host {host[:100]!r} is not a name of this service. If it should be, start "
                "the service with --allow-host NAME.",
                403,
            )
        if (origin := headers.get("origin")) is not None:
            authority = origin.lower().partition("://")[2]
            if authority != host and authority not in self._names:
                raise RefusalError(f"The Origin {origin[:100]!r} is another site's.", 403)
        follows_link = is_page and headers.get("sec-fetch-mode") == "navigate"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link:
            raise RefusalError("Sec-Fetch-Site says that another site sent this request.", 403)


def read_tokens(path: Path) -> list[tuple[str, Grant]]:
    """No message quotes the file, which holds secrets."""
    try:
        stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        place = re.search(r" \(at line \d+, column \d+\)$", str(error))
        raise InputError(
            f"{path} is not TOML in UTF-8{place[0] if place else ''}. Write a [[token]] line for "
            'each token, and under it value = "...".'
        ) from None
    tables = stored.get("token")
    if len(stored) != 1 or not isinstance(tables, list) or not tables:
        raise InputError(f'{path} must hold only [[token]] tables, each with value = "...".')
    return [_token(table, f"{path}: token {number}") for number, table in enumerate(tables, 1)]


def _token(table: Any, where: str) -> tuple[str, Grant]:
    items = table.items() if isinstance(table, dict) else ()
    fields = {key.replace("-", "_"): value for key, value in items}
    is_sound = all(type(value) is _TOKEN_KEYS.get(key) for key, value in fields.items())
    if not is_sound or "value" not in fields or len(fields) != len(items):
        raise InputError(
            f'{where} must have value = "...", and besides only read_only = true and space = "...".'
        )
    try:
        space = space_name(fields["space"]) if "space" in fields else None
    except InputError as error:
        raise InputError(f"{where}: {error}.") from None
    return fields["value"], Grant(not fields.get("read_only", False), space)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _checked_name(name: str) -> str:
    if _name_in(name.lower()) != name.lower().strip("[]") or not name:
        raise InputError(
            f"--allow-host {name!r} is not valid: give a name such as clusters.example.com, "
            "with no scheme, port or wildcard."
        )
    return name.lower().strip("[]")


def _name_in(authority: str) -> str:
    """Without its port; empty if it is malformed."""
    match = _AUTHORITY.fullmatch(authority)
    return match[1].strip("[]") if match else ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return name.lower() == "localhost" or (address is not None and address.is_loopback)
