"""`stream-cluster review`: ask a person the engine's questions in the terminal."""

import shutil
import textwrap
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.cli.flags import with_groups
from stream_cluster.cli.kafka_options import Broker, CorrectionsTopic
from stream_cluster.cli.options import OneSpace

if TYPE_CHECKING:
    from stream_cluster.base.types import ItemId
    from stream_cluster.engine.engine import Engine

Correction = dict[str, Any]  # As the corrections topic carries it.

_PROMPT = "Same cluster? [y]es, [n]o, [s]kip, [u]ndo, [q]uit: "
_REPLIES = {
    spelling: word for word in ("yes", "no", "skip", "undo", "quit") for spelling in (word, word[0])
}
_MOST_FIELDS = 20
_MOST_CHARACTERS = 1000
_SECONDS_BETWEEN_SAVES = 60.0


@with_groups(bootstrap_servers=None)
def review(
    source: Annotated[
        Path, typer.Argument(help="A checkpoint, or a service's state folder (even one in use).")
    ],
    questions: Annotated[
        int, typer.Option("--questions", "-n", help="Stop after N answers.", min=1, metavar="N")
    ] = 50,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Save the corrected checkpoint here.", show_default="in place"
        ),
    ] = None,
    space: OneSpace = None,
    *,
    broker: Broker,
    corrections: CorrectionsTopic,
) -> None:
    """Answer "same cluster?" about the pairs of items most worth asking about.

    Answers about a service go to it through Kafka, so give its --bootstrap-servers.
    """
    from stream_cluster.cli.saved import chosen_engine, open_engines
    from stream_cluster.report.printing import counted

    folder, engines, extra = open_engines(source)
    with closing(engines):
        engine = chosen_engine(engines, space, source)
        if "service" not in extra or output is not None:
            if corrections.corrections_topic is not None:
                raise InputError(
                    "--corrections-topic sends answers to a service. Give that service's "
                    "--state-dir, without --output."
                )
            kept = {name: value for name, value in extra.items() if name != "service"}
            saver = _Saver(engine, lambda: engines.capture(kept).write(output or folder))
            if output is not None:
                engines.capture(kept).write(output)  # Finds a bad path before anyone has answered.
            try:
                count = _interview(engine, questions, saver.note)
            finally:
                saver.save()
            typer.echo(f"Saved {counted(count, 'answer')} to {output or folder}.")
            return
        if not broker.bootstrap_servers:
            raise InputError(
                f"{source} belongs to a service, which takes answers through Kafka. Pass "
                "--bootstrap-servers, or --output to correct a copy instead."
            )
        topic = corrections.corrections_topic or _topic_of(extra["service"])
        count = _interview(engine, questions, _sender(broker, topic, space))
        typer.echo(
            f"Sent {counted(count, 'answer')} to {topic}. "
            "Any that the service refuses go to its dead-letter topic."
        )


class _Saver:
    """A large checkpoint is too slow to write after every answer."""

    def __init__(self, engine: "Engine", write: Callable[[], None]) -> None:
        self._engine, self._write = engine, write
        self._saved_sequence, self._due = engine.sequence, time.monotonic()

    def note(self, _: Correction) -> None:
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        if self._engine.sequence != self._saved_sequence:
            self._write()
            self._saved_sequence = self._engine.sequence
            self._due = time.monotonic() + _SECONDS_BETWEEN_SAVES


def _topic_of(service: dict[str, Any]) -> str:
    topics = [str(topic) for topic in service["topic_ids"] if topic.endswith("-corrections")]
    if len(topics) != 1:
        raise InputError("Name the service's corrections topic with --corrections-topic.")
    return topics[0]


def _sender(broker: Broker, topic: str, space: str | None) -> Callable[[Correction], None]:
    from stream_cluster.connectors.kafka.feed import send_corrections

    clients = broker.clients()
    send_corrections(clients, topic, [])  # Finds a bad address before anyone has answered.
    address = {} if space is None else {"space": space}
    return lambda correction: send_corrections(clients, topic, [correction | address])


def _interview(engine: "Engine", limit: int, keep: Callable[[Correction], None]) -> int:
    """Each answer is applied to `engine` at once, so that it shapes the next question."""
    from stream_cluster.report.printing import counted

    answered: list[tuple[ItemId, ItemId]] = []
    skipped: set[frozenset[ItemId]] = set()
    pair = None
    while len(answered) < limit:
        if pair is None:
            fresh = (p for p in engine.questions(len(skipped) + 1) if frozenset(p) not in skipped)
            if (pair := next(fresh, None)) is None:
                typer.echo("\nThere is nothing more to ask.")
                break
        typer.echo(f"\nQuestion {len(answered) + 1} of {limit}")
        _show(engine, pair)
        reply = _reply(can_undo=bool(answered))
        if reply == "quit":
            break
        if reply == "skip":
            skipped.add(frozenset(pair))
            pair = None
        elif reply == "undo":
            pair = answered.pop()
            engine.withdraw(*pair)
            keep({"op": "withdraw", "a": pair[0], "b": pair[1]})
        else:
            update = engine.answer(*pair, same=reply == "yes")
            keep({"op": "answer", "a": pair[0], "b": pair[1], "same": reply == "yes"})
            typer.echo(f"{counted(len(update.reassignments), 'item')} moved.")
            answered.append(pair)
            pair = None
    return len(answered)


def _reply(can_undo: bool) -> str:
    while True:
        try:
            reply = _REPLIES.get(input(_PROMPT).strip().lower())
        except (EOFError, KeyboardInterrupt):
            typer.echo()
            return "quit"
        if reply == "undo" and not can_undo:
            typer.echo("There is nothing to undo.")
        elif reply is not None:
            return reply


def _show(engine: "Engine", pair: tuple["ItemId", "ItemId"]) -> None:
    """Ids and metadata are users' text: escaped and indented, so they cannot pose as ours."""
    from stream_cluster.report.printing import printable

    stored, width = engine.internal.stored(list(pair)), max(40, shutil.get_terminal_size().columns)
    for letter, item in zip("AB", pair, strict=True):
        typer.echo(f"  {letter}  id {printable(_cut(repr(item)))}")
        for line in _lines(stored[item][1]):
            shown = printable(" ".join(_cut(line).split()))
            typer.echo(
                textwrap.fill(shown, width, initial_indent=" " * 5, subsequent_indent=" " * 7)
            )


def _lines(metadata: Any) -> list[str]:
    if not isinstance(metadata, dict):
        return ["(no metadata)" if metadata is None else str(metadata)]
    lines = [f"{name}: {value}" for name, value in list(metadata.items())[:_MOST_FIELDS]]
    if len(metadata) > _MOST_FIELDS:
        lines.append(f"... and {len(metadata) - _MOST_FIELDS:,} more fields")
    return lines


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "..."
