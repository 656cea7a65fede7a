"""Tokens for SASL OAUTHBEARER, from OAuth 2's client credentials grant."""

import secrets
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import requests
from kafka.net.sasl.oauth import AbstractTokenProvider

# Named as in librdkafka.
URL = "sasl_oauthbearer_token_endpoint_url"
CLIENT_ID = "sasl_oauthbearer_client_id"
SECRET = "sasl_oauthbearer_client_secret"
SCOPE = "sasl_oauthbearer_scope"
EXTENSIONS = "sasl_oauthbearer_extensions"
OPTIONS = (URL, CLIENT_ID, SECRET, SCOPE, EXTENSIONS, "sasl_oauthbearer_method")

_TIMEOUT_SECONDS = 5
_USUAL_LIFE_SECONDS = 60.0  # For a server that does not say.


class TokenError(OSError):
    """Its text holds neither the secret nor the server's reply, which may repeat it."""


@dataclass(frozen=True, slots=True)
class _Grant:
    token: str = field(default="", repr=False)
    renew_at: float = 0.0
    expires_at: float = 0.0


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """One token for all of a process's clients, renewed halfway through its life."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options, self._lock = dict(options), threading.Lock()
        self._key, self._grant = secrets.token_hex(8), _Grant()

    def __reduce__(self) -> tuple[Any, ...]:
        """A helper gets the token too, so that it can connect while the token server is away."""
        return _received, (self._key, self._options, self._grant)

    def token(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._grant.renew_at:
                try:
                    token, life = self._fetch()
                    self._grant = _Grant(token, now + life / 2, now + life)
                except TokenError:
                    if time.time() >= self._grant.expires_at:
                        raise
                    retry_at = min(time.time() + _TIMEOUT_SECONDS, self._grant.expires_at)
                    self._grant = replace(self._grant, renew_at=retry_at)
            return self._grant.token

    def extensions(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self._options.get(EXTENSIONS, "").split(","))
        return {name.strip(): value.strip() for name, _, value in pairs if name.strip()}

    def _fetch(self) -> tuple[str, float]:
        options = self._options
        try:
            reply = requests.post(
                options[URL],
                data={"grant_type": "client_credentials", "scope": options.get(SCOPE)},
                auth=(options[CLIENT_ID].encode(), options[SECRET].encode()),
                timeout=_TIMEOUT_SECONDS,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise TokenError(
                f"the token server cannot be reached ({type(error).__name__})"
            ) from None
        if reply.status_code != 200:
            raise TokenError(f"the token server answered {reply.status_code}")
        try:
            grant = reply.json()
            return str(grant["access_token"]), float(grant.get("expires_in", _USUAL_LIFE_SECONDS))
        except (KeyError, TypeError, ValueError):
            raise TokenError("the token server's answer holds no access_token") from None


_providers: dict[str, TokenProvider] = {}  # In a helper, by the key of the service's own.


def _received(key: str, options: Mapping[str, Any], grant: _Grant) -> TokenProvider:
    """The same provider at every call, with whichever token lasts longer."""
    provider = _providers.setdefault(key, TokenProvider(options))
    with provider._lock:
        if grant.expires_at > provider._grant.expires_at:
            provider._grant = grant
    return provider
