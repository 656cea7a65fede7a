"""Refusals that have a status of their own. Any other `InputError` is a 422."""

from stream_cluster.base.errors import InputError
from stream_cluster.base.types import ItemId
from stream_cluster.connectors.decoding.items import Item, excerpt


class RefusalError(InputError):
    def __init__(self, detail: str, status: int = 422) -> None:
        super().__init__(detail)
        self.status = status

    def __reduce__(self) -> tuple[type, tuple[str, int]]:
        return RefusalError, (str(self), self.status)  # It may be raised on an actor.


def not_found(detail: str) -> RefusalError:
    return RefusalError(detail, 404)


def bad_item(number: int, id: ItemId | None, reason: str | None, others: int = 0) -> RefusalError:
    named = "" if id is None else f" (id {excerpt(id)})"
    more = f" {others:,} more cannot be used either." if others else ""
    return RefusalError(f"Item {number}{named} was refused: {reason}.{more} Nothing was changed.")


def check_items(items: list[Item]) -> None:
    faults = [number for number, item in enumerate(items) if item.action == "fault"]
    if faults:
        raise bad_item(faults[0], items[faults[0]].id, items[faults[0]].reason, len(faults) - 1)
