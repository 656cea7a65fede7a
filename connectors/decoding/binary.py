"""Vectors stored as bytes. Any bytes read as any type, so a wrong type is told by the values."""

import math

import numpy as np

from stream_cluster.base.types import Array, Floats
from stream_cluster.connectors.decoding.items import BadValueError

# How each --vector-dtype is stored.
DTYPES = {
    "float32": "<f4",
    "float64": "<f8",
    "float16": "<f2",
    "bfloat16": "<u2",
    "int8": "i1",
    "uint8": "u1",
    "bits": "u1",
}

_WILD = 1e15  # No embedding holds such a number, but most misread bytes do.
_WITHOUT_SIGN = bytes(byte & 0x7F for byte in range(256))
# Bytes of packed bits have a standard deviation of 74; numbers scaled to fill a byte, 20 to 60.
_SPREAD_OF_BITS = 66
_SETTLED = -200  # Evidence past which a stream holds numbers, and is checked no more.
_MOST_SOURCES = 100_000  # Also the spaces that are refused later are counted.


def byte_count(dtype: str, dimension: int) -> int:
    return -(-dimension // 8) if dtype == "bits" else dimension * np.dtype(DTYPES[dtype]).itemsize


def from_bytes(raw: bytes, dtype: str, dimension: int | None) -> Array:
    if raw.startswith(b"\x93NUMPY"):
        raise BadValueError("the vector is a whole .npy file. Send array.tobytes() instead")
    if raw[:1] in b"[{" and len(raw) > 4 and raw.isascii() and raw.rstrip()[-1:] in b"]}":
        raise BadValueError(f"expected binary {dtype} numbers, but this is JSON. Check --format")
    try:
        numbers = np.frombuffer(raw, DTYPES[dtype])
    except ValueError:
        raise BadValueError(
            f"the vector has {len(raw)} bytes, which is no whole count of {dtype} numbers. "
            "It is cut off, or --vector-dtype is wrong"
        ) from None
    if dtype == "bfloat16":  # The high half of a float32.
        return (numbers.astype(np.uint32) << 16).view(np.float32)
    if dtype == "float32" and raw and len(numbers) != dimension:
        _check_is_float32(raw, numbers)
    return numbers


def unpack_bits(numbers: Floats) -> Floats:
    """As 1 and -1, so that cosine and Euclidean distance both rank as Hamming distance does."""
    if not _are_bytes(numbers):
        raise BadValueError("the vector is not whole bytes, as --vector-dtype bits says it is")
    # Signed bytes may be offset by 128, which flips the same bits of every vector.
    return np.unpackbits(numbers.astype(np.int16).astype(np.uint8)).astype(np.float32) * 2 - 1


class PackedBitsGuard:
    """Refuses whole numbers that are spread as evenly over a byte as packed bits are.

    One short vector says little, so the evidence is summed over those before it in its space.
    """

    def __init__(self) -> None:
        self._evidence: dict[int, float] = {}  # By a hash, so a dropped space leaves no name.

    def check(self, vector: Floats, space: str | None = None) -> None:
        count = len(vector)
        if count < 16 or not vector.item(0).is_integer():
            return
        evidence = self._evidence.get(source := hash((space, count)), 0.0)
        if evidence < _SETTLED or not _are_bytes(vector):
            return
        # Scaling and clipping put numbers at the ends of the range, which would widen the spread.
        inner = vector[~np.isin(vector, (-128, -127, 0, 127, 255))]
        # Neighbouring pixels are alike, and counts repeat; neither holds for packed bits.
        is_varied = len(np.unique(vector)) > 0.7 * 256 * -math.expm1(-count / 256)
        spread = float(min(inner.std(), 0.8 * np.diff(inner).std())) if is_varied else 0
        if len(self._evidence) >= _MOST_SOURCES:
            self._evidence.clear()
        self._evidence[source] = evidence = 0.95 * evidence + spread - _SPREAD_OF_BITS
        if evidence > 0:
            raise BadValueError(
                f"the vector's {count} numbers look like {count * 8} bits packed into bytes. "
                "Pass --vector-dtype bits, or uint8 or int8 if each is a number"
            )


def _are_bytes(numbers: Floats) -> bool:
    low, high = numbers.min(), numbers.max()
    fits = (low >= 0 and high < 256) or (low >= -128 and high < 128)
    return bool(fits and (numbers == np.rint(numbers)).all())


def other_float_type(raw: bytes) -> str | None:
    """The type of float that these bytes plainly hold, if that is not float32."""
    if dtype := _half_precision_type(raw[:256]):
        return dtype
    vector = np.frombuffer(raw, "<f4")
    is_plain = len(vector) >= 64 and np.vdot(vector, vector) < _WILD and raw[:4] != bytes(4)
    if is_plain or len(vector) % 2:
        return None
    return "float64" if _is_float64(np.abs(vector[::2]), np.abs(vector[1::2])) else None


def _check_is_float32(raw: bytes, vector: Floats) -> None:
    count = len(vector)
    if dtype := other_float_type(raw):
        length = len(raw) // byte_count(dtype, 1)
        found = f"look like {length} {dtype} numbers. Pass --vector-dtype {dtype}"
    elif np.vdot(vector, vector) < _WILD:
        return
    elif (largest := np.abs(vector[np.isfinite(vector)]).max(initial=0)) > _WILD:
        found = (
            f"give {largest:.1e} as little-endian float32. Check --vector-field, and pass "
            "--vector-dtype (such as int8, uint8 or bits)"
        )
    else:
        return
    raise BadValueError(f"the vector's bytes {found}, or --dimension {count} if they are float32")


def _half_precision_type(raw: bytes) -> str | None:
    """A float32's second byte is noise. In two 16-bit floats it is an exponent, like the fourth."""
    exponents = raw[1::2].translate(_WITHOUT_SIGN, b"\0")
    if not exponents or max(exponents[:32]) >= 0x60:  # Past 512 as float16; clears most float32.
        return None
    # Equal low halves count once, and one sign and exponent throughout is a near-constant vector.
    draws = len(set(memoryview(raw).cast("H")[::2]) - {0}) if len(set(raw[3::4])) > 1 else 0
    chance = ((max(exponents) - min(exponents) + 1) / 128) ** draws  # That noise is so narrow.
    # Two float16 read as about the eighth power of one: of all sizes, and tiny if under 1.
    sizes = raw[3::4].translate(_WITHOUT_SIGN, b"\0") or b"\0"
    is_wide, is_tiny = max(sizes) - min(sizes) >= 8, max(sizes) < 0x3C
    if chance > (1e-10 if not is_wide else 1e-3 if is_tiny else 1e-6):
        return None
    # Rescaled float16 leaves only a few second bytes, which may be narrow by chance, but not alike.
    seconds = raw[1::4].translate(_WITHOUT_SIGN, b"\0") or sizes
    spreads = [np.abs(list(each) - np.median(list(sizes))).mean() for each in (seconds, sizes)]
    if spreads[0] > 4 * (spreads[1] + 1):
        return None
    # A step of the byte is a factor of 4 in bfloat16, and of 1.19 in float16.
    first, third = np.percentile(list(exponents), [25, 75])
    return "bfloat16" if third - first <= 2 and not (is_wide and is_tiny) else "float16"


def _is_float64(low: Floats, high: Floats) -> bool:
    """The high half of an everyday float64 reads as 0.03 to 32; the low half is noise or zero."""
    with np.errstate(invalid="ignore"):
        if not ((high == 0) | ((high > 0.03) & (high < 32))).all():
            return False
        if not low.any():
            return len(low) >= 8 and bool(np.count_nonzero(high) > len(high) / 2)
        tiny = (low > 0) & (low < 1 / _WILD)
        return bool((low > _WILD).any() or tiny.mean() >= 0.2)
