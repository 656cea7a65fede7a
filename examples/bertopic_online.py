"""Online topic modelling: BERTopic names the topics, and the engine finds them with no k.

pip install ".[text]" bertopic
python examples/bertopic_online.py
"""

from pathlib import Path

from bertopic import BERTopic
from bertopic._bertopic import TopicMapper
from bertopic.dimensionality import BaseDimensionalityReduction
from bertopic.vectorizers import OnlineCountVectorizer
from sentence_transformers import SentenceTransformer

from stream_cluster import Engine

embed = SentenceTransformer("all-MiniLM-L6-v2").encode  # The first use downloads 90 MB.
topic_model = BERTopic(
    umap_model=BaseDimensionalityReduction(),  # None: a reducer that learns would move the space.
    hdbscan_model=Engine(),
    vectorizer_model=OnlineCountVectorizer(stop_words="english"),
)
# BERTopic numbers each label it meets after the first batch as a new topic, even -1.
topic_model.topic_mapper_ = TopicMapper([-1])

tickets = Path(__file__).with_name("tickets.txt").read_text(encoding="utf-8").splitlines()
for start in range(0, len(tickets), 40):
    batch = tickets[start : start + 40]
    topic_model.partial_fit(batch, embed(batch))

print(topic_model.get_topic_info()[["Topic", "Count", "Name"]].to_string(index=False))

question = ["My order still hasn't been delivered"]
[topic], _ = topic_model.transform(question, embed(question))
print(f"\n{question[0]!r} belongs in {topic_model.topic_labels_[topic]}")
