"""The limits on all spaces together: which new ones are refused, and what each must give up."""

from numbers import Integral
from typing import Any

import numpy as np

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import MAX_ITEMS, MAX_SPACES
from stream_cluster.engine.spaces.host import Host
from stream_cluster.engine.spaces.weights import SPACE_BYTES

LIMITS: dict[str, Any] = {"max_spaces": MAX_SPACES, "max_items": MAX_ITEMS, "max_memory": None}

# Evicting to just under the limit would make every batch touch every large space.
_EVICTED_SHARE = 0.01
_SLACK_SHARE = 0.25  # Of what a space needs. With less, a rebuild is not worth its time.
# Of the room. New spaces stop at half, so a slightly smaller machine still takes them.
_MOST_FIXED_SHARE = 0.75
_MOST_UNASKED_LOSS = 0.1  # Of the items' weight, to a limit that nobody chose.


def checked_limits(given: dict[str, Any]) -> dict[str, Any]:
    limits = {name: given[name] for name in LIMITS}
    for name in ("max_spaces", "max_items"):
        if isinstance(value := limits[name], bool) or not isinstance(value, Integral) or value < 1:
            raise InputError(f"{name}={value!r} is not valid: use a whole number from 1.")
        limits[name] = int(value)
    return limits | {"max_memory": memory_bytes(given["max_memory"])}


def memory_bytes(size: Any) -> int | None:
    if size is None:
        return None
    from pydantic import ByteSize, TypeAdapter

    try:
        number = int(TypeAdapter(ByteSize).validate_python(size))
    except ValueError:
        number = 0
    if number < 1_000_000:
        raise InputError(
            f"max_memory={size!r} is not valid: use bytes, or text such as '4GB' or '512MiB', "
            "from 1MB."
        )
    return number


class Limits:
    def __init__(self, host: Host, given: dict[str, Any]) -> None:
        self._host, self.values = host, checked_limits(given)

    @property
    def memory(self) -> int:
        return sum(self._rooms().values())

    def refusal(self, new_spaces: int) -> str | None:
        if new_spaces == 0:
            return None
        # Eviction cannot free what an empty space takes, so that may be half of the memory.
        most = self.values | {"max_memory": self.memory // (2 * SPACE_BYTES)}
        limit = min(most, key=most.__getitem__)
        if len(self._host.census.facts) + new_spaces <= most[limit]:
            return None
        return (
            f"its space is new, and the limit of {most[limit]:,} spaces is reached; drop a "
            f"space, or raise {limit} (--{limit.replace('_', '-')})"
        )

    def check_fits(self, weight: int) -> None:
        """For spaces that were made elsewhere, and that only their maker may evict from."""
        if weight > (memory := sum(machine.memory for machine in self._host.machines())):
            raise InputError(
                f"These spaces need about {weight / 1e6:,.0f} MB of memory, and there are "
                f"{memory / 1e6:,.0f} MB. Give this process more, or use shards on more machines."
            )

    def check_room(self) -> None:
        """Refuse a limit that leaves no room for items, or takes many without being asked to."""
        census, chosen = self._host.census, self.values["max_memory"]
        least = int(len(census.facts) * SPACE_BYTES / _MOST_FIXED_SHARE)
        for room, names in self._crowded(max(census.needed, least)):
            fixed = len(names) * SPACE_BYTES
            needed = sum(census.facts[name].weight.needed for name in names)
            if fixed > _MOST_FIXED_SHARE * room:
                raise InputError(
                    f"{len(names):,} spaces take {fixed / 1e6:,.1f} MB before any item, and the "
                    f"limit on their memory is {room / 1e6:,.1f} MB. Raise max_memory "
                    f"(--max-memory) to {2 * fixed / 1e6:,.1f} MB or more, on a machine that has "
                    "it. Nothing was changed."
                )
            if room != chosen and needed - room > _MOST_UNASKED_LOSS * (needed - fixed):
                raise InputError(
                    f"These spaces take about {needed / 1e6:,.1f} MB, and this machine's memory "
                    f"allows them {room / 1e6:,.1f} MB. Give it more; or set max_memory "
                    "(--max-memory) to what they may keep, beyond which their oldest items "
                    "expire. Nothing was changed."
                )

    def most_items(self) -> dict[str, int]:
        """The spaces that must shrink for `max_items`, each with the count that it may keep."""
        census, limit = self._host.census, self.values["max_items"]
        if census.items <= limit:
            return {}
        return _cut({name: facts.items for name, facts in census.facts.items()}, limit)

    def most_weight(self) -> dict[str, int]:
        """The same for `max_memory`, with the weight that each may keep."""
        facts, cuts = self._host.census.facts, dict[str, int]()
        for room, names in self._crowded(self._host.census.needed):
            cuts |= _cut({name: facts[name].weight.needed for name in names}, room)
        return cuts

    def to_rebuild(self) -> list[str]:
        """The spaces whose slack is wanted back."""
        census, found = self._host.census, list[str]()
        for room, names in self._crowded(census.needed + census.slack):
            weights = {name: census.facts[name].weight for name in names}
            if sum(weight.needed + weight.slack for weight in weights.values()) > room:
                found += (name for name, w in weights.items() if w.slack > _SLACK_SHARE * w.needed)
        return found

    def _rooms(self) -> dict[str, int]:
        return {each.name: each.room(self.values["max_memory"]) for each in self._host.machines()}

    def _crowded(self, total: int) -> list[tuple[int, list[str]]]:
        """The room and the spaces of each machine that could not take this much."""
        rooms = self._rooms().items()
        return [(room, self._host.spaces_on(machine)) for machine, room in rooms if total > room]


def _cut(sizes: dict[str, int], limit: int) -> dict[str, int]:
    """The largest are cut down to one common size."""
    ordered = np.sort(list(sizes.values()))
    if ordered.sum() <= limit:
        return {}
    room = limit - int(_EVICTED_SHARE * limit) - (ordered.cumsum() - ordered)
    level = max(1, int((room // np.arange(len(ordered), 0, -1)).max()))
    return {name: level for name, size in sizes.items() if size > level}
