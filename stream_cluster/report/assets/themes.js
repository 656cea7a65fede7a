// The drill-down: themes, their clusters, a cluster's parts, and items, a column for each step.
// A node has a `key`, a `kind`, a `title`, a `size`, its `clusters`, and `children` unless only items lie below.

function partsOf(cluster) {
  const parts = [...Map.groupBy(cluster.members, (item) => item.part)];
  if (parts.length < 2) return null;
  return parts.map(([part, items]) => ({
    key: `part ${cluster.id} ${items[0].id}`, kind: "part", size: items.length, clusters: [cluster], items,
    title: part === NO_PART ? "Lately moved here" : data.partKeywords[part].join(", ") || itemLabel(items[0]),
  }));
}

function clusterNode(cluster) {
  return {
    key: `cluster ${cluster.id}`, kind: "cluster", title: titleOf(cluster), size: cluster.size, clusters: [cluster],
    get children() { return partsOf(cluster); },
  };
}

// The nodes that hold `clusters`, below their `depth` broadest themes. An unnamed theme of one thing is left out.
function nodesOf(clusters, depth = 0) {
  const byTheme = Map.groupBy(clusters, (cluster) => cluster.themes.at(-1 - depth));
  return [...byTheme].flatMap(([theme, inside]) => {
    if (!theme) return inside.map(clusterNode);
    const children = nodesOf(inside, depth + 1);
    if (children.length === 1 && !theme.name) return children;
    return { key: `theme ${theme.id}`, kind: "theme", title: titleOf(theme), size: theme.size, clusters: inside, theme, children };
  });
}

const bySize = (nodes) => nodes.toSorted((a, b) => b.size - a.size);
const itemsIn = (node) => node.items ?? node.clusters.flatMap((cluster) => cluster.members);

class ThemeBrowser {
  constructor() {
    this.columns = byId("columns");
    this.map = new MapView(byId("themes-map"), { labelled: false });
    this.keys = null; // Of the open nodes, broadest first.
    this.lists = new Map(); // Each column's, by the key of the node that it shows.
  }

  render() {
    if (this.drawn !== data) this.draw();
  }

  open(keys, { focus }) {
    this.keys = keys;
    keepingFocus(() => this.draw());
    this.columns.scrollLeft = this.columns.scrollWidth;
    // On a phone only the last column shows, so the control that was pressed is gone.
    if (focus || document.activeElement.matches("h2")) this.columns.lastChild.querySelector(".group, a")?.focus({ preventScroll: true });
  }

  path() {
    const top = nodesOf(data.clusters);
    const path = [{ key: "all", title: "Everything", children: data.strays.size ? [...top, clusterNode(data.strays)] : top }];
    // On a wide screen the largest starts open, so that the columns explain themselves.
    if (top.length) this.keys ??= byId("themes-map").clientWidth ? [bySize(top)[0].key] : [];
    for (const key of this.keys ?? []) {
      const node = path.at(-1).children?.find((child) => child.key === key);
      if (!node) break;
      path.push(node);
    }
    return path;
  }

  draw() {
    this.drawn = data;
    const path = this.path();
    const keysTo = (depth) => path.slice(1, depth + 1).map(({ key }) => key);
    const last = path.at(-1);
    fill(byId("breadcrumb"), ...path.map((node, depth) => element("li", {}, node === last
      ? element("span", { className: "name", dir: "auto", ariaCurrent: "location" }, node.title)
      : textButton(node.title, () => this.open(keysTo(depth), { focus: true }), { key: `up ${node.key}`, dir: "auto" }))));
    fill(byId("theme-actions"), ...this.actions(last));

    const lists = new Map(path.map(({ key }) => [key, this.lists.get(key) ?? this.addColumn()]));
    for (const [key, { scroller }] of this.lists) if (!lists.has(key)) scroller.parentNode.remove();
    this.lists = lists;
    path.forEach((node, depth) => this.fillColumn(node, keysTo(depth), path[depth + 1]));
    const items = path.length > 1 && new Set(last.items ?? last.clusters.flatMap(({ dots }) => dots));
    this.map.highlight(items ? (item) => items.has(item) : null);
  }

  actions({ kind, theme, clusters, items }) {
    const link = (wanted, text) => choiceLink(wanted, text, { className: "button" });
    if (kind === "theme") {
      return [link({ theme: theme.id }, "List its clusters"), service?.canChange && button("Rename", () => askRename(theme))];
    }
    if (!kind) return [];
    const canSplit = kind === "part" && service?.canChange;
    return [link({ cluster: clusters[0].id }, "Open the cluster"), canSplit && button("Split off", () => askSplit(clusters[0], items))];
  }

  addColumn() {
    const list = element("ul");
    const scroller = element("div", { className: "scroll" }, list);
    this.columns.append(element("div", { className: "column" }, element("h3"), scroller));
    moveWithArrows(list, ".group, a");
    return new LazyList(scroller, list);
  }

  fillColumn(node, keys, opened) {
    const column = this.lists.get(node.key);
    const heading = column.scroller.previousSibling;
    const children = node.children && bySize(node.children);
    column.list.className = children ? "" : "items";
    if (!children) {
      const items = itemsIn(node).toReversed();
      heading.textContent = (items.length < node.size ? `${number(items.length)} of ` : "") + counted(node.size, "item");
      return column.show(items, (item) => this.itemRow(item));
    }
    const kinds = Map.groupBy(children.filter(({ clusters }) => clusters[0] !== data.strays || node.kind), ({ kind }) => kind);
    heading.textContent = [...kinds].map(([kind, some]) => counted(some.length, kind)).join(" and ") || "No clusters yet";
    column.show(children, (child) => {
      const onclick = () => this.open([...keys, child.key], { focus: false });
      return element("li", {},
        element("button", { className: "group", key: child.key, ariaPressed: String(child.key === opened?.key), onclick },
          element("span", { className: `line${child.theme ? " name" : ""}`, dir: "auto" }, child.title),
          note(`${number(child.size)} ›`),
          this.mixBar(child, child.size / children[0].size)));
    });
  }

  itemRow(item) {
    const cluster = clusterOf(item.cluster);
    return element("li", {},
      element("span", { className: "text", dir: "auto" }, itemLabel(item)),
      element("span", { className: "note line" }, dot(cluster.fill), clusterLink(cluster, { key: `item ${item.id}` })));
  }

  mixBar({ clusters }, width) {
    const bar = element("span", { className: "mix" }, ...clusters.slice(0, 40).map((cluster) => {
      const part = element("span", { title: titleOf(cluster) });
      Object.assign(part.style, { flex: cluster.size, background: cluster.fill ?? "var(--stray)" });
      return part;
    }));
    bar.style.width = `${100 * width}%`;
    return bar;
  }
}
