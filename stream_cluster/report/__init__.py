"""One self-contained page about a snapshot. Python works out the data; `assets/` draws it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_cluster.engine.snapshot import Snapshot


def write_report(
    snapshot: Snapshot,
    path: str | os.PathLike[str],
    *,
    text_field: str | None = None,
    title: str | None = None,
) -> None:
    from stream_cluster.report.contents import from_snapshot
    from stream_cluster.report.page import write_page

    write_page(from_snapshot(snapshot), path, text_field=text_field, title=title)
