"""Put the data, the style and the script into one file.

Users' text reaches the page only inside the JSON block, with every "<" escaped, and the script
only ever sets it as text. Behind that, the page's policy lets nothing else run or load.
"""

import base64
import hashlib
import os
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np
import orjson

from stream_cluster.report.contents import Contents
from stream_cluster.report.data import page_data
from stream_cluster.state.whole_file import whole_file

_SCRIPTS = ("shared.js", "map.js", "clusters.js", "hierarchy.js", "timeline.js", "main.js")


def write_page(
    contents: Contents, path: str | os.PathLike[str], *, text_field: str | None, title: str | None
) -> None:
    with whole_file(Path(path)) as file:
        file.write(_page(contents, text_field, title).encode(errors="replace"))


def _page(contents: Contents, text_field: str | None, title: str | None) -> str:
    data = page_data(contents, text_field)
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    encoded = orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    template: jinja2.Template = jinja2.Template(_asset("page.html"), autoescape=True)
    return template.render(
        title=title or "Cluster report",
        facts=_facts(contents),
        data=data,
        json=encoded.replace("<", "\\u003c"),
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _facts(contents: Contents) -> list[str]:
    facts = []
    if contents.timestamps is not None and np.isfinite(contents.timestamps).any():
        first, last = np.nanmin(contents.timestamps), np.nanmax(contents.timestamps)
        facts.append(f"{_minute(first)} to {_minute(last)} UTC")
    if contents.dimension:
        facts.append(f"{contents.dimension:,} dimensions, {contents.metric} distance")
    return [*facts, f"written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"]


def _minute(seconds: float) -> str:
    return str(np.datetime64(int(seconds // 60), "m")).replace("T", " ")


def _asset(name: str) -> str:
    return (files("stream_cluster.report") / "assets" / name).read_text(encoding="utf-8")
