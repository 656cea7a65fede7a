// The data, the current choice, and what every view needs. Users' text is only ever appended as
// text nodes or drawn on a canvas.

const { total, unclustered, map: mapKind, items, clusters, areas, levels, timeline } =
  JSON.parse(document.getElementById("data").textContent);
const itemCount = items.id.length;
const clusterById = new Map(clusters.map((cluster) => [cluster.id, cluster]));
const sizesById = new Map(timeline.ids.map((id, index) => [id, timeline.sizes[index]]));

const PALETTE = [
  "#3f73d8", "#ee8432", "#2aa775", "#dd4f5f", "#8d63d2", "#1fa9c4",
  "#d9a916", "#dc69b4", "#7fae35", "#a8704a", "#5a5fa8", "#1c7f7a",
];

for (const cluster of clusters) {
  cluster.members = [];
  cluster.fill = PALETTE[cluster.colour];
}
const NO_CLUSTER = {
  id: -1, size: unclustered, keywords: [], exemplars: [], similar: [], firstSeen: null, members: [],
};
items.cluster.forEach((index, item) => (clusters[index] ?? NO_CLUSTER).members.push(item));

// `cluster` is an id, maybe of one that has ended. A search finds `matches`, a mask of items,
// and `found`, a set of cluster ids.
const choice = { cluster: null, matches: null, found: null };
const listeners = [];

function choose(change, origin) {
  Object.assign(choice, change);
  for (const listener of listeners) listener(change, origin);
}

const byId = (id) => document.getElementById(id);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const number = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const itemText = (item) => items.text?.[item] || "";
const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

function moment(seconds) {
  const date = new Date(seconds * 1000);
  return isNaN(date) ? "" : date.toISOString().replace("T", " ").slice(0, -5);
}

function clusterName(id, keywords = 3) {
  return clusterById.get(id)?.keywords.slice(0, keywords).join(", ") || `Cluster ${id}`;
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null));
  return node;
}

function dot(colour) {
  const node = element("span", { className: "dot" });
  node.style.background = colour ?? "var(--stray)";
  return node;
}

function clusterLink(id, keywords) {
  const name = clusterById.get(id)?.keywords.length ? `${clusterName(id, keywords)} (${id})` : `cluster ${id}`;
  return element("button", { className: "link", onclick: () => choose({ cluster: id }) }, name);
}

function itemRow(item, decorate = (text) => [text]) {
  const text = itemText(item);
  return element("li", {},
    element("span", { className: "text", dir: "auto" }, ...decorate(text || `Item ${items.id[item]}`)),
    text ? element("span", { className: "note line", title: "Item id" }, items.id[item]) : null);
}

function maskOf(members) {
  const mask = new Uint8Array(itemCount);
  for (const item of members) mask[item] = 1;
  return mask;
}

const ROWS_AT_ONCE = 60;

// Adds rows as the reader nears the end, so a list of any length opens at once.
function fillLazily(scroller, list, entries, render, atLeast = 0) {
  let shown = 0;
  const extend = (count) => {
    list.append(...entries.slice(shown, shown + count).flatMap(render));
    shown += count;
  };
  list.replaceChildren();
  extend(atLeast + ROWS_AT_ONCE);
  scroller.onscroll = () => {
    if (scroller.scrollTop + 3 * scroller.clientHeight > scroller.scrollHeight) extend(ROWS_AT_ONCE);
  };
}

function showTooltip(event, ...lines) {
  const tip = byId("tooltip");
  tip.hidden = !lines.length;
  if (tip.hidden) return;
  tip.replaceChildren(...lines.filter(Boolean));
  const flipped = event.clientY + tip.offsetHeight + 24 > innerHeight;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - 348))}px`;
  tip.style.top = `${flipped ? event.clientY - tip.offsetHeight - 10 : event.clientY + 14}px`;
}

// Returns a function that asks for `draw(context, width, height)` on the next frame.
function painter(canvas, draw) {
  let asked = false;
  const paint = () => {
    asked = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width || !height) return;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.textBaseline = "middle";
    context.lineJoin = "round";
    draw(context, width, height);
  };
  const ask = () => {
    if (!asked) requestAnimationFrame(paint);
    asked = true;
  };
  new ResizeObserver(paint).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", ask);
  canvas.addEventListener("pointerleave", showTooltip);
  return ask;
}

const canvasFont = (size, weight = 400) => `${weight} ${size}px ${getComputedStyle(document.body).fontFamily}`;

// A label with a halo, unless it would cover one in `taken`.
function drawLabel(context, lines, x, y, taken) {
  const across = Math.max(...lines.map((line) => context.measureText(line).width)) / 2 + 4;
  const down = 6.5 * lines.length + 1;
  x = Math.max(across, Math.min(x, context.canvas.clientWidth - across));
  if (taken.some((box) => Math.abs(box.x - x) < box.across + across && Math.abs(box.y - y) < box.down + down)) return;
  taken.push({ x, y, across, down });
  for (const method of ["strokeText", "fillText"]) {
    lines.forEach((line, row) => context[method](line, x, y + 13 * (row - (lines.length - 1) / 2)));
  }
}

function useLabelStyle(context) {
  Object.assign(context, {
    font: canvasFont(11.5, 600), textAlign: "center", globalAlpha: 1, lineWidth: 3,
    strokeStyle: themed("card"), fillStyle: themed("ink"),
  });
}
