"""A stream's *shape* is its dimension, kind of id and model. A window holds only one.

A message of another shape is a *stray*, to be dead-lettered, once as many that fit have followed
it. Until then it waits, with all behind it. If the others turn out to be the stream, a window of
a few items gives way to them; a larger one stays, and an operator must choose.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.state import ServiceState

FEW = 20  # As many messages as people send by hand, to try a service out.
VOTERS = 2 * FEW + 1
_MOST_REFUSED_SHAPES = 3
_KIND_NAMES = {"int": "integers", "str": "strings"}

Messages = Sequence[list[Item]]  # The items of each.


class Shape(NamedTuple):
    dimension: int
    id_kind: str
    model: str | None

    @classmethod
    def of(cls, item: Item, id_kind: str | None) -> "Shape":
        assert item.vector is not None
        kind = "str" if isinstance(item.id_as(id_kind), str) else "int"
        return cls(len(item.vector), kind, item.model)

    def admits(self, other: "Shape") -> bool:
        same_model = None in (self.model, other.model) or self.model == other.model
        return self[:2] == other[:2] and same_model

    def __str__(self) -> str:
        model = f", from the model {self.model!r}" if self.model else ""
        return f"{self.dimension} dimensions and {_KIND_NAMES[self.id_kind]} as ids{model}"


def dimension_fault(found: int, expected: int, space: SpaceName = None) -> str:
    whose, way = _whose_and_way_out(space)
    return (
        f"its vector has {found} dimensions, but {whose} have {expected}; use the original "
        f"embedding model, or {way} for the new one"
    )


def model_fault(found: str, expected: str, space: SpaceName = None) -> str:
    whose, way = _whose_and_way_out(space)
    return (
        f"it was embedded with the model {found!r}, but {whose} vectors come from "
        f"{expected!r}; {way} for the new model, or pass --model-field none "
        "if that field names something else"
    )


def id_kind_fault(id: object, expected: str, space: SpaceName = None) -> str:
    whose, _ = _whose_and_way_out(space)
    found = "a string" if isinstance(id, str) else "an integer"
    return f"its id is {found}, but {whose} ids are {_KIND_NAMES[expected]}; use one kind"


def _whose_and_way_out(space: SpaceName) -> tuple[str, str]:
    if space is None:
        return "this stream's", "run another service"
    return "its space's", "drop the space to make way"


@dataclass(slots=True)
class Tally:
    """How waiting messages stand against a shape."""

    shape: Shape | None
    decided: int = 0  # This many at the front either fit or are strays. Of the items after them:
    fitting: int = 0
    others: Counter[Shape] = field(default_factory=Counter)

    def advice(self) -> str:
        other, _ = self.others.most_common(1)[0]
        assert self.shape is not None
        only_model = other[:2] == self.shape[:2]
        return (
            f"The next messages have {other}, but the window's items have {self.shape}, so they "
            "are left unread. To drop the window and cluster them, start once with "
            "--new-generation. To dead-letter them, start with --keep-shape."
        ) + only_model * " If `model` is not the embedding model's name, pass --model-field none."


class ShapeRule:
    def __init__(self, state: ServiceState, settings: ServiceSettings) -> None:
        self._state, self._settings = state, settings

    @property
    def established(self) -> bool:
        """Whether the window is worth more than a few trial messages."""
        return self._held > FEW

    def conflicts(self) -> dict[str, tuple[object, object]]:
        """The settings that contradict the window, each with its value there and as given."""
        pairs = {
            "dimension": (self._state.engines.facts(None).dimension, self._settings.dimension),
            "model": (self._state.progress.model, self._settings.model),
        }
        return {key: pair for key, pair in pairs.items() if all(pair) and pair[0] != pair[1]}

    def tally(self, messages: Messages) -> Tally:
        window = self._state.engines.facts(None)
        model = self._state.progress.model or self._settings.model
        voters = list(islice(_shapes(messages, window.id_kind), VOTERS))
        if window.dimension is not None and window.id_kind is not None:
            return self._count(
                messages, with_model(Shape(window.dimension, window.id_kind, model), voters)
            )
        if not voters:
            return Tally(None, len(messages))
        voters = [voter._replace(model=voter.model or model) for voter in voters]
        usual, _ = Counter(voters).most_common(1)[0]
        tally = self._count(messages, with_model(usual, voters))
        return tally if tally.decided else self._count(messages, with_model(voters[0], voters))

    def gives_way(self, tally: Tally) -> bool:
        """Whether the window is to be dropped for a shape that outnumbers all the rest."""
        most = max(tally.others.values(), default=0)
        everything = self._held + tally.fitting + tally.others.total()
        return 0 < self._held <= FEW and 2 * most > everything

    def refuse_unfollowed(self, tally: Tally) -> bool:
        """Take a few messages that nothing follows for strays, unless their shape keeps coming."""
        progress, shapes = self._state.progress, [list(shape) for shape in tally.others]
        refused = progress.refused_shapes if progress.items == progress.refused_at else []
        repeated = len(refused) >= _MOST_REFUSED_SHAPES or any(s in refused for s in shapes)
        if repeated or tally.others.total() > FEW or (self._held and not self.established):
            return False
        progress.refused_shapes, progress.refused_at = refused + shapes, progress.items
        return True

    @property
    def _held(self) -> int:
        return self._state.progress.items - self._state.progress.dropped_items

    def _count(self, messages: Messages, shape: Shape) -> Tally:
        if _plainly_fit(messages, shape):
            return Tally(shape, len(messages))
        held, decided, fitting, refused = self._held, 0, 0, []
        for number, items in enumerate(messages, 1):
            for found in _shapes([items], shape.id_kind):
                if shape.admits(found):
                    fitting += 1
                else:
                    refused.append(found)
            needed = len(refused) + (held + fitting <= FEW)  # A tie is no proof at the start.
            if not refused or fitting >= needed or self._settings.keep_shape:
                held, decided, fitting, refused = held + fitting, number, 0, []
        return Tally(shape, decided, fitting, Counter(refused))


def _plainly_fit(messages: Messages, shape: Shape) -> bool:
    """The usual case, without a `Shape` for each item."""
    found = {
        (len(item.vector), type(item.id).__name__, item.model)
        for items in messages
        for item in items
        if item.vector is not None
    }
    return all(shape.admits(Shape(*each)) for each in found)


def _shapes(messages: Messages, id_kind: str | None) -> Iterable[Shape]:
    upserts = (item for items in messages for item in items if item.action == "upsert")
    return (Shape.of(item, id_kind) for item in upserts)


def with_model(shape: Shape, voters: list[Shape]) -> Shape:
    named = Counter(voter for voter in voters if voter.model and shape.admits(voter))
    return named.most_common(1)[0][0] if named else shape
