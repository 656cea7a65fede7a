"""Requests generated from the OpenAPI description, valid and not, get no 500."""

import os
import subprocess
import sys

from stream_cluster.connectors.decoding import Layout
from tests.server.running import served
from tests.support import blob

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
EXAMPLES = os.environ.get("SCHEMA_EXAMPLES", "15")  # For each route.


def test_no_request_is_a_server_error(tmp_path):
    """Two dimensions and small ids, so that generated requests often reach the engine."""
    vectors = [row for topic in range(3) for row in blob(topic, 20, dimension=2).tolist()]
    with served(tmp_path / "state", layout=Layout()) as client:
        client.post("/api/items", [{"id": n, "embedding": v} for n, v in enumerate(vectors)])
        command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()"]
        command += ["run", f"{client.url}/openapi.json", "--seed", "0", "--checks", CHECKS]
        command += ["--max-examples", EXAMPLES, "--phases", "coverage,fuzzing"]
        command += ["--suppress-health-check", "all", "--request-timeout", "120"]
        environment = os.environ | {"NO_PROXY": "127.0.0.1"}
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        print(run.stdout, run.stderr)
        assert run.returncode == 0
        assert client.is_well()
