"""Limits on one request, and on all those under way."""

from stream_cluster.connectors.decoding.limits import MAX_ITEMS_PER_MESSAGE, MAX_MESSAGE_BYTES

MAX_BODY_BYTES = MAX_MESSAGE_BYTES
MAX_ITEMS = MAX_ITEMS_PER_MESSAGE
MAX_QUERIES = 1_000
MAX_NEIGHBORS = 100_000  # In one reply: queries times k.

PAGE = 100
MAX_PAGE = 1_000
PAGE_BYTES = 8 << 20  # Of metadata. A page of large items ends early.

BYTES_IN_FLIGHT = 16 * MAX_BODY_BYTES
BODY_SECONDS = 30.0  # Of silence, while a body arrives.
