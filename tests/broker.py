"""Apache Kafka itself on loopback, for the tests, the example and benchmarks: one node, or three.

It needs Java 17, and Maven once, to fetch the jars into .kafka/.
`python -m tests.broker` runs one until interrupted.
"""

import base64
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from kafka import KafkaAdminClient
from kafka.errors import KafkaError
from kafka.protocol.admin.client_quotas import AlterClientQuotasRequest

VERSION = "4.4.0"
CACHE = Path(__file__).resolve().parents[1] / ".kafka" / VERSION
PASSWORDS = {"admin": "admin-secret", "limited": "limited-secret"}

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""

# The optimising compiler and a parallel collector would take the cores that the service needs.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def available():
    return bool(shutil.which("java") and ((CACHE / "lib").is_dir() or shutil.which("mvn")))


def jars():
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):
        if not (CACHE / "lib").is_dir():
            (CACHE / "pom.xml").write_text(POM)
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            _run(["mvn", "-B", "-q", *goal, "-DoutputDirectory=partial"], cwd=CACHE)
            (CACHE / "partial").rename(CACHE / "lib")
    return str(CACHE / "lib" / "*")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in sockets:
            listener.bind(("127.0.0.1", 0))
        return [listener.getsockname()[1] for listener in sockets]


def make_certificate(folder):
    """A self-signed one for 127.0.0.1, with key.pem beside it."""
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    _run([*request, *subject, "-keyout", "key.pem", "-out", "certificate.pem"], cwd=folder)
    return folder / "certificate.pem"


def _run(command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def _new_cluster_id():
    return base64.urlsafe_b64encode(b"k" + uuid.uuid4().bytes[1:]).decode().rstrip("=")


class _Reachable:
    """What a test may ask of one node or of a cluster, given its `address`."""

    replicas = 1

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address.split(","))

    def create_topic(self, name, partitions=1, replicas=None, **configs):
        """Write dots in a config's name as underscores."""
        topic = {
            "num_partitions": partitions,
            "replication_factor": replicas or self.replicas,
            "configs": {key.replace("_", "."): str(value) for key, value in configs.items()},
        }
        with closing(self.admin()) as admin:
            admin.create_topics({name: topic}, wait_for_metadata=True)

    def limit_produce_rate(self, client_id, bytes_per_second):
        """Set a quota, for which the admin client has no call."""
        entry = AlterClientQuotasRequest.EntryData
        quota = entry(
            entity=[entry.EntityData(entity_type="client-id", entity_name=client_id)],
            ops=[entry.OpData(key="producer_byte_rate", value=bytes_per_second, remove=False)],
        )
        request = AlterClientQuotasRequest(entries=[quota], validate_only=False)
        with closing(self.admin()) as admin:

            async def send():
                return await admin._manager.send(request)

            assert admin._manager.run(send).entries[0].error_code == 0


class Broker(_Reachable):
    """With `secure`, `secure_address` also takes SASL over TLS and enforces ACLs."""

    def __init__(self, *, secure=False, heap_mb=768):
        self._secure, self._heap_mb = secure, heap_mb
        self._process = None
        self._ports = free_ports(3)
        self.address = f"127.0.0.1:{self._ports[0]}"
        self.secure_address = f"127.0.0.1:{self._ports[2]}"
        self.controller_address = f"127.0.0.1:{self._ports[1]}"
        self.cluster_id = _new_cluster_id()
        self.overrides = {}  # Of server.properties.

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="stream-cluster-kafka-"))
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        if not (self.folder / "data").exists():
            self._format()
        log = self.folder / "broker.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [*self._java(), "kafka.Kafka", "server.properties"],
                cwd=self.folder,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + 180
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, KafkaError):
                socket.create_connection(("127.0.0.1", self._ports[0])).close()
                self.admin().close()
                return
            time.sleep(0.1)
        raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-4000:]}")

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def wipe(self):
        """Kill it and lose its messages. It keeps its copy of the cluster's metadata."""
        self.kill()
        shutil.rmtree(self.folder / "data")

    @contextmanager
    def frozen(self):
        """It accepts connections and answers nothing, as a hung machine does."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    @property
    def pid(self):
        return self._process.pid

    def _java(self):
        heap = [f"-Xms{self._heap_mb // 3}m", f"-Xmx{self._heap_mb}m"]
        return [*JAVA, *heap, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars()]

    def _format(self):
        properties = self._properties() | (self._security() if self._secure else {})
        lines = (f"{key}={value}\n" for key, value in (properties | self.overrides).items())
        (self.folder / "server.properties").write_text("".join(lines))
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={self.cluster_id}"]
        tool += ["--config", "server.properties", "--ignore-formatted"]
        _run([*self._java(), *tool], cwd=self.folder)

    def _properties(self):
        controller = self.controller_address
        clients = f"PLAINTEXT://{self.address}"
        if self._secure:
            clients += f",SASL_SSL://{self.secure_address}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"{clients},CONTROLLER://{controller}",
            "advertised.listeners": clients,
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "log.dirs": "data",
            "metadata.log.dir": "metadata",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.min.session.timeout.ms": 500,
            "group.initial.rebalance.delay.ms": 0,
            # A killed broker may register again only once its old session has lapsed.
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
        }

    def _security(self):
        self.certificate = make_certificate(self.folder)
        key = (self.folder / "key.pem").read_text()
        (self.folder / "keystore.pem").write_text(key + self.certificate.read_text())
        users = " ".join(f'user_{name}="{password}"' for name, password in PASSWORDS.items())
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "keystore.pem",
            "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
            # Unsigned tokens. A connection must show a new one before its own expires.
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker";'
            ),
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin",
        }


class Cluster(_Reachable):
    """Three `nodes` with Kafka's stock replication settings. Any one may be down at a time."""

    replicas = 3

    def __init__(self):
        self.nodes = [Broker(heap_mb=256) for _ in range(3)]
        self.address = ",".join(node.address for node in self.nodes)
        voters = ",".join(f"{n}@{node.controller_address}" for n, node in enumerate(self.nodes))
        for number, node in enumerate(self.nodes):
            node.cluster_id = self.nodes[0].cluster_id
            node.overrides = {
                "node.id": number,
                "controller.quorum.voters": voters,
                "offsets.topic.replication.factor": 3,
                "transaction.state.log.replication.factor": 3,
                "transaction.state.log.min.isr": 2,
            }

    def __enter__(self):
        with ExitStack() as stack:
            with ThreadPoolExecutor(3) as pool:  # None is ready until two are running.
                list(pool.map(stack.enter_context, self.nodes))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def leader(self, topic, partition=0):
        (found,) = (p for p in self._partitions([topic]) if p["partition_index"] == partition)
        return self.nodes[found["leader_id"]]

    def in_sync(self):
        """Whether every replica has caught up, so that another node may fail."""
        return all(len(p["isr_nodes"]) == len(p["replica_nodes"]) for p in self._partitions(None))

    def _partitions(self, topics):
        with closing(self.admin()) as admin:
            return [p for topic in admin.describe_topics(topics) for p in topic["partitions"]]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # Unwinding kills Java.
    with suppress(KeyboardInterrupt), Broker() as broker:
        print(f"Kafka {VERSION} is listening on {broker.address}. Ctrl-C stops it.", flush=True)
        broker._process.wait()
