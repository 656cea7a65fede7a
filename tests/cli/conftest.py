import io
import sys

import pytest

from stream_cluster.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `stream-cluster`, and gives the exit code, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def command(arguments, stdin=b""):
        words = arguments.split() if isinstance(arguments, str) else arguments
        monkeypatch.setattr(sys, "argv", ["stream-cluster", *words])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return command
