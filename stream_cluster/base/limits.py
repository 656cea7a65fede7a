"""Limits on one item, far above real use. Past them, input is refused."""

MAX_DIMENSION = 65_536
MAX_ID_BYTES = 4_096
MAX_NAME_CHARACTERS = 200  # Of a cluster's name.
MAX_LESSONS = 2_000  # Taught categories; and as many merges and splits that last.
MAX_EXAMPLES = 64  # Vectors kept for one category, or for one side of a merge or split.
MAX_KEPT_ANSWERS = 256  # The latest, which go on setting the scale once their items have left.
MAX_MATCHES = 1_000  # For one vector of a query.
MAX_METADATA_BYTES = 1 << 20

# 2200-01-01 in Unix seconds. A later time is nearly always milliseconds.
LATEST_TIME = 7_258_118_400.0

# Squared lengths must fit float32.
MAX_NORM = 1e18
MIN_COSINE_NORM = 1e-18
