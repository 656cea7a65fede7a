"""Place items on a plane: t-SNE arranges the centroids, and each cluster gets a disc of its own.

t-SNE on 100,000 items would take minutes and still draw clusters over one another. Discs have
area in proportion to size and never overlap; inside one, items lie on the cluster's two
principal axes, so its subgroups show. Two-dimensional Euclidean data is drawn as it is.

Hundreds of clusters, each in a colour of its own, look like confetti. They are grouped into
areas of the map instead, which share a colour and a name.

A live map is laid out again and again. Each cluster then keeps its *spot*, and a new one starts
beside the most similar, so that the reader keeps their bearings and t-SNE need not run.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from stream_cluster.base.types import Array
from stream_cluster.report.contents import Contents

COLOURS = 12  # As many as model.js has.

_ASPECT = 1.25
_COVERAGE = 0.5  # Of the page by discs, before they are pushed apart.
_GAP = 1.08
_TSNE_CLUSTERS = 2000
_MOST_WITHOUT_AREAS = 200
_AREAS = 24
_BLOCK = 2048


class Layout(NamedTuple):
    points: Array  # (rows, 2)
    centres: Array  # (clusters, 2)
    radii: Array
    colours: Array
    literal: bool  # The points are the vectors themselves.
    areas: Array | None = None  # Each cluster's, from 0, on a crowded map.


class Spot(NamedTuple):
    place: Array  # Before packing.
    colour: int
    area: int | None
    arranged: bool  # It was there when t-SNE last ran.


Spots: TypeAlias = dict[int, Spot]  # By cluster id.


def lay_out(
    contents: Contents, rows: Array, groups: Array, ids: list[int], centroids: Array, spots: Spots
) -> Layout:
    """`groups` gives each of `rows` its index in `ids`, largest cluster first, or -1.

    `spots` is brought up to date.
    """
    rng = np.random.default_rng(0)
    count = len(centroids)
    order = np.argsort(groups, kind="stable")
    strays, *members = np.split(order, np.searchsorted(groups[order], np.arange(count)))
    points = np.zeros((len(rows), 2))

    if contents.vectors and contents.dimension == 2 and contents.metric == "euclidean":
        points = contents.vectors(rows).astype(np.float64) * [1, -1]
        centres = centroids * [1, -1]
        radii = np.array([np.hypot(*points[inside].std(axis=0)) * 1.5 for inside in members])
        colours = _colours(centres, [spots[id].colour if id in spots else None for id in ids])
        _remember(spots, ids, centres, colours, None, [True] * count)
        return Layout(points, centres, radii, colours, literal=True)

    centroids = _comparable(centroids, contents.metric)
    radii = np.sqrt(np.array([len(inside) for inside in members]) + 2.0)
    arranged = [id in spots and spots[id].arranged for id in ids]
    anew = 2 * sum(arranged) <= count
    hosts = [] if anew else _hosts(ids, centroids, spots)
    places = _arrange(centroids, rng) if anew else np.array([host.place for host in hosts])
    places = _nudged(places, [anew or id not in spots for id in ids], rng)
    centres, radii = _pack(places, radii)
    for index, inside in enumerate(members):
        own = np.random.default_rng(ids[index])  # So that a disc does not turn between updates.
        disc = _disc(_features(contents, rows[inside], own), own)
        points[inside] = centres[index] + radii[index] * disc

    if len(strays) and not count:
        points[strays] = _disc(_features(contents, rows[strays], rng), rng)
    elif len(strays):
        for block in np.array_split(strays, len(strays) // _BLOCK + 1):
            if contents.vectors:
                nearest = _nearest(_features(contents, rows[block], rng), centroids)
            else:
                nearest = rng.integers(count, size=len(block))
            points[block] = _beside(nearest, centres, radii, rng)

    if hosts and hosts[0].area is not None and 2 * count > _MOST_WITHOUT_AREAS:
        areas = np.unique([host.area for host in hosts], return_inverse=True)[1]
        colours = np.array([host.colour for host in hosts])
    elif count > _MOST_WITHOUT_AREAS:
        areas = _areas(places)
        colours = _colours(area_centres(centres, areas), [None] * (areas.max() + 1))[areas]
    else:
        areas = None
        colours = _colours(centres, [spots[id].colour if id in spots else None for id in ids])
    _remember(spots, ids, places, colours, areas, [anew or was for was in arranged])
    return Layout(points, centres, radii, colours, literal=False, areas=areas)


def area_centres(centres: Array, areas: Array) -> Array:
    return np.array([centres[areas == one].mean(axis=0) for one in range(areas.max() + 1)])


def nearest_clusters(centroids: Array, metric: str, limit: int) -> list[list[int]]:
    """For each cluster, the indices of the most similar others."""
    from sklearn.neighbors import NearestNeighbors

    if len(centroids) < 2:
        return [[] for _ in centroids]
    search = NearestNeighbors(n_neighbors=min(limit, len(centroids) - 1), algorithm="brute")
    return list(search.fit(_comparable(centroids, metric)).kneighbors()[1].tolist())


def _hosts(ids: list[int], centroids: Array, spots: Spots) -> list[Spot]:
    """Each cluster's spot or, for a new one, that of the most similar."""
    known = np.array([id in spots for id in ids])
    hosts = np.array(ids)
    hosts[~known] = hosts[known][_nearest(centroids[~known], centroids[known])]
    return [spots[id] for id in hosts.tolist()]


def _remember(
    spots: Spots,
    ids: list[int],
    places: Array,
    colours: Array,
    areas: Array | None,
    arranged: list[bool],
) -> None:
    spots.clear()
    for index, id in enumerate(ids):
        area = None if areas is None else int(areas[index])
        spots[id] = Spot(places[index], int(colours[index]), area, arranged[index])


def _nudged(places: Array, which: list[bool], rng: np.random.Generator) -> Array:
    """Discs on the very same place could not be pushed apart."""
    step = 0.01 * max(places.std(), 1e-9) if len(places) else 0
    return np.asarray(places + step * rng.normal(size=places.shape) * np.array(which)[:, None])


def _comparable(vectors: Array, metric: str) -> Array:
    """Vectors whose Euclidean distances rank as the metric does."""
    vectors = vectors.astype(np.float64)
    if metric == "cosine":
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    return vectors


def _features(contents: Contents, rows: Array, rng: np.random.Generator) -> Array:
    if contents.vectors:
        return _comparable(contents.vectors(rows), contents.metric)
    # No vectors were exported: a random step per FINCH group at least keeps its items together.
    features = 0.3 * rng.normal(size=(len(rows), 2))
    for level in contents.levels[rows].T[:3]:
        names, group = np.unique(level, return_inverse=True)
        features += rng.normal(size=(len(names), 2))[group]
    return features


def _nearest(vectors: Array, centroids: Array) -> Array:
    return np.asarray(((centroids**2).sum(axis=1) - 2 * vectors @ centroids.T).argmin(axis=1))


def _principal_plane(vectors: Array, rng: np.random.Generator) -> Array:
    centred = vectors - vectors.mean(axis=0)
    centred /= max(np.abs(centred).max(), 1e-12 * np.abs(vectors).max(), 1e-300)
    axes = rng.normal(size=(vectors.shape[1], 6))
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    reduced = centred @ axes
    plane = reduced @ np.linalg.eigh(reduced.T @ reduced)[1][:, :-3:-1]
    return np.pad(plane, ((0, 0), (0, 2 - plane.shape[1])))


def _arrange(centroids: Array, rng: np.random.Generator) -> Array:
    """Similar clusters near each other, at any scale."""
    if not len(centroids):
        return np.zeros((0, 2))
    largest, rest = centroids[:_TSNE_CLUSTERS], centroids[_TSNE_CLUSTERS:]
    places = _principal_plane(largest, rng)
    if len(largest) > 8 and (spread := largest.std(axis=0).max()) > 0:
        from sklearn.manifold import TSNE

        places = TSNE(
            perplexity=min(20, len(largest) / 5),
            init=1e-4 * (places / max(places.std(), 1e-12) + rng.normal(0, 0.01, places.shape)),
            max_iter=500,
            method="exact" if len(largest) < 200 else "barnes_hut",
            angle=0.7,
            random_state=0,
        ).fit_transform((largest - largest.mean(axis=0)) / spread)
        places = _principal_plane(places.astype(np.float64), rng)
    blocks = np.array_split(rest, len(rest) // _BLOCK + 1)
    return np.concatenate([places, *(places[_nearest(block, largest)] for block in blocks)])


def _areas(places: Array) -> Array:
    """From the places before packing, which still have t-SNE's gaps between themes."""
    from sklearn.cluster import KMeans

    count = min(_AREAS, len(np.unique(places, axis=0)))
    found = KMeans(count, n_init=3, random_state=0).fit_predict(places)
    return np.asarray(np.unique(found, return_inverse=True)[1])


def _pack(places: Array, radii: Array) -> tuple[Array, Array]:
    """Move discs as little as needed for none to touch another."""
    if len(places) < 2:
        return places, radii
    # Going halfway to even spacing pulls in far islands, which would shrink everything else.
    even = places.argsort(axis=0).argsort(axis=0) / (len(places) - 1)
    places = ((places - places.min(axis=0)) / np.ptp(places, axis=0) + even) / 2
    height = np.sqrt(np.pi * (radii**2).sum() / _COVERAGE / _ASPECT)
    places *= [height * _ASPECT, height]

    reach = radii * _GAP + 0.15 * np.median(radii)
    for step in range(150):
        if step % 10 == 0:
            one, other = _close_pairs(places, 1.3 * reach)
        apart = places[one] - places[other]
        distance = np.maximum(np.hypot(*apart.T), 1e-9)
        overlap = np.maximum(reach[one] + reach[other] - distance, 0)
        push = apart * (0.7 * overlap / distance / (radii[one] ** 2 + radii[other] ** 2))[:, None]
        np.add.at(places, one, push * radii[other, None] ** 2)  # The smaller disc gives way.
        np.add.at(places, other, -push * radii[one, None] ** 2)

    one, other = _close_pairs(places, reach)
    room = np.hypot(*(places[one] - places[other]).T) / (radii[one] + radii[other])
    shrink = np.ones(len(radii))
    np.minimum.at(shrink, np.concatenate([one, other]), np.tile(room, 2))
    return places, radii * shrink


def _close_pairs(places: Array, reach: Array) -> tuple[Array, Array]:
    """Every pair that may overlap, once: `reach` falls with the index, so the first finds it."""
    found = KDTree(places).query_ball_point(places, 2 * reach)
    one = np.repeat(np.arange(len(places)), [len(near) for near in found])
    other = np.concatenate(found).astype(np.intp)
    return one[one < other], other[one < other]


def _disc(features: Array, rng: np.random.Generator) -> Array:
    """Points inside the unit circle."""
    if not len(features):
        return np.zeros((0, 2))
    turn = np.linalg.qr(rng.normal(size=(2, 2)))[0]
    plane = _principal_plane(features, rng)
    plane *= np.where((plane**3).sum(axis=0) < 0, -1, 1)  # An axis's sign is otherwise chance.
    spread = np.maximum(plane.std(axis=0), 1e-3)
    plane /= np.sqrt(spread * spread.max())  # Rounder, to use the disc.
    plane += rng.normal(scale=0.04, size=plane.shape)  # So that copies do not hide each other.
    plane = plane @ turn
    length = np.maximum(np.hypot(*plane.T), 1e-12)
    return np.asarray(plane * (np.tanh(1.1 * length / np.quantile(length, 0.9)) / length)[:, None])


def _beside(hosts: Array, centres: Array, radii: Array, rng: np.random.Generator) -> Array:
    """Unclustered items lie just outside the cluster they are nearest to, and in no other."""
    points = np.empty((len(hosts), 2))
    pending = np.arange(len(hosts))
    tree, margin = KDTree(centres), np.median(radii)
    for attempt in range(1, 9):
        angle = rng.uniform(0, 2 * np.pi, len(pending))
        length = radii[hosts[pending]] + margin * rng.exponential(0.25 * attempt**0.5, len(pending))
        offsets = length[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        points[pending] = centres[hosts[pending]] + offsets
        distances, near = tree.query(points[pending], k=range(1, min(8, len(centres)) + 1))
        pending = pending[(distances < radii[near]).any(axis=1)]
        if not len(pending):
            break
    return points


def _colours(centres: Array, kept: list[int | None]) -> Array:
    """For each cluster that has none yet, the colour whose nearest use is farthest away."""
    colours = np.zeros(len(centres), np.intp)
    nearest_use = np.full((COLOURS, len(centres)), np.inf)
    for index in sorted(range(len(centres)), key=lambda index: kept[index] is None):
        colour = kept[index]
        colours[index] = nearest_use[:, index].argmax() if colour is None else colour
        distances = np.hypot(*(centres - centres[index]).T)
        nearest_use[colours[index]] = np.minimum(nearest_use[colours[index]], distances)
    return colours
