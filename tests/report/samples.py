"""Contents made by hand, so that the page's tests do not depend on what a method decides."""

from dataclasses import replace

import numpy as np

from stream_cluster.base.results import Cluster, Event, Exemplar, Quote
from stream_cluster.report.contents import Contents
from tests.support import blob

NOW, DAY = 1_700_000_000, 86_400  # 14 Nov 2023, 22:13 UTC
HOSTILE = (
    "</script><script>window.hacked = 1</script>",
    '<img src="x" onerror="window.hacked = 1">',
    "<!--<script>",
    '"><svg onload="window.hacked = 1">',
    "{{ 7 * 7 }} ${window.hacked = 1} &lt; \\u003c \x00 (.*[",
)


def contents_of(rows, *, names=None, themes=None, events=(), ids=None, timed=True):
    """`rows` are (days ago, cluster, text), and `themes` give each cluster's, finest first."""
    names, themes = names or {}, themes or {}
    rows = sorted(rows, key=lambda row: -row[0])
    labels = np.array([label for _, label, _ in rows], np.int64)
    times = np.array([NOW - DAY * days for days, _, _ in rows], float)
    ids = np.array(ids or [f"t{row}" for row in range(len(rows))], object)
    X = np.vstack([blob(label + 1, 1, draw=row) for row, label in enumerate(labels.tolist())])

    def described(id, members, above):
        inside = np.flatnonzero(np.isin(labels, members))
        return Cluster(
            id=id,
            size=len(inside),
            centroid=X[inside].mean(axis=0),
            exemplars=tuple(Exemplar(ids[row], None) for row in inside[:3]),
            first_seen=times[inside].min() if timed else None,
            last_seen=times[inside].max() if timed else None,
            themes=above,
            name=names.get(id),
        )

    def layer(depth):
        above = {chain[depth]: chain[depth + 1 :] for chain in themes.values()}
        return [
            described(id, [one for one, chain in themes.items() if id in chain], above[id])
            for id in sorted(above)
        ]

    clusters = np.unique(labels[labels >= 0]).tolist()
    stops = np.linspace(1, len(rows), 12).astype(int)
    return Contents(
        sequence=1,
        ids=ids,
        labels=labels,
        levels=np.unique([text for _, _, text in rows], return_inverse=True)[1][:, None],
        timestamps=times if timed else None,
        metadata=lambda some: [rows[row][2] for row in some],
        vectors=lambda some: X[some],
        metric="cosine",
        dimension=X.shape[1],
        clusters=[described(id, [id], themes.get(id, ())) for id in clusters],
        theme_layers=[layer(depth) for depth in range(max(map(len, themes.values()), default=0))],
        events=[
            (0, int((times <= event.time).sum()), event if timed else replace(event, time=None))
            for event in events
        ],
        samples=[
            (
                stop,
                times[stop - 1] if timed else None,
                *np.unique(labels[:stop], return_counts=True),
            )
            for stop in stops
        ],
    )


def spread(cluster, count, first, last, *texts):
    """Items from `first` to `last` days ago, which take the texts in turn."""
    days = np.linspace(first, last, count)
    return [(day, cluster, texts[row % len(texts)]) for row, day in enumerate(days)]


def week(**options):
    """Cluster 4 split off an hour ago and has no new items; cluster 5 is all new."""
    rows = [
        *spread(1, 70, 6.95, 0.05, "My parcel is late", "The late parcel didn’t come"),  # noqa: RUF001
        *spread(2, 60, 6.9, 1.1, "I have a lost card", "Lost card, and forgot the PIN"),
        *spread(3, 50, 6.5, 0.6, "Shopping basket is empty", "Shopping basket lost my card"),
        *spread(4, 40, 7, 2, "Refund for the café’s batteries"),  # noqa: RUF001
        *spread(5, 30, 0.2, 0, "The app crashes"),
        *spread(-1, 2, 3, 2, "Do you sell giraffes?"),
    ]

    def event(days, kind, cluster, *keywords, **fields):
        return Event(kind=kind, cluster=cluster, time=NOW - DAY * days, keywords=keywords, **fields)

    events = [
        event(6.8, "born", 1, "courier", size=5),
        event(6, "born", 7, "voucher", size=6),
        event(5, "spike", 2, "lost card", seen=20, expected=3.2),
        event(4, "expired", 7, "voucher", "coupon"),
        event(3, "merged", 1, "parcel", others=(8,), other_names=("Tracking",)),
        event(
            0.1,
            "emerging",
            5,
            "app crashes",
            seen=12,
            expected=0.1,
            exemplar=Quote("t9", "It quit"),
        ),
        event(0.04, "split", 3, "basket", others=(4,), other_keywords=(("refund",),)),
    ]
    names = {1: "Deliveries", 2: "Cards", 3: "Basket", 4: "Refunds", 20: "Money", 30: "Shop"}
    themes = {1: (21, 30), 2: (20, 30), 3: (21, 30), 4: (20, 30), 5: (22, 31)}
    return contents_of(rows, names=names, themes=themes, events=events, **options)


def crowd(count=230):
    rows = [
        row
        for id in range(count)
        for row in spread(id, 3 + id % 5, 6, id % 3, f"topic{id}x in field{id % 9}x")
    ]
    return contents_of(rows)


def hostile():
    """Markup in every text, id and name, and in an alert."""
    rows = [row for id, text in enumerate(HOSTILE) for row in spread(id, 6, 6, 0, text)]
    said = {"name": HOSTILE[1], "keywords": HOSTILE, "time": NOW, "detail": HOSTILE[3]}
    return contents_of(
        rows,
        ids=[f"{HOSTILE[row % 5]}{row}" for row in range(len(rows))],
        names=dict(enumerate(HOSTILE)) | {9: HOSTILE[1]},
        themes=dict.fromkeys(range(5), (9,)),
        events=[
            Event(kind="spike", cluster=1, seen=6, exemplar=Quote("t", HOSTILE[1]), **said),
            *(Event(kind=kind, cluster=7, **said) for kind in ("renamed", "expired")),
            Event(kind="refresh_failed", cluster=-1, **said),
        ],
    )
