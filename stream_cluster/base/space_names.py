"""A space's name: users' text, which is compared exactly and never becomes a path."""

from numbers import Integral
from typing import Any, TypeAlias
from uuid import UUID

from stream_cluster.base.errors import InputError

SpaceName: TypeAlias = str | None  # None is the only space of a stream without spaces.

MAX_NAME_BYTES = 256
MAX_SPACES = 20_000  # The defaults of the two limits.
MAX_ITEMS = 2_000_000


def space_name(value: Any) -> str:
    """An integer stands for its digits, since a header, a flag or a URL cannot tell them apart."""
    if not isinstance(value, str):
        if value is None or (isinstance(value, float) and value != value):
            raise InputError("it has no space")
        if isinstance(value, bool) or not isinstance(value, Integral | UUID):
            raise InputError(f"its space is a {type(value).__name__}; use text or an integer")
    name = str.__str__(value) if isinstance(value, str) else str(value)
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise InputError("its space's name is not valid Unicode text") from None
    if size == 0:
        raise InputError("its space's name is empty")
    if size > MAX_NAME_BYTES:
        raise InputError(f"its space's name is longer than {MAX_NAME_BYTES} bytes")
    return name
