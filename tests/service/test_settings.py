"""Flags, variables and a TOML file; mistakes in them; and secrets. No broker is needed."""

import json

import pytest

from stream_cluster import InputError

FLAGS = ["--bootstrap-servers", "127.0.0.1:9092", "--input", "a", "--output", "b"]
SECRET = "hunter2 #$'"
SAMPLE = f"""\
bootstrap-servers = ["127.0.0.1:9092", "127.0.0.1:9093"]
input = "tickets"
output = "clusters"
window = 250_000
granularity = 1.5
publish-expired = true
keep = ["title", "résumé"]

[kafka]
security_protocol = "SASL_SSL"
sasl_mechanism = "SCRAM-SHA-512"
sasl_plain_username = "clusterer"
sasl_plain_password = "{SECRET}"
"""


@pytest.fixture
def settings(service, capsys, tmp_path):
    """What `run` makes of its flags and of a file with this content. It connects to nothing."""

    def printed(*flags, file=None):
        if file is not None:
            (tmp_path / "run.toml").write_bytes(file.encode() if isinstance(file, str) else file)
            flags = (*flags, "--config", tmp_path / "run.toml")
        service(["run", *flags, "--print-settings"])
        return json.loads(capsys.readouterr().out)

    return printed


def test_a_file_sets_what_flags_set(settings):
    found = settings(file=SAMPLE)
    assert found["bootstrap_servers"] == "127.0.0.1:9092,127.0.0.1:9093"
    assert (found["window"], found["granularity"], found["publish_expired"]) == (250_000, 1.5, True)
    assert found["keep"] == ["title", "résumé"]
    assert found["name"] == "stream-cluster.tickets.clusters"
    assert found["kafka"]["sasl_mechanism"] == "SCRAM-SHA-512"


def test_flags_beat_variables_which_beat_the_file(settings, monkeypatch):
    monkeypatch.setenv("STREAM_CLUSTER_WINDOW", "7")
    monkeypatch.setenv("STREAM_CLUSTER_KAFKA_SASL_PLAIN_USERNAME", "variable")
    found = settings(file=SAMPLE)
    assert (found["window"], found["kafka"]["sasl_plain_username"]) == (7, "variable")
    found = settings("--window", 8, "-X", "sasl.username=flag", file=SAMPLE)
    assert (found["window"], found["kafka"]["sasl_plain_username"]) == (8, "flag")


def test_variables_alone_are_enough(settings, monkeypatch):
    for flag, value in zip(FLAGS[::2], FLAGS[1::2], strict=True):
        monkeypatch.setenv("STREAM_CLUSTER_" + flag[2:].replace("-", "_").upper(), value)
    assert settings() == settings(*FLAGS)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SAMPLE,
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.rstrip(),
        SAMPLE.replace("publish-expired", "PUBLISH_EXPIRED"),
        SAMPLE.replace("250_000", '"250000"'),
        SAMPLE.replace('["title", "résumé"]', '"title, résumé"'),
        SAMPLE.replace('security_protocol = "SASL_SSL"', 'security.protocol = "sasl_ssl"'),
    ],
    ids=["mark", "crlf", "no last newline", "capitals", "quoted", "commas", "java names"],
)
def test_a_file_as_people_save_it_means_the_same(settings, saved):
    assert settings(file=saved) == settings(file=SAMPLE)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (SAMPLE.encode("utf-16"), "not UTF-8"),
        (SAMPLE.encode("cp1252"), "not UTF-8"),
        (SAMPLE.replace('"tickets"', "\u201ctickets\u201d"), "line 2.*straight quotes"),
        (SAMPLE.replace("1.5", "1,5"), "line 5"),
        (SAMPLE.replace(f'"{SECRET}"', SECRET), "line 13"),
        (SAMPLE.replace("window", "windwo"), "Did you mean window"),
        (SAMPLE.replace("250_000", "2.5"), "window: .*integer"),
        (SAMPLE.replace("250_000", "true"), "window needs a value"),
        (SAMPLE.replace("250_000", "[1, 2]"), "one value"),
        (SAMPLE.replace("sasl_plain_password", "sasl_pasword"), "Did you mean sasl_password"),
        (SAMPLE.replace('"clusterer"', '""'), "needs the Kafka option sasl_plain_username"),
        (SAMPLE + "window = 5", r"Move it above \[kafka\]"),
        (SAMPLE + "[engine]\nmetric = 'cosine'", "Put metric at the top"),
        ("metric = 'manhattan'\n" + SAMPLE, "metric: 'manhattan' is not one of"),
        ("state-dir = ''\n" + SAMPLE, "state-dir is empty"),
        ("publish_expired = false\n" + SAMPLE, "set twice"),
        ("new-generation = true\n" + SAMPLE, "cannot be set in a file"),
        ("#" * 2**21, "larger than 1 MiB"),
    ],
    ids=lambda value: value[:20] if len(value) < 60 else "",
)
def test_a_mistake_in_the_file_is_named_and_the_password_is_not(settings, saved, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        settings(file=saved)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--output", "a"], "both the input topic and the output topic"),
        (["--output", "b c"], "not a legal Kafka name"),
        (["--bootstrap-servers", "sasl://me:hunter2@127.0.0.1:9092"], "HOST:PORT"),
        (["--export-items", 5], "needs --export-dir"),
        (["--checkpoint-items", 5], "needs --state-dir"),
        (["--ray-address", "auto"], "needs --shards"),
        (["--max-time-ahead", "nan"], "seconds above 0"),
        (["--granularity", 0], "positive number"),
        (["-X", "hunter2"], "NAME=VALUE"),
        (["-X", "acks=0"], "set by stream-cluster itself"),
        (["-X", "linger_ms=hunter2"], "whole number"),
        (["-X", "sasl_plain_password=hunter2"], "no effect while security_protocol is PLAINTEXT"),
        (["-X", "security_protocol=SSL", "-X", "ssl_cafile=missing.pem"], "cannot be read"),
    ],
)
def test_a_mistake_in_the_flags_is_refused_before_connecting(settings, flags, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        settings(*FLAGS, *flags)
    assert "hunter2" not in str(refusal.value)


def test_shards_reach_the_engines_settings(service, monkeypatch):
    calls = []
    monkeypatch.setattr("stream_cluster.sharding.connection.connect", calls.append)
    monkeypatch.setattr(
        "stream_cluster.connectors.kafka.service.serve",
        lambda given, *_: calls.append(given.engine),
    )
    service(["run", *FLAGS, "--shards", 3, "--ray-address", "auto"])
    address, engine = calls
    assert (address, engine["shards"], engine["ray_address"]) == ("auto", 3, "auto")


def test_printed_settings_hide_passwords(settings):
    registry = ("--format", "avro", "--schema-registry", "http://me:hunter2@127.0.0.1:8081")
    assert "hunter2" not in json.dumps(settings(*registry, file=SAMPLE))
