"""One pass of an engine over a data file, with a progress bar and a summary."""

from pathlib import Path
from typing import IO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from stream_cluster import Engine
from stream_cluster.base.errors import InputError
from stream_cluster.base.results import Update
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import NOISE, ItemId
from stream_cluster.cli.options import FileJob
from stream_cluster.connectors.files import Rows
from stream_cluster.connectors.files.batches import FileBatch, FileBatches
from stream_cluster.connectors.files.labels import RowLabels
from stream_cluster.connectors.files.output import Rejects
from stream_cluster.connectors.loop import Outcome, apply
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.engine.spaces.engines import new_engines
from stream_cluster.report.printing import counted
from stream_cluster.report.text import item_texts

_CLUSTERS_SHOWN = 5
_EXAMPLE_WIDTH = 70
_NAME_WIDTH = 24


class FileRun:
    def __init__(self, job: FileJob, rejects_file: IO[bytes] | None = None) -> None:
        self._job, self._text_field = job, job.records.text_field
        settings = job.clustering.engine_settings() | job.limits.values()
        spaced = job.records.space_field is not None
        self.engines = new_engines(spaced, **settings, text_field=self._text_field)
        self.labels = RowLabels()
        self.rejects = Rejects(rejects_file)
        self._notes: list[str] = []
        self._dimension: int | None = None
        self._model: str | None = None
        self._taught = self._untaught = 0

    def close(self) -> None:
        self.engines.close()
        self.labels.close()

    def read(self, rows: Rows) -> None:
        job, clustering = self._job, self._job.clustering
        set_aside = self.rejects.add if job.reading.skip_bad else None
        batches = FileBatches(rows, job.batch_size, self.engines, set_aside)
        with _progress_bar("Embedding" if job.records.embeds else "Clustering") as bar:
            task = bar.add_task("", total=None, rows=0)

            def show_progress() -> None:
                done = rows.fraction
                bar.update(task, total=None if done is None else 1, completed=done, rows=rows.count)

            rows.space, rows.on_progress = job.space, show_progress
            for parts in batches:
                for space, outcome in apply(self.engines, parts).items():
                    self.labels.write(space, parts.get(space), outcome)
                    if space in parts and parts[space].examples:
                        self._teach(space, parts[space], outcome)
                show_progress()
        self._notes, self._dimension, self._model = rows.notes, batches.dimension, batches.model
        if self.rejects.count and not self.labels.rows:
            raise InputError(
                f"{rows.name}: every row is bad. The first is {self.rejects.first[0]}."
            )
        if not self.labels.rows:
            within = "with embeddings" if job.space is None else f"in the space {job.space!r}"
            raise InputError(f"{rows.name} has no rows {within}.")
        if job.label_field is not None and not self._taught + self._untaught:
            raise InputError(f"{rows.name}: no row has a --label-field {job.label_field!r}.")
        drawing = [space for space in self.engines.names() if self.engines.facts(space).is_drawing]
        for space, landed in self.engines.each(_settle, dict.fromkeys(drawing)).items():
            if landed is not None:
                self.labels.apply(space, landed)
        # These draw their clusters only now and then, and the last rows should count too.
        if clustering.method != "auto" or clustering.n_clusters is not None:
            # Too few rows for --n-clusters are an error, but one small space is not.
            asked = None if self.engines.spaced else clustering.n_clusters
            counts = dict.fromkeys(self.engines.names(), asked)
            for space, update in self.engines.each(_refresh, counts).items():
                self.labels.apply(space, update)

    def _teach(self, space: SpaceName, batch: FileBatch, outcome: Outcome) -> None:
        gone = {id for update in outcome.updates for id in update.expired.tolist()}
        stored = {id: name for id, name in batch.examples.items() if id not in gone}
        self._taught += len(stored)
        self._untaught += len(batch.examples) - len(stored)
        if stored:
            try:
                self.labels.apply(space, self.engines.each(_teach, {space: stored})[space])
            except InputError as error:
                raise InputError(f"--label-field {self._job.label_field!r}: {error}") from None

    def categories(self) -> dict[tuple[SpaceName, int], str]:
        """The name of each space's taught clusters."""
        return {
            (space, lesson.cluster): lesson.name
            for space in self.engines.names()
            if (engine := self.engines.get(space)) is not None
            for lesson in engine.lessons()
            if lesson.name is not None and lesson.cluster != NOISE
        }

    def snapshot(self, space: SpaceName) -> Snapshot:
        engine = self.engines.get(space)
        assert engine is not None
        return engine.snapshot()

    def save(self, path: Path) -> None:
        self.engines.capture({} if self._model is None else {"model": self._model}).write(path)

    def summary(self, seconds: float) -> list[str]:
        sizes = {place: size for place, size in self.labels.sizes().items() if place[1] != NOISE}
        total, spaced = self.labels.rows, self.engines.spaced
        loose = total - sum(sizes.values())
        within = f" in {counted(len(self.engines), 'space')}" if spaced else ""
        lines = [
            f"Read {counted(total, 'row')} of {counted(self._dimension or 0, 'dimension')} "
            f"in {seconds:.1f} s.",
            f"Found {counted(len(sizes), 'cluster')}{within}; {counted(loose, 'row')} "
            f"({loose / total:.1%}) in none.",
        ]
        if sizes:
            shown = list(sizes.items())[:_CLUSTERS_SHOWN]
            table = [("space", "cluster", "rows", "most typical")] + [
                (
                    _shortened(space or "", _NAME_WIDTH),
                    str(id),
                    f"{size:,}",
                    self._example(space, id),
                )
                for (space, id), size in shown
            ]
            width = max(len(row[0]) for row in table) if spaced else 0
            lines += ["", *(f"{s[:width]:<{width}}{c:>9}{n:>9}  {text}" for s, c, n, text in table)]
            if len(sizes) > _CLUSTERS_SHOWN:
                lines.append(f"{'':>{20 + width}}and {len(sizes) - _CLUSTERS_SHOWN:,} more")
            lines.append("")
        return lines + self.remarks()

    def remarks(self) -> list[str]:
        """What was decided for the user, and what was left out."""
        lines = list(self._notes)
        if repeats := self.labels.rows - self.labels.distinct_ids():
            lines.append(f"{counted(repeats, 'row')} replaced an earlier one with the same id.")
        if self._taught:
            count = len(self.categories())
            kinds = "1 category" if count == 1 else f"{count:,} categories"
            lines.append(f"{counted(self._taught, 'row')} taught {kinds}.")
        if self._untaught:
            late = counted(self._untaught, "labelled row")
            lines.append(f"{late} expired on arrival, and taught nothing.")
        if self.labels.deleted:
            lines.append(f"The input deleted {counted(self.labels.deleted, 'item')}.")
        if self.rejects.count:
            lines.append(f"Set aside {counted(self.rejects.count, 'bad row')}:")
            lines += [f"  {reason}" for reason in self.rejects.first]
            if unlisted := self.rejects.count - len(self.rejects.first):
                lines.append(f"  and {unlisted:,} more")
        return lines

    def _example(self, space: SpaceName, cluster: int) -> str:
        if name := self.categories().get((space, cluster)):
            return _shortened(f"category: {name}", _EXAMPLE_WIDTH)
        typical = {each.id: each.exemplars[0] for each in self.snapshot(space).clusters}
        if cluster not in typical:
            return "(expired)"
        kept = [exemplar.metadata for exemplar in typical.values()]
        if self._text_field is not None:
            kept = [{"text": fields.get(self._text_field)} for fields in kept]
        text = dict(zip(typical, item_texts(kept, None), strict=True))[cluster]
        return _shortened(text or f"id {typical[cluster].id}", _EXAMPLE_WIDTH)


def _teach(engine: Engine, examples: dict[ItemId, str]) -> Update:
    return engine.teach(list(examples), list(examples.values()))


def _settle(engine: Engine, _: None) -> Update | None:
    return engine.internal.settle()


def _refresh(engine: Engine, n_clusters: int | None) -> Update:
    return engine.refresh(n_clusters=n_clusters)


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def _progress_bar(title: str) -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn(title),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[rows]:,} rows"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
