"""Flags are declared once, keep their released names, and lead --help with what matters."""

import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from stream_cluster.cli import app
from stream_cluster.cli.flags import Group, flag, with_groups

COMMANDS = typer.main.get_command(app).commands
RELEASED = json.loads((Path(__file__).parent / "released_flags.json").read_text())
TEXT_FIELD = {"--text-field": "STREAM_CLUSTER_TEXT_FIELD None"}
SINCE = {
    "cluster": TEXT_FIELD,  # It has gained a variable.
    "report": TEXT_FIELD,
    "run": {"--batch-size": "STREAM_CLUSTER_BATCH_SIZE None"},  # Still 1000 without spaces.
}


@pytest.mark.parametrize("command", RELEASED)
def test_released_flags_keep_their_spellings_variables_and_defaults(command):
    now = {
        " ".join(each.opts): f"{each.envvar} {each.default}" for each in COMMANDS[command].params
    }
    assert now.items() >= (RELEASED[command] | SINCE.get(command, {})).items()


def test_run_keeps_its_released_batch_size_without_spaces(command):
    _, out, _ = command("run --bootstrap-servers 127.0.0.1:1 --input a --output b --print-settings")
    assert json.loads(out)["batch_size"] == 1000


def test_one_field_is_a_flag_and_a_variable_of_every_command_with_its_group():
    class Inner(Group):
        label_field: str = flag("none", "Where the label is.")

    class Outer(Group):
        inner: Inner

    tool = typer.Typer()

    @tool.command()
    @with_groups()
    def direct(inner: Inner):
        print(inner.label_field)

    @tool.command()
    @with_groups(label_field="own")
    def nested(outer: Outer):
        print(outer.inner.label_field)

    def printed(*arguments, **variables):
        return CliRunner().invoke(tool, arguments, env=variables).output.strip()

    assert (printed("direct"), printed("nested")) == ("none", "own")
    for command in ("direct", "nested"):
        assert printed(command, STREAM_CLUSTER_LABEL_FIELD="tag") == "tag"
        assert printed(command, "--label-field", "x", STREAM_CLUSTER_LABEL_FIELD="tag") == "x"


def test_the_first_screen_of_runs_help_is_enough_for_a_first_run():
    shown = CliRunner().invoke(app, ["run", "--help"], terminal_width=78).output
    screen = "\n".join(shown.splitlines()[:20])
    for needed in ("--bootstrap-servers", "--input", "--output", "--state-dir", '"embedding"'):
        assert needed in screen


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_every_flag(command):
    words = CliRunner().invoke(app, [command, "--help"]).output.replace(",", " ").split()
    flags = {name for each in COMMANDS[command].params for name in each.opts if name[0] == "-"}
    assert flags <= set(words)
