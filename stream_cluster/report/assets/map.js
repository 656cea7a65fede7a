// The map: items as dots on a canvas, with pan, zoom, hover and a highlighted subset.

const PAN_KEYS = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };
const ZOOM_KEYS = { "+": 2, "=": 2, "-": 0.5 };

const drawnClusters = () => data.clusters.filter(({ radius }) => radius !== undefined);

class MapView {
  constructor(container, { labelled }) {
    this.labelled = labelled;
    this.isLit = null; // A test of an item, while some are highlighted.
    this.canvas = element("canvas", { role: "img", ariaLabel: "Map of the items, coloured by cluster" });
    container.append(this.canvas);
    this.repaint = painter(this.canvas, (...frame) => this.draw(...frame));
    this.reset();
  }

  reset() {
    this.focus = null; // The point in the middle, once the reader has left the whole view.
    this.zoom = 1;
    this.repaint();
  }

  highlight(isLit) {
    this.isLit = isLit;
    this.repaint();
  }

  get centre() {
    return this.focus ?? { x: data.extent.x / 2, y: data.extent.y / 2 };
  }

  get scale() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    return this.zoom * Math.min((width - 48) / data.extent.x, (height - 48) / data.extent.y);
  }

  // Returns a function that gives a point's pixel.
  projection() {
    const { scale, centre, canvas: { clientWidth: width, clientHeight: height } } = this;
    return ({ x, y }) => ({ x: width / 2 + (x - centre.x) * scale, y: height / 2 + (y - centre.y) * scale });
  }

  draw(context, width, height) {
    const { isLit } = this;
    const room = Math.sqrt((data.extent.x * data.extent.y * this.scale ** 2) / Math.max(data.dots.length, 1));
    const radius = Math.max(0.6, Math.min(0.24 * room, 4));
    const groups = [data.strays, ...data.clusters];
    const [pixel, faded, stray] = [this.projection(), cssColour("faded"), cssColour(isLit ? "soft" : "stray")];
    const drawDots = (items, fillStyle, size) => {
      context.fillStyle = fillStyle;
      for (const item of items) {
        const { x, y } = pixel(item);
        if (x < -4 || y < -4 || x > width + 4 || y > height + 4) continue;
        if (size >= 1.4) fillCircle(context, x, y, size);
        else context.fillRect(x - 0.9 * size, y - 0.9 * size, 1.8 * size, 1.8 * size); // Several times quicker.
      }
    };
    if (data.map !== "literal") this.drawDiscs(context);
    context.globalAlpha = 1;
    if (isLit) drawDots(data.dots, faded, radius);
    const lit = new Map(groups.map((cluster) => [cluster, isLit ? cluster.dots.filter(isLit) : cluster.dots]));
    const count = [...lit.values()].reduce((sum, items) => sum + items.length, 0);
    const size = Math.max(radius, !isLit ? 0 : count < 300 ? 2.2 : count < 2000 ? 1.5 : 0);
    context.globalAlpha = 0.85;
    for (const [{ fill }, items] of lit) drawDots(items, fill ?? stray, fill ? size : 0.8 * size);
    if (this.labelled) this.drawLabels(context, width, height, lit);
  }

  drawDiscs(context) {
    const [pixel, { scale }] = [this.projection(), this];
    context.globalAlpha = this.isLit ? 0.04 : 0.11;
    for (const cluster of drawnClusters()) {
      const { x, y } = pixel(cluster);
      context.fillStyle = cluster.fill;
      fillCircle(context, x, y, cluster.radius * scale);
    }
  }

  drawLabels(context, width, height, lit) {
    const [pixel, { scale, isLit }] = [this.projection(), this];
    const labels = (this.labels = new Labels(context));
    const short = (words) => words.map((word) => clip(word, 24));
    if (!isLit && this.zoom < 2 && data.areas.some(({ keywords }) => keywords.length)) {
      context.font = canvasFont(12.5, 700);
      for (const area of data.areas) labels.draw({ area }, short(area.keywords), pixel(area).x, pixel(area).y);
      return;
    }
    const chosen = drawnClusters().find(({ id }) => id === choice.cluster);
    const [ink, soft] = [cssColour("ink"), cssColour("stray")];
    for (const cluster of new Set(present([chosen, ...drawnClusters()]))) {
      if (labels.boxes.length >= (width * height) / 12000) break;
      const [{ x, y }, radius] = [pixel(cluster), cluster.radius * scale];
      const isBright = !isLit || lit.get(cluster).length > 0;
      if (x < 0 || y < 8 || x > width || y > height - 8 || (!isBright && !chosen)) continue;
      context.fillStyle = isBright ? ink : soft;
      const words = cluster.name ? [cluster.name] : cluster.keywords.slice(0, cluster === chosen || radius > 16 ? 2 : 1);
      const lines = words.length ? short(words) : [String(cluster.id)];
      // Above a small disc, or the label would hide the very dots that are highlighted.
      const lift = isLit && isBright && radius < 24 ? radius + 7 * lines.length + 2 : 0;
      const aside = radius > 22 ? [y + 0.6 * radius + 12, y - 0.6 * radius - 12] : [];
      labels.draw({ cluster }, lines, x, Math.max(y - lift, 14), ...aside);
    }
  }
}

// The main map, which the reader moves and chooses from.
class ClusterMap extends MapView {
  constructor() {
    super(byId("map"), { labelled: true });
    const control = (text, title, onclick) => element("button", { title, ariaLabel: title, onclick }, text);
    byId("map").append(element("div", { className: "zoom" },
      control("+", "Zoom in", () => this.zoomBy(2)),
      control("−", "Zoom out", () => this.zoomBy(0.5)),
      control("Fit", "Fit the whole map", () => this.reset())));
    this.canvas.tabIndex = 0;
    this.followPointer();
    this.canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key in PAN_KEYS) this.panBy(...PAN_KEYS[event.key]);
      else if (event.key in ZOOM_KEYS) this.zoomBy(ZOOM_KEYS[event.key]);
      else return;
      event.preventDefault();
    };
  }

  render(change, origin) {
    const cluster = chosenCluster();
    const isFound = (item) => !found || found.ids.has(item.id) || found.hits.get(item.cluster).named;
    if (cluster) this.highlight((item) => item.cluster === cluster.id);
    else this.highlight(found || chosenTheme() ? (item) => isInView(clusterOf(item.cluster)) && isFound(item) : null);
    if (origin === this || !Object.keys(change).length) return;
    if (cluster?.radius === undefined) this.reset();
    else this.reveal(cluster);
  }

  // Brings a cluster into view, no closer than it takes to see it.
  reveal({ x, y, radius }) {
    const wanted = 30 / (Math.max(radius, 1) * (this.scale / this.zoom));
    if (wanted < 2) return this.reset();
    this.focus = { x, y };
    this.zoom = Math.min(wanted, 30);
    this.repaint();
  }

  zoomBy(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const before = this.scale;
    this.zoom = Math.max(1, Math.min(this.zoom * factor, 300));
    if (this.zoom === 1) return this.reset();
    const growth = 1 - this.scale / before;
    this.panBy((x - this.canvas.clientWidth / 2) * growth, (y - this.canvas.clientHeight / 2) * growth);
  }

  panBy(x, y) {
    this.focus = { x: this.centre.x - x / this.scale, y: this.centre.y - y / this.scale };
    this.repaint();
  }

  // What lies under the pointer: a label, else a cluster's disc, and the dot nearest to it.
  targetAt({ offsetX, offsetY }) {
    const label = this.labels?.at(offsetX, offsetY);
    if (label) return label;
    const pixel = this.projection();
    const distance = (point) => Math.hypot(pixel(point).x - offsetX, pixel(point).y - offsetY);
    const { scale } = this;
    const disc = data.map !== "literal" && drawnClusters().find((cluster) => distance(cluster) <= cluster.radius * scale);
    let [item, least] = [undefined, 12];
    for (const other of disc ? disc.dots : data.dots) {
      const gap = distance(other);
      if (gap < least) [item, least] = [other, gap];
    }
    return { item, cluster: disc || (item && clusterOf(item.cluster)) };
  }

  followPointer() {
    const { canvas } = this;
    let [dragged, last] = [0, null];
    canvas.onpointerdown = (event) => {
      [dragged, last] = [0, event];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointerup = canvas.onpointercancel = () => (last = null);
    canvas.onpointermove = (event) => {
      if (!last) return this.describe(event);
      const step = [event.clientX - last.clientX, event.clientY - last.clientY];
      [dragged, last] = [dragged + Math.hypot(...step), event];
      showTooltip(event);
      this.panBy(...step);
    };
    canvas.onclick = (event) => {
      if (dragged >= 8) return;
      const { area, cluster } = this.targetAt(event);
      if (area) this.zoomBy(3, event.offsetX, event.offsetY);
      else choose({ cluster: cluster?.id ?? null }, { origin: this });
    };
    canvas.ondblclick = (event) => this.zoomBy(2, event.offsetX, event.offsetY);
    canvas.addEventListener("wheel", (event) => {
      // Until the reader has clicked the map, the wheel scrolls the page.
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      if (this.zoom === 1 && event.deltaY > 0 && !event.ctrlKey) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
    }, { passive: false });
  }

  describe(event) {
    const { area, cluster, item } = this.targetAt(event);
    this.canvas.style.cursor = area ? "zoom-in" : cluster ? "pointer" : "";
    if (!cluster) return showTooltip(event);
    showTooltip(event,
      element("div", { className: "name" }, dot(cluster.fill), titleOf(cluster)),
      item?.id && element("div", { dir: "auto" }, clip(itemLabel(item), 400)),
      note(counted(cluster.size, "item")));
  }
}
