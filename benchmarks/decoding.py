"""What decoding one message costs, beside the standard library's json.loads and np.array."""

import base64
import json
import time

import msgpack
import numpy as np

from stream_cluster.connectors.decoding import Layout, MessageDecoder

DIMENSION = 384
MESSAGES = 500


def as_json(record):
    return json.dumps(record).encode()


def as_base64(vector):
    return base64.b64encode(vector.tobytes()).decode()


FORMS = {
    "JSON list": ("json", lambda v: as_json({"id": "a", "embedding": v.tolist()})),
    "JSON, pgvector text": ("json", lambda v: as_json({"id": "a", "embedding": str(v.tolist())})),
    "JSON, base64": ("json", lambda v: as_json({"id": "a", "embedding": as_base64(v)})),
    "Debezium JSON": (
        "json",
        lambda v: as_json({"op": "c", "before": None, "after": {"id": 1, "embedding": v.tolist()}}),
    ),
    "msgpack list": ("msgpack", lambda v: msgpack.packb({"id": "a", "embedding": v.tolist()})),
    "msgpack binary": ("msgpack", lambda v: msgpack.packb({"id": "a", "embedding": v.tobytes()})),
    "raw float32": ("float32", lambda v: v.tobytes()),
}


def microseconds(decode, messages):
    best = float("inf")
    for _ in range(15):
        start = time.process_time()
        for message in messages:
            decode(b"a", message)
        best = min(best, time.process_time() - start)
    return best / len(messages) * 1e6


def plain(key, message):
    return np.array(json.loads(message)["embedding"], np.float32)


def main():
    vectors = np.random.default_rng(0).normal(size=(MESSAGES, DIMENSION)).astype(np.float32) / 20
    baseline = microseconds(plain, [FORMS["JSON list"][1](vector) for vector in vectors])
    print(f"{DIMENSION} numbers a message")
    print(f"{'json.loads + np.array':24}{baseline:7.1f} us")
    for name, (format, encode) in FORMS.items():
        decode = MessageDecoder(Layout(), format).decode
        messages = [encode(vector) for vector in vectors]
        assert np.array_equal(decode(b"a", messages[0])[0].vector, vectors[0])
        cost = microseconds(decode, messages)
        print(f"{name:24}{cost:7.1f} us {baseline / cost:6.1f}x")


if __name__ == "__main__":
    main()
