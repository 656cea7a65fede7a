"""Turn alerts into chat messages. They are printed as the JSON that a Slack webhook takes.

    python examples/alerts_to_chat.py

Names, keywords and quotes are what your users wrote. They go only into `plain_text` blocks, where
`@channel`, `<!here>` and `<https://...|links>` are shown and not obeyed.
"""

import json

import numpy as np

from stream_cluster import Engine

HEADLINES = {"emerging": "New topic", "spike": "Spike"}
USUAL = [
    "parcel is late",
    "refund my order",
    "change my address",
    "invoice is wrong",
    "cancel my plan",
    "coupon has expired",
    "item arrived broken",
    "reset my password",
]
OUTAGE = "checkout crashes <!channel> see <https://example.com|this>"


def chat_message(event):
    about = event.name or ", ".join(event.keywords[:3]) or f"cluster {event.cluster}"
    lines = [f"{HEADLINES[event.kind]}: {about}", event.detail]
    if event.exemplar and event.exemplar.text:
        lines.append(f"For example: {event.exemplar.text}")
    return {
        # Markup is obeyed in this line, which notifications show, so it holds no user's words.
        "text": f"{HEADLINES[event.kind]} in cluster {event.cluster}",
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": line, "emoji": False}}
            for line in lines
        ],
    }


def batches():
    """Stands in for your tickets and their embeddings: an outage, and later a run on refunds."""
    rng, texts = np.random.default_rng(0), [*USUAL, OUTAGE]
    centres = rng.normal(size=(len(texts), 64))
    for number in range(100):
        topics = rng.integers(len(USUAL), size=20)
        if 50 <= number < 55:
            topics[::3] = texts.index(OUTAGE)
        if 85 <= number < 90:
            topics[::2] = texts.index("refund my order")
        vectors = centres[topics] + 0.3 * rng.normal(size=(len(topics), 64))
        yield vectors, [{"text": texts[topic]} for topic in topics]


with Engine(window=5_000) as engine:
    for vectors, metadata in batches():
        for event in engine.ingest(vectors, metadata=metadata).events:
            if event.kind in HEADLINES:
                print(json.dumps(chat_message(event)))
