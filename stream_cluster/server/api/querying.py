"""The route that says where vectors or texts would go."""

from typing import Any

import numpy as np
from fastapi import APIRouter, Response

from stream_cluster.base.limits import MAX_MATCHES
from stream_cluster.base.results import Matches
from stream_cluster.base.types import Floats
from stream_cluster.connectors.decoding.items import BadValueError, excerpt
from stream_cluster.connectors.decoding.texts import decode_text
from stream_cluster.connectors.decoding.vectors import decode_vector
from stream_cluster.engine.engine import Engine
from stream_cluster.server.api import limits, replies
from stream_cluster.server.api.asking import Body, Service, Space, parsed, takes
from stream_cluster.server.backend import Backend
from stream_cluster.server.errors import RefusalError

router = APIRouter(prefix="/api", tags=["Read"])

_K = 10


def _schema(name: str, each: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "required": [name],
        "additionalProperties": False,
        "properties": {
            name: {"type": "array", "items": each, "maxItems": limits.MAX_QUERIES},
            "k": {"type": "integer", "minimum": 1, "maximum": MAX_MATCHES, "default": _K},
        },
    }


VECTOR = {"anyOf": [{"type": "array", "items": {"type": "number"}}, {"type": "string"}]}
_QUERY = {"oneOf": [_schema("embeddings", VECTOR), _schema("texts", {"type": "string"})]}


@router.post("/query", response_model=replies.Results, openapi_extra=takes(_QUERY))
def query(backend: Service, space: Space, body: Body) -> Response:
    """Each one's cluster, its novelty and the `k` nearest items. `texts` needs --embed."""
    name, rows, k = _asked(parsed(body))
    if not rows:
        return backend.with_engine(space, lambda _: replies.reply({"results": []}))
    vectors = _embedded(backend, rows) if name == "texts" else _decoded(backend, rows)

    def ask(engine: Engine) -> Matches:
        if (dimension := engine.internal.dimension) not in (None, vectors.shape[1]):
            raise RefusalError(
                f"The query has {vectors.shape[1]} dimensions, but the items have {dimension}. "
                "Use the embedding model that they came from."
            )
        return engine.query(vectors, k)

    matches = backend.with_engine(space, ask, urgent=True)
    return replies.reply({"results": [_result(matches, row) for row in range(len(rows))]})


def _asked(request: Any) -> tuple[str, list[Any], int]:
    names = request.keys() - {"k"} if isinstance(request, dict) else set()
    if names not in ({"embeddings"}, {"texts"}):
        raise RefusalError(
            'A query is an object with "embeddings" or "texts", perhaps "k", and nothing else.'
        )
    name = names.pop()
    rows, k = request[name], request.get("k", _K)
    if not isinstance(rows, list):
        raise RefusalError(f'"{name}" is {excerpt(rows)}; give a list, even of one.')
    if type(k) is not int or not 1 <= k <= MAX_MATCHES:
        raise RefusalError(f'"k" is {excerpt(k)}; give a whole number from 1 to {MAX_MATCHES:,}.')
    if rows and name == "embeddings" and isinstance(rows[0], int | float):
        raise RefusalError('"embeddings" is a list of vectors. For one, write [[0.1, ...]].')
    if len(rows) > limits.MAX_QUERIES or len(rows) * k > limits.MAX_NEIGHBORS:
        raise RefusalError(
            f"The query has {len(rows):,} {name} with k={k:,}. The limits are "
            f"{limits.MAX_QUERIES:,} {name}, and {limits.MAX_NEIGHBORS:,} neighbours in all."
        )
    return name, rows, k


def _embedded(backend: Backend, texts: list[Any]) -> Floats:
    if backend.embedder is None:
        raise RefusalError('"texts" needs a service that runs with --embed. Send "embeddings".')
    for row, text in enumerate(texts):
        try:
            decode_text(text, "texts")
        except BadValueError as error:
            raise RefusalError(f"Text {row} was refused: {error}.") from None
    return backend.embedder.embed(texts)


def _decoded(backend: Backend, values: list[Any]) -> Floats:
    layout, vectors = backend.layout, []
    for row, value in enumerate(values):
        try:
            vectors.append(decode_vector(value, layout.vector_dtype, layout.dimension))
        except BadValueError as error:
            raise RefusalError(f"Embedding {row} was refused: {error}.") from None
        if len(vectors[row]) != len(vectors[0]):
            raise RefusalError(
                f"Embedding {row} has {len(vectors[row])} dimensions, but embedding 0 has "
                f"{len(vectors[0])}."
            )
    return np.array(vectors, np.float32)


def _result(matches: Matches, row: int) -> dict[str, Any]:
    nearest = zip(matches.ids[row].tolist(), matches.distances[row], strict=True)
    return {
        "cluster": matches.labels[row],
        "novelty": matches.novelty[row],
        "neighbors": [{"id": id, "distance": distance} for id, distance in nearest],
    }
