"""A correction as it reaches a service: with spaces it names one, and may drop it."""

from contextlib import suppress

import orjson

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import SpaceName, space_name
from stream_cluster.connectors.corrections import MAX_BYTES, Correction


def parse_addressed(value: bytes | None, spaced: bool) -> tuple[SpaceName, Correction | None]:
    """The space and its correction, which is None for {"op": "drop"}."""
    message = {}
    with suppress(orjson.JSONDecodeError):  # `Correction` words every such fault.
        if value and len(value) <= MAX_BYTES and isinstance(parsed := orjson.loads(value), dict):
            message = parsed
    correction = None if message.get("op") == "drop" else Correction.parse(value)
    if not spaced:
        if correction is None:
            raise InputError("This stream has no spaces to drop: it runs without --space-field.")
        return None, correction
    if correction is None and (others := sorted(message.keys() - {"op", "space", "v"})):
        raise InputError(
            f'A drop erases a whole space, and takes only "space"; got {others[0][:40]!r}.'
        )
    try:
        return space_name(message.get("space")), correction
    except InputError as fault:
        raise InputError(f'A correction needs its "space" in this stream, but {fault}.') from None
