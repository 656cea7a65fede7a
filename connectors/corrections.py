"""Corrections as messages: the JSON that a corrections topic carries."""

import reprlib
from dataclasses import dataclass
from typing import Any

import orjson

from stream_cluster.base.errors import InputError
from stream_cluster.base.inputs import as_name
from stream_cluster.base.results import Update
from stream_cluster.base.types import ItemId
from stream_cluster.engine.checks import checked_topic
from stream_cluster.engine.engine import Engine

MAX_BYTES = 1 << 20

_FIELDS = {
    "answer": ("a", "b", "same"),
    "withdraw": ("a", "b"),
    "merge": ("cluster", "other"),
    "split": ("ids",),
    "rename": ("cluster", "name"),
    "teach": ("ids", "names"),
    "forget": ("lesson",),
}


@dataclass(frozen=True, slots=True)
class Correction:
    op: str
    fields: dict[str, Any]

    @classmethod
    def parse(cls, value: bytes | None) -> "Correction":
        if value and len(value) > MAX_BYTES:
            raise InputError(f"The correction has {len(value):,} bytes; the limit is 1 MiB.")
        try:
            message = orjson.loads(value or b"")
        except orjson.JSONDecodeError as error:
            raise InputError(f"The correction is not JSON: {error}.") from error
        op = message.get("op") if isinstance(message, dict) else None
        if not isinstance(op, str) or op not in _FIELDS:
            raise InputError(f'A correction is a JSON object whose "op" is {", ".join(_FIELDS)}.')
        for name in _FIELDS[op]:
            _check_field(op, name, message)
        return cls(op, {name: message[name] for name in _FIELDS[op]})

    @property
    def item_ids(self) -> list[ItemId]:
        pair = [self.fields[name] for name in ("a", "b") if name in self.fields]
        return list(self.fields.get("ids", pair))

    def check(self, engine: Engine) -> None:
        """Refuse it as `apply` would, and change nothing."""
        with engine.internal.reading() as core:
            if self.op != "rename":
                core.corrections.check({"op": self.op, **self.fields})
                return
            name = None if self.fields["name"] is None else as_name(self.fields["name"])
            core.corrections.renaming(checked_topic(core, self.fields["cluster"]), name)

    def apply(self, engine: Engine) -> Update:
        fields = self.fields
        if self.op == "answer":
            return engine.answer(fields["a"], fields["b"], same=fields["same"])
        if self.op == "withdraw":
            return engine.withdraw(fields["a"], fields["b"])
        if self.op == "merge":
            return engine.merge(fields["cluster"], fields["other"])
        if self.op == "rename":
            return engine.rename(fields["cluster"], fields["name"])
        if self.op == "teach":
            return engine.teach(fields["ids"], fields["names"])
        if self.op == "forget":
            return engine.forget(fields["lesson"])
        return engine.split(fields["ids"])


def lasting(engine: Engine) -> list[dict[str, Any]]:
    """The lessons and answers in force, each with the message that takes it back."""
    with engine.internal.reading() as core:
        lessons, answers = core.corrections.lessons(), core.corrections.answers()
    return [
        {
            "op": {"category": "teach", "scale": "answer"}.get(lesson.kind, lesson.kind),
            "name": lesson.name,
            "clusters": [lesson.cluster] if lesson.cluster >= 0 else [],
            "items": lesson.examples if lesson.kind == "scale" else lesson.size,
            "withdraw": {"op": "forget", "lesson": lesson.id},
        }
        for lesson in lessons
    ] + [
        {
            "op": "answer",
            "name": None,
            "clusters": [],
            "items": 2,
            "same": same,
            "withdraw": {"op": "withdraw", "a": a, "b": b},
        }
        for a, b, same in answers
    ]


def _check_field(op: str, name: str, message: dict[str, Any]) -> None:
    value = message.get(name)
    if name == "name":
        sound = name in message and isinstance(value, str | None)
        wanted = "text, or null to withdraw it"
    elif name == "names":
        sound = all(isinstance(one, str) for one in (value if isinstance(value, list) else [value]))
        wanted = "a list with one name per id, or one name for all"
    elif name == "lesson":
        sound, wanted = _is_id(value), "a lesson's id or a category's name"
    elif name == "same":
        sound, wanted = isinstance(value, bool), "true or false"
    elif name == "ids":
        sound, wanted = isinstance(value, list) and all(map(_is_id, value)), "a list of item ids"
    elif name in ("a", "b"):
        sound, wanted = _is_id(value), "an item id"
    else:
        sound, wanted = _is_int64(value), "a cluster id"
    if not sound:
        found = "it is missing" if value is None else f"got {reprlib.repr(value)}"
        raise InputError(f'In "{op}", "{name}" must be {wanted}; {found}.')


def _is_id(value: object) -> bool:
    return isinstance(value, str) or _is_int64(value)


def _is_int64(value: object) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63
