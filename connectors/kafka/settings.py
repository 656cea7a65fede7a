"""What an operator tells a service on Kafka."""

from stream_cluster.connectors.service.settings import ServiceSettings as KafkaSettings
from stream_cluster.connectors.service.settings import Topics, default_name

__all__ = ["KafkaSettings", "Topics", "default_name"]
