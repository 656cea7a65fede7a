"""Put the style, the script and, for a report, the data into one file.

Users' text reaches the page only as JSON, with every "<" escaped, and the script only ever sets
it as text. Behind that, the page's policy lets nothing else run or load.
"""

import base64
import hashlib
import os
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

from stream_cluster.report.contents import Contents
from stream_cluster.report.data import encoded, page_data
from stream_cluster.report.text import item_texts
from stream_cluster.state.whole_file import whole_file

_SCRIPTS = (
    *("dom", "canvas", "model", "choice", "search", "csv"),
    *("events", "details", "clusters", "map", "timeline", "themes", "page"),
)
_OFFLINE_SCRIPTS = ("offline",)
_LIVE_SCRIPTS = ("service", "corrections", "review", "live")
_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{}'; "
    "base-uri 'none'; form-action 'none'"
)
_LIVE_POLICY = "; connect-src 'self'; frame-ancestors 'none'"


def write_page(
    contents: Contents, path: str | os.PathLike[str], *, text_field: str | None, title: str | None
) -> None:
    with whole_file(Path(path)) as file:
        data = page_data(contents, text_field)
        if text_field is not None and data["items"]["text"] is None:
            # Raises if no item has the field, and names those that they do have.
            item_texts(list(contents.metadata(np.arange(len(contents.ids)))), text_field)
        json = encoded(data).decode().replace("<", "\\u003c")
        file.write(render(title or "Cluster report", json)[0].encode(errors="replace"))


def render(title: str, json: str | None) -> tuple[str, str]:
    """The page and its content security policy. Without `json`, it is the live page."""
    live = json is None
    names = _SCRIPTS + (_LIVE_SCRIPTS if live else _OFFLINE_SCRIPTS)
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in names)
    policy = _POLICY.format(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode())
    policy += _LIVE_POLICY if live else ""
    template: jinja2.Template = jinja2.Template(_asset("page.html"), autoescape=True)
    style = _asset("report.css")
    html = template.render(
        title=title, live=live, json=json, style=style, script=script, policy=policy
    )
    return html, policy


def _asset(name: str) -> str:
    return (files("stream_cluster.report") / "assets" / name).read_text(encoding="utf-8")
