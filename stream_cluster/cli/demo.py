"""`stream-cluster demo`: handwritten digits as a stream in which kinds of item come and go.

The engine is given pixels only. The true digits name its clusters afterwards, and score them.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from stream_cluster.base.results import Event
    from stream_cluster.base.types import Array
    from stream_cluster.engine.snapshot import Snapshot

_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_WINDOW = 900
_BATCH = 30
_DIGITS_AT_ONCE = 3
_PAUSE_SECONDS = 0.06  # Only on a terminal, so that the eye can follow.
_STYLES = {
    "born": "green",
    "merged": "blue",
    "split": "yellow",
    "expired": "red",
    "emerging": "magenta",
    "spike": "magenta",
}


def demo(
    report: Annotated[
        Path, typer.Option(help="The HTML report that the demo ends with.", metavar="PATH")
    ] = Path("demo-report.html"),
) -> None:
    """Watch clusters being born and expiring. Needs no server and no download."""
    from rich.console import Console

    console = Console(highlight=False, soft_wrap=True)
    console.print(
        "Streaming scikit-learn's handwritten digits. Each digit arrives for a while, then stops.\n"
        f"The engine sees only pixels, keeps the newest {_WINDOW} images and is told no k.\n"
    )
    images, digits = _digits_in_turn()
    snapshot = _stream(images, digits, console)
    _summarise(snapshot, digits, console)
    snapshot.report(report, text_field="digit", title="Handwritten digits, coming and going")
    console.print(f"\nOpen {report.resolve()} in a browser for the report.", markup=False)


def _digits_in_turn() -> tuple[Array, Array]:
    import numpy as np
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    order = np.argsort(digits + np.random.default_rng(0).uniform(0, _DIGITS_AT_ONCE, len(digits)))
    return images[order], digits[order]


def _stream(images: Array, digits: Array, console: Console) -> Snapshot:
    from stream_cluster import Engine

    names: dict[int, str] = {}
    with Engine(window=_WINDOW, n_jobs=1) as engine:
        for start in range(0, len(images), _BATCH):
            stop = min(start + _BATCH, len(images))
            metadata = [{"digit": _NAMES[digit]} for digit in digits[start:stop]]
            update = engine.ingest(images[start:stop], metadata=metadata)
            snapshot = engine.snapshot()
            for cluster in snapshot.clusters:
                names[cluster.id] = _NAMES[_commonest(snapshot, cluster.id, digits)[0]]

            lines = [*_comings_and_goings(digits, start, stop)]
            lines += [_line(event, names) for event in update.events if event.kind in _STYLES]
            for line in lines:
                console.print(f"[dim]{stop:>5,} images[/]  {line}")
            if console.is_terminal:
                time.sleep(_PAUSE_SECONDS)
        return snapshot


def _comings_and_goings(digits: Array, start: int, stop: int) -> Iterator[str]:
    before, now, later = set(digits[:start]), set(digits[start:stop]), set(digits[stop:])
    for digit in sorted(now - before):
        yield f"[dim]stream   the digit {digit} starts arriving[/]"
    for digit in sorted(now - later) if later else ():
        yield f"[dim]stream   the digit {digit} stops[/]"


def _line(event: Event, names: dict[int, str]) -> str:
    def named(cluster: int) -> str:
        return f"cluster {cluster}" + (f" ({names[cluster]})" if cluster in names else "")

    subject, others = named(event.cluster), ", ".join(map(named, event.others))
    what = {
        "born": f"{subject} with {event.size} images",
        "merged": f"{others} into {subject}",
        "split": f"{others} from {subject}",
        "expired": subject,
        "emerging": f"alert: {subject} is new. {event.detail}",
        "spike": f"alert: {subject} is busy. {event.detail}",
    }[event.kind]
    return f"[bold {_STYLES[event.kind]}]{event.kind:<8}[/] {what}"


def _commonest(snapshot: Snapshot, cluster: int, digits: Array) -> tuple[int, float]:
    """A cluster's commonest digit, and its share. Automatic ids are positions in the stream."""
    import numpy as np

    counts = np.bincount(digits[snapshot.ids[snapshot.labels == cluster]])
    return int(counts.argmax()), float(counts.max() / counts.sum())


def _summarise(snapshot: Snapshot, digits: Array, console: Console) -> None:
    import numpy as np
    from rich.columns import Columns
    from sklearn.metrics import adjusted_rand_score

    console.print("\nThe clusters now, each drawn as its centroid:\n")
    shades = " .+#@" if console.options.ascii_only else " ░▒▓█"
    cards = []
    for cluster in sorted(snapshot.clusters, key=lambda cluster: cluster.id):
        digit, share = _commonest(snapshot, cluster.id, digits)
        pixels = np.rint(4 * cluster.centroid / cluster.centroid.max()).astype(int).reshape(8, 8)
        picture = "\n".join("".join(2 * shades[level] for level in row) for row in pixels)
        caption = (
            f"[bold]cluster {cluster.id}[/]\n{cluster.size} images\n{share:.0%} {_NAMES[digit]}"
        )
        cards.append(f"{picture}\n{caption}\n")
    console.print(Columns(cards), soft_wrap=False)

    alone = snapshot.labels < 0
    labels = np.where(alone, -1 - np.arange(len(alone)), snapshot.labels)
    score = adjusted_rand_score(digits[snapshot.ids], labels)
    console.print(
        f"{len(labels)} images in the window, {alone.sum()} of them in no cluster. "
        f"Adjusted Rand index against the true digits: {score:.2f}"
    )
