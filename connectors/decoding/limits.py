"""Limits on one message or row, far above real use. The engine's own are in `base.limits`."""

MAX_MESSAGE_BYTES = 16 << 20
MAX_ITEMS_PER_MESSAGE = 10_000
# One line of an OpenAI batch can hold 2,048 vectors of 3,072 numbers.
MAX_ROW_BYTES = 128 << 20
# Of a kept field. A whole record is held to its parser's limit of about 1,000 levels.
MAX_NESTING = 64
MAX_MODEL_LENGTH = 1_024
