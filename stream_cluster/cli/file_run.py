"""One pass of an engine over a data file, with a progress bar and a summary."""

from collections.abc import Iterator
from typing import IO, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from stream_cluster import Engine
from stream_cluster.base.errors import InputError
from stream_cluster.base.types import NOISE, ItemId
from stream_cluster.cli.options import FileJob
from stream_cluster.connectors.files import Rows
from stream_cluster.connectors.files.batches import FileBatches
from stream_cluster.connectors.files.labels import RowLabels
from stream_cluster.connectors.files.output import Rejects
from stream_cluster.connectors.loop import Batch, process
from stream_cluster.report.printing import counted
from stream_cluster.report.text import item_texts

_CLUSTERS_SHOWN = 5
_EXAMPLE_WIDTH = 70


class FileRun:
    def __init__(
        self, job: FileJob, text_field: str | None, rejects_file: IO[bytes] | None = None
    ) -> None:
        self._job, self._text_field = job, text_field
        self.engine = Engine(**job.clustering.engine_settings())
        self.labels = RowLabels()
        self.rejects = Rejects(rejects_file)
        self._notes: list[str] = []
        self._dimension: int | None = None

    def close(self) -> None:
        self.engine.close()
        self.labels.close()

    def read(self, rows: Rows) -> None:
        job, clustering = self._job, self._job.clustering
        set_aside = self.rejects.add if job.reading.skip_bad else None
        batches = FileBatches(rows, job.batch_size, clustering.metric, self._held, set_aside)
        with _progress_bar() as bar:
            process(self.engine, self._watched(batches, rows, bar), self.labels)
        self._notes, self._dimension = rows.notes, batches.dimension
        if self.rejects.count and not self.labels.rows:
            raise InputError(
                f"{rows.name}: every row is bad. The first is {self.rejects.first[0]}."
            )
        if not self.labels.rows:
            raise InputError(f"{rows.name} has no rows with embeddings.")
        # These draw their clusters only now and then, and the last rows should count too.
        if clustering.method != "auto" or clustering.n_clusters is not None:
            self.labels.apply(self.engine.refresh(n_clusters=clustering.n_clusters))

    def _held(self, id: ItemId) -> tuple[Any, Any, Any] | None:
        return self.engine.internal.stored([id]).get(id) if self.labels.rows else None

    def _watched(self, batches: FileBatches, rows: Rows, bar: Progress) -> Iterator[Batch]:
        task = bar.add_task("", total=None, rows=0)
        for batch in batches:
            yield batch
            done = rows.fraction
            bar.update(
                task, total=None if done is None else 1, completed=done, rows=self.labels.rows
            )

    def summary(self, seconds: float) -> list[str]:
        sizes = self.labels.sizes()
        total, loose = self.labels.rows, sizes.pop(NOISE, 0)
        lines = [
            f"Read {counted(total, 'row')} of {counted(self._dimension or 0, 'dimension')} "
            f"in {seconds:.1f} s.",
            f"Found {counted(len(sizes), 'cluster')}; {counted(loose, 'row')} "
            f"({loose / total:.1%}) in none.",
        ]
        if sizes:
            examples = self._examples()
            lines += ["", f"{'cluster':>9}{'rows':>9}  most typical"]
            for cluster, size in list(sizes.items())[:_CLUSTERS_SHOWN]:
                lines.append(f"{cluster:>9}{size:>9,}  {examples.get(cluster, '(expired)')}")
            if len(sizes) > _CLUSTERS_SHOWN:
                lines.append(f"{'':>20}and {len(sizes) - _CLUSTERS_SHOWN:,} more")
            lines.append("")
        return lines + self.remarks()

    def remarks(self) -> list[str]:
        """What was decided for the user, and what was left out."""
        lines = list(self._notes)
        if repeats := self.labels.rows - self.labels.distinct_ids():
            lines.append(f"{counted(repeats, 'row')} replaced an earlier one with the same id.")
        if self.labels.deleted:
            lines.append(f"The input deleted {counted(self.labels.deleted, 'item')}.")
        if self.rejects.count:
            lines.append(f"Set aside {counted(self.rejects.count, 'bad row')}:")
            lines += [f"  {reason}" for reason in self.rejects.first]
            if unlisted := self.rejects.count - len(self.rejects.first):
                lines.append(f"  and {unlisted:,} more")
        return lines

    def _examples(self) -> dict[int, str]:
        typical = {cluster.id: cluster.exemplars[0] for cluster in self.engine.snapshot().clusters}
        kept = [exemplar.metadata for exemplar in typical.values()]
        if self._text_field is not None:
            kept = [{"text": fields.get(self._text_field)} for fields in kept]
        return {
            cluster: _shortened(text or f"id {exemplar.id}")
            for (cluster, exemplar), text in zip(
                typical.items(), item_texts(kept, None), strict=True
            )
        }


def _shortened(text: str) -> str:
    return text if len(text) <= _EXAMPLE_WIDTH else text[: _EXAMPLE_WIDTH - 3] + "..."


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("Clustering"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[rows]:,} rows"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
