"""Embed raw sentences, cluster them as they come, and write a report.

    pip install ".[text]"
    python examples/sentences.py [FILE]

FILE has one sentence per line. The default, tickets.txt, holds support tickets on ten topics.
They are model-written: no customer wrote them.
"""

import sys
from pathlib import Path

from sentence_transformers import SentenceTransformer

from stream_cluster import Engine

embed = SentenceTransformer("all-MiniLM-L6-v2").encode  # The first use downloads 90 MB.
path = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("tickets.txt")
sentences = [line for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]

with Engine() as engine:
    for start in range(0, len(sentences), 32):
        batch = sentences[start : start + 32]
        engine.partial_fit(embed(batch), metadata=[{"text": text} for text in batch])

    snapshot = engine.snapshot()
    print(snapshot)

    question = "My order still hasn't been delivered"
    print(f"\n{question!r} belongs in cluster {engine.predict(embed([question]))[0]}")

snapshot.report("sentences-report.html", title=path.name)
print("Wrote sentences-report.html")
