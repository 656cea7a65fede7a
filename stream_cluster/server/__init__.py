"""The HTTP API and the live page (`api`), and the service that needs no Kafka (`local`)."""
