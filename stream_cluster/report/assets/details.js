// The open cluster. It remembers what the reader unfolded and ticked, through the live page's updates.

const itemLabel = (item) => item.text || `Item ${item.id}`;

function itemFacts(item) {
  const facts = present([item.time !== null && moment(item.time), item.text && item.id]);
  return element("span", { className: "note line" }, facts.join(" · "));
}

class Details {
  constructor() {
    this.lengths = {}; // Of each list of items, by its heading.
    this.ticked = new Map(); // Items by id.
  }

  of(cluster, hits) {
    if (cluster.ended) return this.ofEnded(cluster);
    const members = membersOf(cluster);
    this.renewTicks([...members, ...hits, ...cluster.exemplars]);
    const neighbours = cluster.similar.map(clusterOf).map((one) => element("li", {}, dot(one.fill), clusterLink(one)));
    const themes = cluster.themes.toReversed().flatMap((theme, place) => [place ? " › " : "", themeLink(theme)]);
    return [
      element("p", { className: "note" }, this.facts(cluster)),
      element("div", { className: "actions" },
        ...(service?.canChange ? correctionButtons(cluster, this.ticked) : []),
        button("Download CSV", () => this.download(cluster))),
      ...this.keywords(cluster),
      ...this.part("Theme", themes.length && element("p", {}, ...themes)),
      ...this.items("Found", hits, { tickAll: true }),
      ...this.items("Typical items", cluster.exemplars),
      ...this.items("Newest items", members.toReversed()),
      ...this.part("Similar clusters", neighbours.length && element("ul", {}, ...neighbours)),
    ];
  }

  // A ticked item that is in no list may have been removed, so only its id is kept.
  renewTicks(listed) {
    const byItemId = new Map(this.ticked.size ? listed.map((item) => [item.id, item]) : []);
    for (const id of this.ticked.keys()) this.ticked.set(id, byItemId.get(id) ?? { id, text: "", time: null });
  }

  ofEnded(cluster) {
    const heir = heirOf(cluster);
    const sequel = heir.ended ? ["It has no items now."] : ["Its items went to ", clusterLink(heir), "."];
    return [element("p", {}, `Cluster ${cluster.id} has ended. `, ...sequel), ...this.keywords(cluster)];
  }

  facts(cluster) {
    return present([
      cluster.id === NO_CLUSTER ? "These are like too few others" : `Cluster ${cluster.id}`,
      `${Number(((100 * cluster.size) / (data.total || 1)).toPrecision(2))}% of all items`,
      cluster.firstSeen !== null && cluster.lastSeen !== null && `${moment(cluster.firstSeen)} to ${moment(cluster.lastSeen)}`,
    ]).join(" · ");
  }

  async download(cluster) {
    try {
      downloadItems(cluster, data.sampled && service ? await service.items({ cluster: cluster.id, whole: true }) : cluster.members);
    } catch (error) {
      say(error.message);
    }
  }

  part(heading, content, ...extras) {
    return content ? [element("h3", {}, heading, ...extras), content] : [];
  }

  keywords({ keywords }) {
    const tags = keywords.map((word) => element("span", { dir: "auto" }, word));
    return this.part("Keywords", tags.length && element("div", { className: "tags" }, ...tags));
  }

  items(heading, items, { tickAll = false } = {}) {
    const shown = items.slice(0, (this.lengths[heading] ??= 5));
    const showMore = () => {
      this.lengths[heading] += 50;
      renderViews();
      document.querySelector(`.items[aria-label="${heading}"]`).children[shown.length].focus();
    };
    const tickEvery = () => {
      for (const item of items) this.ticked.set(item.id, item);
      renderViews();
    };
    const list = element("div", {},
      element("ul", { className: "items", ariaLabel: heading }, ...shown.map((item) => this.row(item, heading))),
      shown.length < items.length && textButton("Show more", showMore, { key: `more ${heading}` }));
    return this.part(heading, items.length && list,
      tickAll && service?.canChange && textButton(`Tick all ${number(items.length)}`, tickEvery, { key: "tick all" }));
  }

  row(item, heading) {
    const onchange = () => {
      if (!this.ticked.delete(item.id)) this.ticked.set(item.id, item);
      renderViews();
    };
    const tick = service?.canChange &&
      element("input", { type: "checkbox", checked: this.ticked.has(item.id), key: `tick ${heading} ${item.id}`, onchange });
    return element("li", { tabIndex: -1, key: `${heading} ${item.id}` },
      element(tick ? "label" : "span", { className: "text", dir: "auto" }, tick, element("span", {}, ...marked(itemLabel(item)))),
      itemFacts(item));
  }
}
