// The map: items as dots on a canvas, with pan, zoom, hover and a highlighted subset.

const extent = {
  x: items.x.reduce((a, b) => Math.max(a, b), 1),
  y: items.y.reduce((a, b) => Math.max(a, b), 1),
};
const itemsByColour = [...PALETTE, null].map(() => []);
items.cluster.forEach((index, item) => itemsByColour[(clusters[index]?.colour ?? -1) + 1].push(item));

class MapView {
  constructor(container, { labelled }) {
    this.labelled = labelled;
    this.mask = null;
    this.canvas = element("canvas", { tabIndex: 0, role: "img", ariaLabel: "Map of the items, coloured by cluster" });
    container.append(this.canvas);
    this.repaint = painter(this.canvas, (...frame) => this.draw(...frame));
    this.reset();
    if (labelled) this.addControls(container);
  }

  reset() {
    this.centre = { x: extent.x / 2, y: extent.y / 2 };
    this.zoom = 1;
    this.repaint();
  }

  highlight(mask) {
    this.mask = mask;
    this.repaint();
  }

  // Brings a cluster into view, no closer than it takes to see it.
  reveal(cluster) {
    const wanted = 30 / (Math.max(cluster.radius, 1) * (this.scale / this.zoom));
    if (wanted < 2) return this.reset();
    this.centre = { x: cluster.x, y: cluster.y };
    this.zoom = Math.min(wanted, 30);
    this.repaint();
  }

  get scale() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    return this.zoom * Math.min((width - 48) / extent.x, (height - 48) / extent.y);
  }

  // The pixel of the point (0, 0).
  get origin() {
    return {
      x: this.canvas.clientWidth / 2 - this.centre.x * this.scale,
      y: this.canvas.clientHeight / 2 - this.centre.y * this.scale,
    };
  }

  zoomBy(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const before = this.scale;
    this.zoom = Math.max(1, Math.min(this.zoom * factor, 300));
    if (this.zoom === 1) return this.reset();
    const shift = 1 / before - 1 / this.scale;
    this.centre.x += (x - this.canvas.clientWidth / 2) * shift;
    this.centre.y += (y - this.canvas.clientHeight / 2) * shift;
    this.repaint();
  }

  panBy(x, y) {
    this.centre.x -= x / this.scale;
    this.centre.y -= y / this.scale;
    this.repaint();
  }

  itemAt({ offsetX, offsetY }) {
    const { scale, origin } = this;
    let best = -1;
    let least = 12 ** 2;
    for (let item = 0; item < itemCount; item++) {
      const dx = origin.x + items.x[item] * scale - offsetX;
      const dy = origin.y + items.y[item] * scale - offsetY;
      if (dx * dx + dy * dy < least) [best, least] = [item, dx * dx + dy * dy];
    }
    return best;
  }

  addControls(container) {
    const button = (text, title, onclick) => element("button", { title, ariaLabel: title, onclick }, text);
    container.append(element("div", { className: "zoom" },
      button("+", "Zoom in (or click the map and scroll)", () => this.zoomBy(2)),
      button("−", "Zoom out", () => this.zoomBy(0.5)),
      button("Reset", "Show everything", () => choose({ cluster: null }))));

    const { canvas } = this;
    let dragged = 0;
    canvas.onpointerdown = (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!event.buttons) return this.describe(event);
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      showTooltip(event);
      this.panBy(event.movementX, event.movementY);
    };
    canvas.onclick = (event) => {
      if (dragged < 5) choose({ cluster: clusters[items.cluster[this.itemAt(event)]]?.id ?? null }, this);
    };
    canvas.ondblclick = (event) => this.zoomBy(2, event.offsetX, event.offsetY);
    canvas.addEventListener("wheel", (event) => {
      // Until the reader has clicked the map, the wheel scrolls the page.
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      if (this.zoom === 1 && event.deltaY > 0 && !event.ctrlKey) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
    }, { passive: false });
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
      if (!step) return;
      event.preventDefault();
      this.panBy(...step);
    };
  }

  describe(event) {
    const item = this.itemAt(event);
    this.canvas.style.cursor = item < 0 ? "" : "pointer";
    if (item < 0) return showTooltip(event);
    const cluster = clusters[items.cluster[item]];
    showTooltip(event,
      element("div", { className: "name" }, dot(cluster?.fill), cluster ? clusterName(cluster.id) : "In no cluster"),
      element("div", { dir: "auto" }, itemText(item)),
      element("div", { className: "note" },
        `Item ${clip(items.id[item], 60)}${cluster ? ` · cluster ${cluster.id}, ${counted(cluster.size, "item")}` : ""}`));
  }

  draw(context, width, height) {
    const { mask } = this;
    const room = Math.sqrt((extent.x * extent.y * this.scale ** 2) / Math.max(itemCount, 1));
    const radius = Math.max(0.6, Math.min(0.24 * room, 4));
    if (mapKind !== "literal") this.drawDiscs(context);
    const fills = [themed("stray"), ...PALETTE];
    itemsByColour.forEach((some, colour) => {
      context.fillStyle = mask ? themed("faded") : fills[colour];
      context.globalAlpha = mask ? 1 : 0.8;
      this.drawDots(context, some, colour ? radius : 0.8 * radius, width, height);
    });
    if (mask) {
      const lit = mask.reduce((sum, on) => sum + on, 0);
      const least = lit < 300 ? 2.2 : lit < 2000 ? 1.5 : 0;
      context.globalAlpha = 0.9;
      itemsByColour.forEach((some, colour) => {
        context.fillStyle = colour ? fills[colour] : themed("soft");
        this.drawDots(context, some.filter((item) => mask[item]), Math.max(radius, least), width, height);
      });
    }
    if (this.labelled) this.drawLabels(context, width, height);
  }

  drawDiscs(context) {
    const { scale, origin } = this;
    context.globalAlpha = this.mask ? 0.04 : 0.11;
    for (const { x, y, radius, fill } of clusters) {
      context.fillStyle = fill;
      context.beginPath();
      context.arc(origin.x + x * scale, origin.y + y * scale, radius * scale, 0, 2 * Math.PI);
      context.fill();
    }
  }

  drawDots(context, some, radius, width, height) {
    const { scale, origin } = this;
    for (const item of some) {
      const x = origin.x + items.x[item] * scale;
      const y = origin.y + items.y[item] * scale;
      if (x < -4 || y < -4 || x > width + 4 || y > height + 4) continue;
      if (radius < 1.4) { // Too small to look square, and several times quicker.
        context.fillRect(x - 0.9 * radius, y - 0.9 * radius, 1.8 * radius, 1.8 * radius);
      } else {
        context.beginPath();
        context.arc(x, y, radius, 0, 2 * Math.PI);
        context.fill();
      }
    }
  }

  drawLabels(context, width, height) {
    const { scale, origin, mask } = this;
    const taken = [];
    const chosen = clusterById.get(choice.cluster);
    useLabelStyle(context);
    if (!mask && this.zoom < 2 && areas.some(({ keywords }) => keywords.length)) {
      context.font = canvasFont(12.5, 700);
      for (const { x, y, keywords } of areas) {
        drawLabel(context, keywords.map((word) => clip(word, 24)), origin.x + x * scale, origin.y + y * scale, taken);
      }
      return;
    }
    for (const cluster of new Set(chosen ? [chosen, ...clusters] : clusters)) {
      if (taken.length >= (width * height) / 12000) break;
      const x = origin.x + cluster.x * scale;
      const y = origin.y + cluster.y * scale;
      if (x < 0 || y < 8 || x > width || y > height - 8) continue;
      const lit = !mask || cluster.members.some((item) => mask[item]);
      if (!lit && !chosen) continue;
      context.fillStyle = themed(lit ? "ink" : "stray");
      const words = cluster.keywords.slice(0, cluster === chosen || cluster.radius * scale > 16 ? 2 : 1);
      const lines = words.length ? words.map((word) => clip(word, 24)) : [String(cluster.id)];
      // Above a small disc, or the label would hide the very dots that are highlighted.
      const lift = mask && lit && cluster.radius * scale < 24 ? cluster.radius * scale + 7 * lines.length + 2 : 0;
      drawLabel(context, lines, x, Math.max(y - lift, 14), taken);
    }
  }
}

function startMap() {
  const map = new MapView(byId("map"), { labelled: true });
  listeners.push((change, origin) => {
    const cluster = clusterById.get(choice.cluster);
    const members = (choice.cluster === NO_CLUSTER.id ? NO_CLUSTER : cluster)?.members;
    map.highlight(members ? maskOf(members) : choice.matches);
    if (origin === map) return;
    if (cluster) map.reveal(cluster);
    else map.reset();
  });
}
