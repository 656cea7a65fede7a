"""Type names shared by every layer."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Slots: TypeAlias = NDArray[np.int32]
Labels: TypeAlias = NDArray[np.int64]
ItemId: TypeAlias = int | str
Metric: TypeAlias = Literal["cosine", "euclidean"]

NOISE = -1
