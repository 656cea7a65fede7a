"""How an engine and a snapshot print, in a terminal and in a notebook.

Printing never builds vectors or FINCH levels, and users' text can neither add markup to a
notebook nor send control codes to a terminal.
"""

from collections.abc import Sequence
from html import escape
from typing import Any

from stream_cluster.base.results import Cluster
from stream_cluster.report.text import likeliest_field, texts_at

_ROWS = 10
_TEXT_LENGTH = 70  # Of the topic and the exemplar together.
_TOPIC_LENGTH = 30
# Jupyter would typeset whatever lies between two dollar signs.
_PLAIN = '<div class="tex2jax_ignore mathjax_ignore">'


def snapshot_html(
    summary: str, clusters: Sequence[Cluster], themes: Sequence[int], text_field: str | None
) -> str:
    body = _cluster_table(clusters, text_field) + "".join(
        map("<p>{}</p>".format, theme_lines(themes))
    )
    return f"{_PLAIN}<p><strong>Snapshot</strong>: {summary}</p>{body}</div>"


def engine_html(settings: dict[str, Any], summary: str, clusters: Sequence[Cluster]) -> str:
    given = escape(", ".join(f"{name}={value!r}" for name, value in settings.items()))
    heading = f"<p><strong>Engine</strong>: {summary}<br><code>{given}</code></p>"
    return f"{_PLAIN}{heading}{_cluster_table(clusters, settings['text_field'])}</div>"


def cluster_lines(
    clusters: Sequence[Cluster],
    limit: int = _ROWS,
    *,
    text_field: str | None = None,
    noun: str = "cluster",
) -> list[str]:
    """The largest clusters, or themes, as a table."""
    rows = _largest(clusters, limit, text_field)
    if len(rows) == 1:
        return []
    rows[0][0], width = noun, max(len(row[2]) for row in rows)
    lines = [
        "  ".join([f"{id:>9}", f"{size:>9}", *(cell.ljust(width) for cell in topic), exemplar])
        for id, size, *topic, exemplar in rows
    ]
    if len(clusters) > limit:
        lines.append(f"  ... and {counted(len(clusters) - limit, f'more {noun}')}")
    return lines


def theme_lines(counts: Sequence[int]) -> list[str]:
    """`counts` has the number of themes in each layer."""
    return [f"Themes, finest layer first: {', '.join(map(str, counts))}"] if counts else []


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _cluster_table(clusters: Sequence[Cluster], text_field: str | None) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        aligned = zip(cells, ("right", "right", "left", "left"), strict=False)
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{to}">{escape(text)}</{tag}>' for text, to in aligned
            )
        )

    if not clusters:
        return ""
    headings, *rows = _largest(clusters, _ROWS, text_field)
    body = "".join(row("td", cells) for cells in rows)
    more = len(clusters) - _ROWS
    footer = f"<p>and {counted(more, 'more cluster')}</p>" if more > 0 else ""
    return f"<table><thead>{row('th', headings)}</thead><tbody>{body}</tbody></table>{footer}"


def _largest(clusters: Sequence[Cluster], limit: int, text_field: str | None) -> list[list[str]]:
    """Headings, then rows. The topic's column is left out if it would be empty."""
    largest = sorted(clusters, key=lambda cluster: (-cluster.size, cluster.id))[:limit]
    metadata = [c.exemplars[0].metadata if c.exemplars else None for c in largest]
    texts = texts_at(metadata, text_field or likeliest_field(metadata))
    rows = [["cluster", "size", "topic", "exemplar"]]
    topics = [_clipped(c.name or ", ".join(c.keywords[:3]), _TOPIC_LENGTH) for c in largest]
    room = _TEXT_LENGTH - max(map(len, topics), default=0)
    for cluster, topic, text in zip(largest, topics, texts, strict=True):
        exemplar = text or ", ".join(repr(exemplar.id) for exemplar in cluster.exemplars)
        rows.append([str(cluster.id), f"{cluster.size:,}", topic, _clipped(exemplar, room)])
    return rows if any(topics) else [[*row[:2], row[3]] for row in rows]


def _clipped(text: str, length: int) -> str:
    shown = printable(text)
    return shown if len(shown) <= length else shown[: length - 3] + "..."
