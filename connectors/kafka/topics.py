"""The topics a service needs: find them, or create them with the right retention."""

import logging
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource
from kafka.errors import KafkaError

from stream_cluster.connectors.kafka.clients import BrokerError, Clients, patiently
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.service.journal import PART_BYTES

MOST_REPLICAS = 3

_DAY_MS = 86_400_000
_USUAL_MESSAGE_BYTES = 1_048_588
_JOURNAL_BYTES = PART_BYTES + 1_000  # With the key and Kafka's headers.
_KEPT_A_MONTH = {"cleanup.policy": "delete", "retention.ms": 30 * _DAY_MS}
# A drop's time places it among the input, so it must not come from the clock of someone's laptop.
_CORRECTIONS = _KEPT_A_MONTH | {"message.timestamp.type": "LogAppendTime"}
# Readers get a week to see every message; after that, each id's last one is enough.
_OUTPUT = {"cleanup.policy": "compact", "min.compaction.lag.ms": 7 * _DAY_MS}
# The service trims its journal itself. Small segments let the broker free what was trimmed.
_JOURNAL = {
    "cleanup.policy": "delete",
    "retention.ms": -1,
    "retention.bytes": -1,
    "segment.bytes": 128 << 20,
    "segment.ms": _DAY_MS,
}

_REFUSED_SETTING = (
    errors.InvalidConfigurationError,
    errors.PolicyViolationError,
    errors.InvalidRequestError,
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Layout:
    """Some topics' partitions, and their ids, which reveal a topic that was made anew."""

    partitions: dict[str, list[int]]
    ids: dict[str, str]

    @classmethod
    def of(cls, topics: dict[str, Any]) -> "Layout":
        return cls(
            {name: list(range(len(topic["partitions"]))) for name, topic in topics.items()},
            {name: str(t["topic_id"]) for name, t in topics.items() if t.get("topic_id")},
        )


@dataclass(frozen=True, slots=True)
class TopicFacts:
    read: Layout  # Of the input and the corrections.
    journal_id: str | None
    dead_letter_bytes: int
    batch_bytes: int  # The largest record batch that all the published topics take.


def prepare_topics(clients: Clients, settings: KafkaSettings) -> TopicFacts:
    def prepare() -> TopicFacts:
        with closing(clients.admin()) as admin:
            return _prepare(admin, settings, clients.address)

    return patiently(prepare)


def _prepare(admin: KafkaAdminClient, settings: KafkaSettings, address: str) -> TopicFacts:
    topics = settings.topics
    if not (found := describe(admin, [topics.input])):
        raise BrokerError(
            f"The input topic {topics.input!r} does not exist at {address}, or this user may not "
            "see it. Check the name, or create it: `stream-cluster produce` does."
        )
    replicas = settings.replication_factor or min(_replicas(found[topics.input]), MOST_REPLICAS)
    letter_bytes = _message_bytes(_configs(admin, topics.input)) * 3 // 2  # Base64 adds a third.
    wanted = {
        topics.output: (len(found[topics.input]["partitions"]), _OUTPUT),
        topics.events: (1, _KEPT_A_MONTH),
        topics.dead_letters: (1, _KEPT_A_MONTH | {"max.message.bytes": letter_bytes}),
        topics.corrections: (1, _CORRECTIONS),
        topics.journal: (1, _JOURNAL),
    }
    create_missing(admin, wanted, replicas)

    found = describe(admin, [topics.input, *wanted])
    if unseen := wanted.keys() - found.keys():
        raise errors.UnknownTopicOrPartitionError(", ".join(unseen))
    for name in wanted:
        if _replicas(found[name]) < replicas:
            _log.warning(
                "%s has fewer than %d replicas, so a broker's disk can take messages with it. Add "
                "replicas with kafka-reassign-partitions.sh.",
                *(name, replicas),
            )
    if len(found[topics.journal]["partitions"]) > 1:
        _log.warning(
            "%s has several partitions. Only the first is used, and a replica that joins may "
            "take the work from another.",
            topics.journal,
        )
    _check_journal(_configs(admin, topics.journal), topics.journal)
    published = (topics.output, topics.events, topics.dead_letters)
    limits = {name: _message_bytes(_configs(admin, name)) for name in published}
    return TopicFacts(
        read=Layout.of({name: found[name] for name in (topics.input, topics.corrections)}),
        journal_id=Layout.of(found).ids.get(topics.journal),
        dead_letter_bytes=limits[topics.dead_letters],
        batch_bytes=min(limits.values()),
    )


def describe(admin: KafkaAdminClient, names: list[str]) -> dict[str, Any]:
    """Those of the topics that exist and that this user may see."""
    return {topic["name"]: topic for topic in admin.describe_topics(names) if topic["partitions"]}


def _replicas(topic: dict[str, Any]) -> int:
    return min(len(partition["replica_nodes"]) for partition in topic["partitions"])


def create_missing(
    admin: KafkaAdminClient, wanted: dict[str, tuple[int, dict[str, Any]]], replicas: int
) -> None:
    """`wanted` gives each topic's partition count and configuration."""
    existing, refusals = describe(admin, list(wanted)), []
    missing = [name for name in wanted if name not in existing]
    for name in missing:
        partitions, configs = wanted[name]
        # With three replicas, every write is on two disks and one broker may still be down.
        configs = {"min.insync.replicas": 2 if replicas > 2 else 1} | configs
        if refusal := _create(admin, name, partitions, replicas, configs):
            needs = "".join(f" --config {key}={value}" for key, value in configs.items())
            shape = f"--partitions {partitions} --replication-factor {replicas}"
            refusals.append(f"\n  --topic {name} {shape}{needs}\n    ({refusal})")
    if refusals:
        raise BrokerError(
            "These topics are missing and could not be created. Create them with "
            f"kafka-topics.sh --create, or grant this user access:{''.join(refusals)}"
        )
    if missing:
        admin.wait_for_topics(missing, timeout_ms=30_000)
        _log.info("Created %s.", ", ".join(missing))


def _create(
    admin: KafkaAdminClient, name: str, partitions: int, replicas: int, configs: dict[str, Any]
) -> KafkaError | None:
    """Create a topic with those of `configs` that the broker allows; or return its refusal."""

    def attempt(keys: Iterable[str], *, validate_only: bool = False) -> KafkaError | None:
        topic = {
            "num_partitions": partitions,
            "replication_factor": replicas,
            "configs": {key: str(configs[key]) for key in keys},
        }
        reply = admin.create_topics({name: topic}, validate_only=validate_only, raise_errors=False)
        (result,) = reply["topics"]
        kind = errors.for_code(result["error_code"])
        if kind in (errors.NoError, errors.TopicAlreadyExistsError):
            return None
        if issubclass(kind, errors.RetriableError):
            raise kind(result.get("error_message"))
        return kind(result.get("error_message"))

    if isinstance(refusal := attempt(configs), _REFUSED_SETTING):
        allowed: list[str] = []
        for key in configs:
            if attempt([*allowed, key], validate_only=True) is None:
                allowed.append(key)
        if (refusal := attempt(allowed)) is None:
            left_out = ", ".join(f"{key}={configs[key]}" for key in configs if key not in allowed)
            _log.warning("The broker refused %s for %s, which has its defaults.", left_out, name)
    return refusal


def _configs(admin: KafkaAdminClient, topic: str) -> dict[str, str]:
    found = {}
    with suppress(errors.AuthorizationError):
        found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
    if not (entries := found.get("topic", {}).get(topic, {})):
        _log.warning(
            "Cannot check the settings of %s, and assuming that they are fit. Grant this user "
            "DescribeConfigs on it.",
            topic,
        )
    return {key: entry["value"] for key, entry in entries.items()}


def _message_bytes(configs: dict[str, str]) -> int:
    return int(configs.get("max.message.bytes", _USUAL_MESSAGE_BYTES))


def _check_journal(configs: dict[str, str], journal: str) -> None:
    if (limit := _message_bytes(configs)) < _JOURNAL_BYTES:
        raise BrokerError(
            f"{journal} has max.message.bytes={limit}, too little for the journal's records. "
            f"Raise it to {_JOURNAL_BYTES} or more."
        )
    if "compact" in configs.get("cleanup.policy", ""):
        _log.warning(
            "%s is compacted, so it may never be trimmed. Set cleanup.policy=delete.", journal
        )
    for key in ("retention.ms", "retention.bytes"):
        if configs.get(key, "-1") != "-1":
            _log.warning(
                "%s has %s=%s, so the broker may delete what recovery needs. Set it to -1.",
                *(journal, key, configs[key]),
            )
