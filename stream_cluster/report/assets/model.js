// The data, as objects that refer to each other. The live page replaces `data` at each update.

const PALETTE = [
  "#3f73d8", "#ee8432", "#2aa775", "#dd4f5f", "#8d63d2", "#1fa9c4",
  "#d9a916", "#dc69b4", "#7fae35", "#a8704a", "#5a5fa8", "#1c7f7a",
];
const NO_CLUSTER = -1;
const NO_PART = -1;

let data;

// What a person called it, else its keywords.
const wordsFor = ({ name, keywords }, count = 3) => name || keywords.slice(0, count).join(", ");
const titleOf = (group, count) => wordsFor(group, count) || `${group.clusters ? "Theme" : "Cluster"} ${group.id}`;
const clusterOf = (id) => data.clusterById.get(id) ?? unknownCluster(id);

function unknownCluster(id) {
  return {
    id, name: null, keywords: [], size: 0, themes: [], exemplars: [], similar: [], members: [], dots: [], trend: [],
    firstSeen: null, ended: true, ending: null,
  };
}

function itemsFrom(columns) {
  return columns.id.map((id, row) => ({
    id, cluster: columns.cluster[row], text: columns.text?.[row] ?? "", time: columns.time?.[row] ?? null,
    x: columns.x?.[row], y: columns.y?.[row], part: columns.part?.[row],
  }));
}

// A live map can be older than the figures. Its items may have moved since, and one that has left or changed is only a dot.
function drawnItems({ items, clustersNow }) {
  const drawn = itemsFrom(items);
  clustersNow?.forEach((cluster, row) => {
    if (cluster === null) Object.assign(drawn[row], { id: null, text: "", time: null });
    else if (cluster !== drawn[row].cluster) Object.assign(drawn[row], { cluster, part: NO_PART });
  });
  return drawn;
}

function modelOf(raw) {
  const drawn = drawnItems(raw);
  const items = drawn.filter(({ id }) => id !== null);
  const themeById = new Map(raw.themes.map((theme) => [theme.id, { ...theme, clusters: [], size: 0 }]));
  const clusters = raw.clusters.map((cluster) => ({
    ...cluster,
    themes: cluster.themes.map((id) => themeById.get(id)),
    exemplars: cluster.exemplars.map((row) => drawn[row]),
    members: [],
    dots: [],
    fill: PALETTE[cluster.colour],
  }));
  for (const cluster of clusters) {
    for (const theme of cluster.themes) {
      theme.clusters.push(cluster);
      theme.size += cluster.size;
    }
  }
  const strays = {
    ...unknownCluster(NO_CLUSTER), name: "In no cluster", size: raw.unclustered, trend: raw.trend.unclustered, ended: false,
  };
  const clusterById = new Map([...clusters, strays].map((cluster) => [cluster.id, cluster]));
  for (const item of items) clusterById.get(item.cluster).members.push(item);
  const dots = drawn.filter((item) => clusterById.has(item.cluster));
  for (const dot of dots) clusterById.get(dot.cluster).dots.push(dot);
  for (const cluster of clusters) cluster.similar = cluster.similar.filter((id) => clusterById.has(id));
  const ended = endedClusters(raw.timeline.events, clusterById);
  for (const cluster of ended) clusterById.set(cluster.id, cluster);
  const extent = Object.fromEntries(["x", "y"].map((axis) => [axis, raw.items[axis].reduce((a, b) => Math.max(a, b), 1)]));
  return { ...raw, items, dots, clusters, strays, ended, clusterById, themeById, extent, sampled: items.length < raw.total };
}

// Those that events mention and that are no more, latest first, each with the last name that it had.
function endedClusters(events, living) {
  const ended = new Map();
  for (const event of events.filter(({ kind }) => kind !== "renamed").reverse()) { // Those may be of themes.
    event.clusters.forEach(({ id, name, keywords }, place) => {
      if (living.has(id)) return;
      if (!ended.has(id)) ended.set(id, unknownCluster(id));
      const cluster = ended.get(id);
      if (!wordsFor(cluster)) Object.assign(cluster, { name, keywords });
      if (event.kind === "expired" || (event.kind === "merged" && place > 0)) cluster.ending ??= event;
    });
  }
  return [...ended.values()];
}

// The cluster that holds this one's items today, as far as merges tell.
function heirOf(cluster) {
  const passed = new Set();
  while (cluster.ending?.kind === "merged" && !passed.has(cluster)) {
    passed.add(cluster);
    cluster = clusterOf(cluster.ending.clusters[0].id);
  }
  return cluster;
}

function fateOf(cluster) {
  if (!cluster.ending) return "Has ended";
  const { kind, time, clusters: [taker] } = cluster.ending;
  const when = time === null ? "" : ` on ${moment(time)}`;
  return kind === "merged" ? `Merged into “${titleOf(taker)}”${when}` : `Ended${when}`;
}

// A live page may hold only some of the items. The rest is fetched for the open cluster and the search.
const fetched = { cluster: null, members: null, query: null, candidates: null };

const membersOf = (cluster) => (data.sampled && fetched.cluster === cluster.id ? fetched.members : cluster.members);
const isSearchCut = (query) => data.sampled && fetched.query === query && fetched.candidates.cut;

// Where the service gave only the newest, the map's sample adds older ones.
function candidatesFor(query) {
  if (!data.sampled || fetched.query !== query) return data.items;
  if (!isSearchCut(query)) return fetched.candidates;
  const ids = new Set(fetched.candidates.map(({ id }) => id));
  return [...data.items.filter(({ id }) => !ids.has(id)), ...fetched.candidates];
}
