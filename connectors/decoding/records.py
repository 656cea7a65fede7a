"""Find the items in one parsed record. Files and Kafka messages both come through here."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from stream_cluster.base.errors import InputError
from stream_cluster.base.inputs import metadata_fault
from stream_cluster.base.limits import MAX_DIMENSION
from stream_cluster.connectors.decoding import envelopes
from stream_cluster.connectors.decoding.binary import DTYPES, PackedBitsGuard
from stream_cluster.connectors.decoding.fields import (
    decode_category,
    decode_id,
    decode_model,
    is_model_name,
    plain_value,
)
from stream_cluster.connectors.decoding.ids import ID_NAMES, IdFinder, Key, is_filler
from stream_cluster.connectors.decoding.items import BadValueError, Item, Layout, fault, field_list
from stream_cluster.connectors.decoding.paths import MISSING, FieldPath, first_named
from stream_cluster.connectors.decoding.spaces import Headers, SpaceFinder
from stream_cluster.connectors.decoding.texts import UnembeddedError, decode_text, longest_text
from stream_cluster.connectors.decoding.times import check_time_format, decode_time
from stream_cluster.connectors.decoding.vectors import SPARSE, decode_vector

VECTOR_NAMES = ("embedding", "vector", "embeddings", "values", "emb", "vec")
NO_MODEL = "none"  # As --model-field: the field `model` is not the embedding model.
# Lists of items, as OpenAI, Pinecone and Qdrant name them, and as people do.
_LIST_NAMES = ("data", "vectors", "points", "items", "records")
_UNASKED_TEXT_LENGTH = 2_000
_MOST_VECTOR_FIELDS = 8  # A record with more is a table keyed by id.


def _path(text: str | None) -> FieldPath | None:
    return None if text is None else FieldPath(text)


class RecordDecoder:
    """Turns records into items. A bad record is a fault, not an error."""

    def __init__(self, layout: Layout, *, max_items: int | None = None) -> None:
        if layout.vector_dtype not in DTYPES:
            raise InputError(f"--vector-dtype must be one of {', '.join(DTYPES)}.")
        if layout.dimension is not None and not 1 <= layout.dimension <= MAX_DIMENSION:
            raise InputError(f"--dimension must be between 1 and {MAX_DIMENSION:,}.")
        if layout.time_format is not None and layout.time_field is None:
            raise InputError("--time-format needs --time-field, the path of the time.")
        check_time_format(layout.time_format)
        self._layout = layout
        self._max_items = max_items
        self._vector = _path(layout.embed_field or layout.vector_field)  # Or its text.
        self._id = _path(layout.id_field)
        self._ids = IdFinder(self._id)
        self._time = _path(layout.time_field)
        self._label = _path(layout.label_field)
        self._keep = [FieldPath(text) for text in layout.keep]
        self._model = _path(
            None if layout.model_field == NO_MODEL else layout.model_field or "model"
        )
        self._spaces = SpaceFinder(layout) if layout.spaced else None
        self._bits = PackedBitsGuard() if layout.vector_dtype == "float32" else None

    def decode(
        self, record: Any, key: Key | None = None, headers: Headers = (), space: str | None = None
    ) -> list[Item]:
        """The record's items, in order; never none. `space` is for those that name none."""
        return self._placed(self._from_record(record, key), headers, space)

    def decode_row(self, vector: Any, fields: dict[str, Any]) -> Item:
        """For a table, whose reader has already gathered the vector from its columns."""
        return self._placed([self._item([fields], None, vector=vector)], (), None)[0]

    def decode_tombstone(self, key: Key | None, headers: Headers) -> list[Item]:
        return self._placed([self._deletion([], key)], headers, None)

    def _placed(self, items: list[Item], headers: Headers, space: str | None) -> list[Item]:
        if self._spaces is not None:
            self._spaces.complete(items, headers, space)
        for number, item in enumerate(items):
            if self._bits is not None and item.vector is not None:
                try:
                    self._bits.check(item.vector, item.space)
                except BadValueError as error:
                    items[number] = fault(str(error), item.id, item.space)
        return items

    def _from_record(self, record: Any, key: Key | None) -> list[Item]:
        try:
            if isinstance(record, dict):
                return self._from_object(record, key)
            if isinstance(record, list) and record and isinstance(record[0], dict | list):
                return self._from_elements(record, [], key)
            return [self._item([], key, vector=record)]
        except BadValueError as error:
            return [fault(str(error))]

    def _deletion(self, scopes: list[Any], key: Key | None) -> Item:
        """`scopes` hold the deleted row; a tombstone has none."""
        item, is_whole = Item("delete", ends_row=bool(scopes)), False
        if scopes and isinstance(scopes[0], dict):
            with suppress(BadValueError):
                is_whole = not is_filler(self._find_vector(scopes, 0))
        try:
            if self._spaces is not None:
                item.space = self._spaces.in_record(scopes, key, is_whole=is_whole)
            self._ids.name_delete(item, scopes, key, is_whole)
        except BadValueError as error:
            return Item("fault", reason=str(error), space=item.space, ends_row=item.ends_row)
        return item

    def _from_object(self, record: dict[Any, Any], key: Key | None) -> list[Item]:
        scopes, operation = [record], None
        if not envelopes.MARKERS.isdisjoint(record):
            action, scopes, reason, operation = envelopes.unwrap(record)
            if action == "delete":
                return [self._deletion(scopes, key)]
            if action == "nothing":
                return [Item("nothing")]
            if action == "fault":
                named = self._deletion(scopes, key)
                return [fault(reason, named.id, named.space)]

        row = scopes[0]
        if self._vector is None:
            if "embedding" not in row and (elements := _listed_items(row)) is not None:
                return self._from_elements(elements, scopes, key)
        elif self._vector.repeats:
            elements = self._vector.elements(scopes)
            if elements is None:
                raise self._no_vector(row)
            self._check_lists_match(scopes, len(elements))
            return self._from_elements(elements, scopes, key)
        item = self._item(scopes, key, operation=operation)
        if operation == "u" and item.action == "upsert" and len(scopes) > 1:
            # An update that changes the id or the space would otherwise leave the old item behind.
            change = {"op": "d", "before": scopes[1].get("before")}
            old = self._deletion(envelopes.unwrap({"payload": change}).scopes, None)
            space = old.space or item.space
            if not is_filler(old.id) and (old.id, space) != (item.id, item.space):
                return [Item("delete", old.id, space=space), item]
        return [item]

    def _check_lists_match(self, scopes: list[Any], count: int) -> None:
        """Lists side by side are paired by position, which one missing entry would shift."""
        space = None if self._spaces is None else self._spaces.path
        for path in (self._id, self._time, space, *self._keep):
            if path is not None and path.repeats:
                entries = path.elements(scopes)
                if entries is not None and len(entries) != count:
                    raise BadValueError(
                        f"it has {count:,} vectors but {len(entries):,} of {path.text!r}, "
                        "so they cannot be paired"
                    )

    def _from_elements(self, elements: list[Any], scopes: list[Any], key: Key | None) -> list[Item]:
        if not elements:
            raise BadValueError("its list of items is empty")
        if self._max_items is not None and len(elements) > self._max_items:
            raise BadValueError(
                f"it holds {len(elements):,} items; the limit is {self._max_items:,}"
            )
        items = []
        for position, element in enumerate(elements):
            is_object = isinstance(element, dict)
            own = [element] if is_object else []
            has_path = is_object or (scopes and self._vector is not None and self._vector.repeats)
            item = self._item([*own, *scopes], key, position, MISSING if has_path else element)
            if item.id is not None and len(elements) > 1 and not self._has_own_id(own):
                # They would replace each other under the id that they share.
                index = element.get("index") if is_object else None
                try:
                    item.id = decode_id(f"{item.id}:{index if type(index) is int else position}")
                except BadValueError as error:
                    item = fault(str(error), space=item.space)
                item.id_from_key = False
            items.append(item)
        return items

    def _has_own_id(self, own: list[Any]) -> bool:
        if self._id is None:
            return bool(own) and first_named(own[0], ID_NAMES) is not None
        return self._id.repeats or self._id.find(own) is not MISSING

    def _item(
        self,
        scopes: list[Any],
        key: Key | None,
        position: int = 0,
        vector: Any = MISSING,
        operation: str | None = None,
    ) -> Item:
        layout = self._layout
        item = Item("upsert")
        try:
            self._ids.name_upsert(item, scopes, key, position)
            if self._spaces is not None:
                item.space = self._spaces.in_record(scopes, key, position)
            if vector is MISSING:
                vector = self._find_vector(scopes, position)
            # Debezium has no placeholder for an array of floats, and sends null.
            is_null = vector is None and operation == "u" and layout.embed_field is None
            if is_null or envelopes.is_placeholder(vector):
                if item.id is None:
                    raise BadValueError("its vector did not change, but it has no id to say whose")
                item.action = "keep_vector"
            elif layout.embed_field is not None:
                item.text = decode_text(vector, layout.embed_field)
            else:
                item.vector = decode_vector(vector, layout.vector_dtype, layout.dimension)
            item.model = self._find_model(scopes, position)
            if self._time is not None:
                is_connect = operation is not None or isinstance(key and key.value, dict)
                time = self._time.require(scopes, position)
                item.time = decode_time(time, layout.time_format, from_database=is_connect)
            if self._label is not None:
                label = self._label.find(scopes, position)
                if label is not MISSING and not envelopes.is_placeholder(label):
                    item.category = decode_category(label)
            if self._keep or layout.text_names or layout.embed_field:
                self._keep_fields(item, scopes, position)
        except UnembeddedError as error:
            return Item(
                "fault", item.id, reason=str(error), space=item.space, unembedded=error.field
            )
        except BadValueError as error:
            return fault(str(error), item.id, item.space)
        return item

    def _find_vector(self, scopes: list[Any], position: int) -> Any:
        row = scopes[0]
        if self._vector is not None:
            holder, value = self._vector.locate(scopes, position)
        else:
            name = first_named(row, VECTOR_NAMES)
            holder, value = row, MISSING if name is None else row[name]
        if value is MISSING:
            raise self._no_vector(row)
        if value is None and (reason := envelopes.error_message(row)):
            raise BadValueError(reason)
        is_values = isinstance(holder, dict) and holder.get("values", MISSING) is value
        if is_values and holder.get("indices") is not None:
            raise BadValueError(SPARSE)
        return value

    def _no_vector(self, row: dict[Any, Any]) -> BadValueError:
        if (wanted := self._layout.embed_field) is not None:
            return BadValueError(f"it has no field {wanted!r} to embed ({field_list(row)})")
        if reason := envelopes.error_message(row):
            return BadValueError(reason)
        text = longest_text(row, self._layout.keep)
        if self._vector is None and text is not None and not any(_vector_paths(row)):
            return UnembeddedError(text)
        return BadValueError(self._why_no_vector(row))

    def _why_no_vector(self, row: dict[Any, Any]) -> str:
        wanted = "embedding" if self._vector is None else self._vector.text
        paths = list(islice(_vector_paths(row), _MOST_VECTOR_FIELDS + 1))
        if len(paths) > _MOST_VECTOR_FIELDS:
            return (
                f"it has no field {wanted!r}, but many vectors, such as {paths[0]!r}. If their "
                'names are ids, save a line for each: {"id": ..., "embedding": [...]}'
            )
        found = next(iter(paths), None)
        if found is not None:
            return f"it has no field {wanted!r}. To use {found!r}, pass --vector-field {found!r}"
        return f"it has no field {wanted!r} ({field_list(row)}). Name it with --vector-field"

    def _find_model(self, scopes: list[Any], position: int) -> str | None:
        if self._layout.embed_field is not None:
            return self._layout.model
        value = MISSING if self._model is None else self._model.find(scopes, position)
        if value is MISSING or value is None or value == "" or envelopes.is_placeholder(value):
            return None
        is_asked = self._layout.model or self._layout.model_field
        if not is_asked and not (isinstance(value, str) and is_model_name(value)):
            return None
        model, wanted = decode_model(value), self._layout.model
        if wanted is not None and model != wanted:
            raise BadValueError(
                f"it was embedded by the model {model!r}, but --model is {wanted!r}"
            )
        return model

    def _keep_fields(self, item: Item, scopes: list[Any], position: int) -> None:
        item.metadata = {}
        for path in self._keep:
            value = path.find(scopes, position)
            if envelopes.is_placeholder(value):
                item.partial = True
            else:
                item.metadata[path.text] = None if value is MISSING else plain_value(value)
        if (name := self._layout.embed_field) is not None:
            text, item.partial = item.text, item.partial or item.text is None
        else:
            name = first_named(scopes[0], self._layout.text_names) if scopes else None
            text = None if name is None else scopes[0][name]
        if name is not None and isinstance(text, str):
            if envelopes.is_placeholder(text):
                item.partial = True
            else:  # Nobody asked for it, so its length must not make the item a fault.
                item.metadata.setdefault(name, text[:_UNASKED_TEXT_LENGTH])
        if reason := metadata_fault(item.metadata):
            raise BadValueError(reason)


def _listed_items(row: dict[Any, Any]) -> list[Any] | None:
    for name in _LIST_NAMES:
        elements = row.get(name)
        if isinstance(elements, list) and elements and isinstance(elements[0], dict):
            return elements if first_named(row, VECTOR_NAMES) is None else None
    return None


def _vector_paths(value: Any, path: str = "", depth: int = 0) -> Iterator[str]:
    """Paths that hold a list of fractions, to suggest to a user whose vector was not found."""
    if isinstance(value, dict) and depth < 4:
        for name, entry in islice(value.items(), 32):
            step = str(name)[:60]
            yield from _vector_paths(entry, f"{path}.{step}" if path else step, depth + 1)
    elif isinstance(value, list) and value and depth < 5:
        if len(value) > 1 and any(isinstance(entry, float) for entry in value[:64]):
            yield path
        elif "[*]" not in path:
            yield from _vector_paths(value[0], f"{path}[*]", depth + 1)
