// The list of clusters: search, sort, and one row open.

const newItems = (cluster) => cluster.trend.at(-1) ?? 0;

const ORDERS = {
  name: (a, b) => titleOf(a).localeCompare(titleOf(b)),
  trend: (a, b) => newItems(a) - newItems(b),
  size: (a, b) => a.size - b.size,
};

// New items per period, oldest first.
function trendBars(cluster) {
  const peak = Math.max(...cluster.trend, 1);
  const bars = element("span", { className: "bars", ariaHidden: "true" }, ...cluster.trend.map((count) => {
    const bar = element("span");
    bar.style.height = `${(100 * count) / peak}%`;
    return bar;
  }));
  bars.style.color = cluster.fill ?? "var(--stray)";
  return bars;
}

class ClusterList {
  constructor() {
    this.body = byId("clusters").tBodies[0];
    this.list = new LazyList(byId("clusters-scroll"), this.body);
    this.details = new Details();
    this.sort = null;
    this.showsEnded = false;
    for (const header of document.querySelectorAll("[data-sort]")) header.onclick = () => this.sortBy(header);
    byId("search").oninput = ({ target }) => choose({ cluster: null, query: target.value }, { typed: true });
    byId("ended").onclick = () => {
      this.showsEnded = !this.showsEnded;
      this.draw({ over: true });
    };
    moveWithArrows(this.body, ".opener");
  }

  sortBy(header) {
    const by = header.dataset.sort;
    const sign = this.sort?.by === by ? -this.sort.sign : by === "name" ? 1 : -1;
    this.sort = { by, sign };
    for (const cell of document.querySelectorAll("th")) cell.ariaSort = null;
    header.parentNode.ariaSort = sign > 0 ? "ascending" : "descending";
    this.draw({ over: true });
  }

  render(change) {
    if ("cluster" in change) this.details = new Details();
    if ("query" in change) byId("search").value = choice.query;
    if (chosenCluster()?.ended === false || "query" in change || "theme" in change) this.showsEnded = false;
    const openRow = () => this.body.querySelector("tr.open");
    const before = openRow()?.offsetTop;
    this.draw({ over: "query" in change || "theme" in change });

    const [row, { scroller }] = [openRow(), this.list];
    if (row && "cluster" in change) scroller.scrollTop = row.offsetTop - byId("clusters").tHead.offsetHeight;
    else if (row && before) scroller.scrollTop += row.offsetTop - before; // An update leaves it where it was.
  }

  draw({ over }) {
    const listed = this.listed();
    const including = listed.findIndex(({ id }) => id === choice.cluster) + 1;
    this.list.show(listed, (cluster) => this.rows(cluster), { over, including });
    if (!data.total && !listed.length) {
      this.body.append(element("tr", {}, element("td", { colSpan: 3, className: "empty" }, "There are no items yet.")));
    }
    byId("trend-period").textContent = data.total ? `last ${data.trend.period}` : "";
    Object.assign(byId("ended"), {
      hidden: !data.ended.length, ariaPressed: String(this.showsEnded), textContent: `Ended ${number(data.ended.length)}`,
    });
    const summary = this.summary(listed);
    if (byId("found").textContent !== summary) byId("found").textContent = summary; // Or it is read aloud again.
  }

  listed() {
    const rank = (cluster) => found?.hits.get(cluster.id).rank ?? 0;
    const order = this.sort ? (a, b) => this.sort.sign * ORDERS[this.sort.by](a, b) : (a, b) => rank(b) - rank(a);
    const living = this.showsEnded ? [] : data.clusters;
    const ended = this.showsEnded || found ? data.ended : [];
    const listed = [...living, ...ended].filter(isInView).sort(order);
    if (!this.showsEnded && data.strays.size && isInView(data.strays)) listed.push(data.strays);
    const chosen = chosenCluster();
    return chosen && !listed.includes(chosen) ? [chosen, ...listed] : listed;
  }

  summary(listed) {
    const theme = chosenTheme();
    const within = theme ? ` in the theme “${titleOf(theme)}”` : "";
    const shown = listed.filter(isInView);
    const clusters = counted(shown.filter(({ id }) => id !== NO_CLUSTER).length, "cluster");
    if (!found) return theme ? clusters + within : choice.theme === null ? "" : "That theme has ended.";
    const items = shown.reduce((sum, { id }) => sum + found.hits.get(id).items.length, 0);
    const how = found.apart ? " with these words, though not as a phrase" : "";
    const cut = isSearchCut(choice.query) ? ". Older items may match too: add a word to find them" : "";
    return (shown.length ? `Found ${clusters} and ${counted(items, "item")}${within}${how}` : `Nothing matches${within}`) + cut;
  }

  rows(cluster) {
    const open = cluster.id === choice.cluster;
    const hits = found?.hits.get(cluster.id)?.items ?? [];
    const examples = hits.length ? hits : cluster.exemplars;
    const quote = cluster.ended ? fateOf(cluster) : examples[0]?.text || cluster.quote || examples.slice(0, 5).map(({ id }) => id).join(", ");
    const alert = cluster !== data.strays && currentAlertOf(cluster);
    const onclick = () => choose({ cluster: open ? null : cluster.id });
    const row = element("tr", { className: `cluster${open ? " open" : ""}`, onclick },
      element("td", {},
        element("button", { className: "opener", key: `open ${cluster.id}`, ariaExpanded: String(open) },
          dot(cluster.fill),
          element("span", { className: "name line", dir: "auto" }, ...marked(titleOf(cluster))),
          alert && badge(alert.kind)),
        element("span", { className: "quote note line", dir: "auto" }, ...marked(quote))),
      element("td", { className: "trend" }, !cluster.ended && this.trend(cluster)),
      element("td", { className: "size" }, cluster.ended ? note("ended") : number(cluster.size),
        hits.length > 0 && element("span", { className: "note line" }, `${compact(hits.length)} found`)));
    if (!open) return [row];
    const details = element("tr", { className: "details" }, element("td", { colSpan: 3 }, ...this.details.of(cluster, hits)));
    details.dataset.opener = `open ${cluster.id}`; // Where the focus goes when they close.
    return [row, details];
  }

  trend(cluster) {
    const [now, before] = [newItems(cluster), cluster.trend.at(-2)];
    const title = `${counted(now, "new item")} in the last ${data.trend.period}`;
    return element("div", { title }, trendBars(cluster),
      element("span", {},
        element("span", { className: "new" }, now ? `+${number(now)}` : "0"),
        before !== undefined && element("span", { className: "note line" }, `was ${compact(before)}`)));
  }
}
