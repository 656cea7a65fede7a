// The table of clusters: search, sort, and the details of the chosen one.

const SORT_KEYS = {
  id: (cluster) => cluster.id,
  name: (cluster) => clusterName(cluster.id),
  size: (cluster) => cluster.size,
  growth(cluster) {
    const sizes = sizesById.get(cluster.id) ?? [0];
    return sizes.at(-1) - sizes[Math.floor(0.8 * (sizes.length - 1))];
  },
};

function sparkline(cluster) {
  const sizes = sizesById.get(cluster.id);
  if (!sizes || sizes.length < 2) return null;
  const svgNode = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const peak = Math.max(...sizes, 1);
  const [first, last] = [timeline.seen[0], timeline.seen.at(-1)];
  const points = sizes.map((size, at) => `${(64 * (timeline.seen[at] - first)) / (last - first)},${21 - (20 * size) / peak}`).join(" ");
  const svg = svgNode("svg", { viewBox: "0 0 64 22", "aria-hidden": true });
  svg.append(
    svgNode("polygon", { points: `0,22 ${points} 64,22`, fill: cluster.fill, opacity: 0.15 }),
    svgNode("polyline", { points, fill: "none", stroke: cluster.fill, "stroke-width": 1.3 }));
  return svg;
}

class ClusterTable {
  constructor() {
    this.body = byId("clusters").tBodies[0];
    this.scroller = byId("clusters-scroll");
    this.words = [];
    this.hits = null; // Under a search: each cluster that matches, with its matching items.
    this.sort = null;
    for (const button of document.querySelectorAll("[data-sort]")) button.onclick = () => this.sortBy(button);
    byId("search").oninput = (event) => this.search(event.target.value);
    listeners.push((change, origin) => this.render(origin));
    this.render();
  }

  sortBy(button) {
    const key = button.dataset.sort;
    const sign = this.sort?.key === key ? -this.sort.sign : key === "id" || key === "name" ? 1 : -1;
    this.sort = { key, sign };
    for (const header of document.querySelectorAll("th")) header.ariaSort = null;
    button.parentNode.ariaSort = sign > 0 ? "ascending" : "descending";
    this.render();
  }

  search(query) {
    query = query.trim().toLowerCase();
    this.words = query.split(/\s+/).filter(Boolean);
    this.hits = query ? new Map() : null;
    byId("found").textContent = "";
    if (!query) return choose({ cluster: null, matches: null, found: null });

    const lower = (text) => text.toLowerCase();
    this.ids ??= items.id.map(lower);
    this.texts ??= items.text?.map(lower);
    const hasWords = (text) => this.words.every((word) => text.includes(word));
    const matches = new Uint8Array(itemCount);
    let foundItems = 0;
    for (const cluster of [...clusters, NO_CLUSTER]) {
      const exact = cluster.members.filter((item) => this.ids[item] === query);
      const worded = this.texts ? cluster.members.filter((item) => hasWords(this.texts[item])) : [];
      const found = exact.concat(worded.filter((item) => !exact.includes(item)));
      const isId = String(cluster.id) === query.replace(/^(#|cluster )/, "");
      const named = hasWords(cluster.keywords.join(" "));
      if (!found.length && !isId && !named) continue;
      this.hits.set(cluster, { found, rank: (4 * isId + 2 * exact.length + named) * itemCount + found.length });
      for (const item of isId ? cluster.members : found) matches[item] = 1;
      foundItems += found.length;
    }
    const inClusters = this.hits.size - this.hits.has(NO_CLUSTER);
    byId("found").textContent = this.hits.size ? `Found ${counted(inClusters, "cluster")} and ${counted(foundItems, "item")}` : "Nothing matches";
    choose({ cluster: null, matches, found: new Set([...this.hits.keys()].map((cluster) => cluster.id)) });
  }

  listed() {
    const list = clusters.filter((cluster) => !this.hits || this.hits.has(cluster) || cluster.id === choice.cluster);
    const rank = (cluster) => this.hits.get(cluster)?.rank ?? 0;
    if (this.sort) {
      const key = SORT_KEYS[this.sort.key];
      list.sort((a, b) => this.sort.sign * ((key(a) > key(b)) - (key(a) < key(b))));
    } else if (this.hits) {
      list.sort((a, b) => rank(b) - rank(a));
    }
    if (this.hits ? this.hits.has(NO_CLUSTER) : NO_CLUSTER.size) list.push(NO_CLUSTER);
    return list;
  }

  render(origin) {
    const list = this.listed();
    const at = list.findIndex((cluster) => cluster.id === choice.cluster);
    const shown = origin === this ? this.body.children.length : 0;
    fillLazily(this.scroller, this.body, list, (cluster) => this.rows(cluster), Math.max(at, shown - ROWS_AT_ONCE, 0));
    if (!list.length && !this.hits) {
      this.body.append(element("tr", {}, element("td", { colSpan: 4, className: "empty" }, "There are no items yet.")));
    }
    const row = this.body.children[at];
    if (row) this.scroller.scrollTop = row.offsetTop - 30;
    else if (origin !== this) this.scroller.scrollTop = 0;
    if (origin === this) row?.focus({ preventScroll: true });
  }

  marked(text) {
    if (!this.words.length) return [text];
    const escaped = this.words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    const parts = text.split(new RegExp(`(${escaped.join("|")})`, "i"));
    return parts.map((part, index) => (index % 2 ? element("mark", {}, part) : part));
  }

  rows(cluster) {
    const open = cluster.id === choice.cluster;
    const found = this.hits?.get(cluster)?.found ?? [];
    const example = found[0] ?? cluster.exemplars[0];
    const quote = itemText(example) || (found.length ? found : cluster.exemplars).slice(0, 5).map((item) => items.id[item]).join(", ");
    const name = cluster === NO_CLUSTER ? "In no cluster" : clusterName(cluster.id, 4);
    const toggle = () => choose({ cluster: open ? null : cluster.id }, this);
    const row = element("tr", {
      className: "cluster", tabIndex: 0, ariaExpanded: String(open), onclick: toggle,
      onkeydown: (event) => event.key === "Enter" && toggle(),
    },
      element("td", { className: "id" }, dot(cluster.fill), String(cluster.id)),
      element("td", {},
        element("span", { className: "name line" }, ...this.marked(name)),
        element("span", { className: "note line", dir: "auto" }, ...this.marked(quote))),
      element("td", { className: "trend" }, sparkline(cluster)),
      element("td", { className: "size" }, number(cluster.size),
        found.length ? element("span", { className: "note line" }, `${compact(found.length)} found`) : null));
    return open ? [row, element("tr", { className: "details" }, this.details(cluster, found))] : [row];
  }

  details(cluster, found) {
    const cell = element("td", { colSpan: 4 });
    const part = (title, content) => cell.append(element("h3", {}, title), content);
    const seen = cluster.firstSeen === null ? "" : `, from ${moment(cluster.firstSeen)} to ${moment(cluster.lastSeen)} UTC`;
    cell.append(element("p", { className: "note" }, `${((100 * cluster.size) / total).toPrecision(3)}% of all items${seen}`));
    if (cluster.keywords.length) {
      part("Keywords", element("div", { className: "tags" }, ...cluster.keywords.map((word) => element("span", {}, word))));
    }
    if (found.length) part("Found", this.itemList(found));
    if (cluster.exemplars.length) part("Exemplars", this.itemList(cluster.exemplars));
    part("Newest items", this.itemList([...cluster.members].reverse()));
    if (cluster.similar.length) {
      const links = cluster.similar.map((index) => element("li", {}, dot(clusters[index].fill), clusterLink(clusters[index].id)));
      part("Nearest clusters", element("ul", {}, ...links));
    }
    return cell;
  }

  itemList(some) {
    const list = element("ul", { className: "items" });
    const more = element("button", { className: "link", onclick: () => extend(50) }, "Show more");
    const extend = (count) => {
      const next = some.slice(list.children.length, list.children.length + count);
      list.append(...next.map((item) => itemRow(item, (text) => this.marked(text))));
      more.hidden = list.children.length === some.length;
    };
    extend(5);
    return element("div", {}, list, more);
  }
}
