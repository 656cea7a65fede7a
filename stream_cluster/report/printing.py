"""How an engine and a snapshot print, in a terminal and in a notebook.

Printing never builds vectors or FINCH levels, and users' text can neither add markup to a
notebook nor send control codes to a terminal.
"""

from collections.abc import Sequence
from html import escape
from typing import Any

from stream_cluster.base.results import Cluster
from stream_cluster.report.text import item_texts

_ROWS = 10
_EXEMPLAR_LENGTH = 70
_HEADINGS = ("cluster", "size", "exemplar")
# Jupyter would typeset whatever lies between two dollar signs.
_PLAIN = '<div class="tex2jax_ignore mathjax_ignore">'


def snapshot_html(summary: str, clusters: Sequence[Cluster]) -> str:
    return f"{_PLAIN}<p><strong>Snapshot</strong>: {summary}</p>{_cluster_table(clusters)}</div>"


def engine_html(settings: dict[str, Any], summary: str, clusters: Sequence[Cluster]) -> str:
    given = escape(", ".join(f"{name}={value!r}" for name, value in settings.items()))
    heading = f"<p><strong>Engine</strong>: {summary}<br><code>{given}</code></p>"
    return f"{_PLAIN}{heading}{_cluster_table(clusters)}</div>"


def cluster_lines(clusters: Sequence[Cluster], limit: int = _ROWS) -> list[str]:
    """The largest clusters as a table."""
    rows = _largest(clusters, limit)
    if not rows:
        return []
    lines = [f"{cluster:>9}  {size:>9}  {text}" for cluster, size, text in [_HEADINGS, *rows]]
    if len(clusters) > limit:
        lines.append(f"  ... and {counted(len(clusters) - limit, 'more cluster')}")
    return lines


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _cluster_table(clusters: Sequence[Cluster]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        aligned = zip(cells, ("right", "right", "left"), strict=True)
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{to}">{escape(text)}</{tag}>' for text, to in aligned
            )
        )

    if not clusters:
        return ""
    body = "".join(row("td", cells) for cells in _largest(clusters, _ROWS))
    more = len(clusters) - _ROWS
    footer = f"<p>and {counted(more, 'more cluster')}</p>" if more > 0 else ""
    return f"<table><thead>{row('th', _HEADINGS)}</thead><tbody>{body}</tbody></table>{footer}"


def _largest(clusters: Sequence[Cluster], limit: int) -> list[tuple[str, str, str]]:
    largest = sorted(clusters, key=lambda cluster: (-cluster.size, cluster.id))[:limit]
    texts = item_texts([c.exemplars[0].metadata if c.exemplars else None for c in largest], None)
    rows = []
    for cluster, text in zip(largest, texts, strict=True):
        shown = printable(text or ", ".join(repr(exemplar.id) for exemplar in cluster.exemplars))
        if len(shown) > _EXEMPLAR_LENGTH:
            shown = shown[: _EXEMPLAR_LENGTH - 3] + "..."
        rows.append((str(cluster.id), f"{cluster.size:,}", shown))
    return rows
