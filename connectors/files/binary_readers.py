"""Files of msgpack records, and of raw vectors with nothing between them."""

from collections.abc import Iterator
from itertools import count

import msgpack

from stream_cluster.connectors.decoding import RecordDecoder
from stream_cluster.connectors.decoding.binary import byte_count, other_float_type
from stream_cluster.connectors.decoding.items import fault
from stream_cluster.connectors.decoding.limits import MAX_ROW_BYTES
from stream_cluster.connectors.files.source import MAX_LIST_LENGTH, Row, Source

_CHUNK = 1 << 20


def read_msgpack(source: Source) -> Iterator[Row]:
    decoder = RecordDecoder(source.layout)
    stream = source.open()
    unpacker = msgpack.Unpacker(
        timestamp=3, max_buffer_size=MAX_ROW_BYTES, max_array_len=MAX_LIST_LENGTH
    )
    number, fed, parsed = 1, 0, 0
    while chunk := stream.read(_CHUNK):
        fed += len(chunk)
        try:
            if fed - parsed > MAX_ROW_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_ROW_BYTES >> 20} MiB")
            unpacker.feed(chunk)
            for record in unpacker:
                yield Row(f"record {number}", decoder.decode(record))
                number, parsed = number + 1, unpacker.tell()
        except (ValueError, TypeError, OverflowError) as error:
            cause = str(error) or type(error).__name__
            raise source.error(f"record {number} is not usable msgpack ({cause})") from None
    if parsed < fed:  # The unpacker itself is silent about a cut-off tail.
        yield Row(f"record {number}", [fault("it is cut off before its end")])


def read_raw(source: Source) -> Iterator[Row]:
    layout = source.layout
    decoder = RecordDecoder(layout)
    if layout.dimension is None:
        raise source.error("raw vectors do not say how long they are. Pass --dimension")
    size = byte_count(layout.vector_dtype, layout.dimension)
    stream = source.open()
    for row in count():
        raw = stream.read(size)
        if not raw:
            return
        if len(raw) < size:
            # Not a bad row to skip: with a wrong length, every row before it was misread too.
            raise source.error(
                f"{len(raw)} bytes are left after {row:,} vectors of {size:,} bytes. "
                "It is cut off, or --dimension or --vector-dtype is wrong"
            )
        if row == 0 and layout.vector_dtype == "float32" and (dtype := other_float_type(raw)):
            raise source.error(
                f"its bytes look like {dtype} numbers. Pass --vector-dtype {dtype}, or save them "
                "as .npy if they are float32"
            )
        yield Row(f"row {row}", [decoder.decode_row(raw, {})])
