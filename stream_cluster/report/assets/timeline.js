// Cluster sizes as stacked bands, with a lane per kind of event below. Choosing a cluster narrows
// it to that one and those it merged with or split from.

const BANDS = 14; // More are too thin to name.
const LANE_HEIGHT = 18;
const TICK_WIDTH = 96;

function roundTicks(peak) {
  const rough = Math.max(peak / 5, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return Array.from({ length: Math.floor(peak / step) + 1 }, (_, tick) => tick * step);
}

class TimelineChart {
  constructor() {
    this.canvas = byId("timeline").firstChild;
    this.repaint = painter(this.canvas, (...frame) => this.draw(...frame));
    this.canvas.onpointermove = (event) => this.describe(event);
    this.canvas.onclick = (event) => {
      const id = this.bandAt(event)?.cluster.id ?? null;
      choose({ cluster: id === choice.cluster ? null : id });
    };
  }

  render() {
    const { ids, sizes, seen, events, recorded } = (this.timeline = data.timeline);
    this.events = chosenEvents();
    this.lanes = Object.keys(KINDS).filter((kind) => events.some((event) => event.kind === kind));
    const chosen = choice.cluster !== NO_CLUSTER && chosenCluster();
    const family = new Set([choice.cluster, ...this.events.flatMap(({ clusters }) => clusters.map(({ id }) => id))]);
    const chosenFirst = (a, b) => (b.cluster.id === choice.cluster) - (a.cluster.id === choice.cluster);
    const candidates = ids
      .map((id, row) => ({ cluster: clusterOf(id), sizes: sizes[row], peak: Math.max(...sizes[row]) }))
      .filter(({ cluster }) => (chosen ? family.has(cluster.id) : isInView(cluster)))
      .sort((a, b) => chosenFirst(a, b) || b.peak - a.peak);
    const series = candidates.slice(0, candidates.length > 2 * BANDS ? BANDS : undefined)
      .sort((a, b) => chosenFirst(a, b) || heirOf(a.cluster).id - heirOf(b.cluster).id || a.cluster.id - b.cluster.id);
    let top = seen.map(() => 0);
    this.bands = series.map((band) => {
      const bottom = top;
      top = bottom.map((below, at) => below + band.sizes[at]);
      return { ...band, bottom, top };
    });
    this.peak = Math.max(...top, 1);

    const which = series.length < candidates.length ? `the ${BANDS} largest clusters` : "each cluster";
    const subject = chosen
      ? `“${clip(titleOf(chosen), 60)}”${series.length > 1 ? " and its relatives" : ""}`
      : `${which}${found || chosenTheme() ? " listed" : ""}`;
    const ended = series.some(({ cluster }) => cluster.ended) ? " Pale bands have ended." : "";
    byId("timeline-note").textContent = recorded
      ? `Items in ${subject} over time.${ended}`
      : `Items now in ${subject}, in the order they came. No earlier sizes were recorded.`;
    this.repaint();
  }

  x(seen) {
    const [first, last] = [this.timeline.seen[0], this.timeline.seen.at(-1)];
    return this.plot.left + this.plot.width * Math.min(Math.max(seen - first, 0) / (last - first), 1);
  }

  y(size) {
    return this.plot.bottom - (this.plot.height * size) / this.peak;
  }

  laneY(lane) {
    return this.plot.bottom + LANE_HEIGHT * (lane + 1);
  }

  sampleAt(x) {
    const gaps = this.timeline.seen.map((seen) => Math.abs(this.x(seen) - x));
    return gaps.indexOf(Math.min(...gaps));
  }

  bandAt({ offsetX, offsetY }) {
    if (!this.plot || offsetX < this.plot.left) return undefined;
    const at = this.sampleAt(offsetX);
    return this.bands.find((band) => this.y(band.top[at]) <= offsetY && offsetY < this.y(band.bottom[at]));
  }

  describe(event) {
    const band = this.bandAt(event);
    const mark = this.marks?.find(({ x, y }) => Math.abs(x - event.offsetX) < 8 && Math.abs(y - event.offsetY) < 9);
    this.canvas.style.cursor = band ? "pointer" : "";
    if (mark) {
      const more = mark.events.length > 5 && note(`and ${number(mark.events.length - 5)} more`);
      return showTooltip(event, ...mark.events.slice(0, 5).map((one) => element("div", {}, ...eventSentence(one))), more);
    }
    if (!band) return showTooltip(event);
    const at = this.sampleAt(event.offsetX);
    const when = whenOf({ time: this.timeline.times[at], seen: this.timeline.seen[at] });
    showTooltip(event,
      element("div", { className: "name" }, titleOf(band.cluster)),
      element("div", {}, `${counted(band.sizes[at], "item")}, ${when}`),
      band.cluster.ended && note(fateOf(band.cluster)));
  }

  draw(context, width, height) {
    if (this.timeline.seen.length < 2) return;
    const timed = this.timeline.times.at(-1) !== null;
    const bottom = height - (timed ? 44 : 30) - LANE_HEIGHT * (this.lanes.length + 1);
    this.plot = { left: 92, width: width - 108, bottom, height: bottom - 14 };
    this.drawAxes(context, timed);
    this.drawBands(context);
    this.drawLanes(context);
  }

  drawAxes(context, timed) {
    const [{ left, width }, { seen, times, counts }] = [this.plot, this.timeline];
    const rule = (label, y) => {
      context.fillStyle = cssColour("line");
      context.fillRect(left, Math.round(y), width, 1);
      context.fillStyle = cssColour("soft");
      context.fillText(label, left - 12, y);
    };
    Object.assign(context, { font: canvasFont(11.5), textAlign: "right" });
    for (const tick of roundTicks(this.peak)) rule(compact(tick), this.y(tick));
    this.lanes.forEach((kind, lane) => rule(KINDS[kind].label, this.laneY(lane)));
    const rowY = (row) => this.laneY(this.lanes.length) + 16 * row;
    ["Clusters", "Items so far"].forEach((label, row) => context.fillText(label, left - 12, rowY(row)));
    context.textAlign = "center";
    const days = timed ? (times.at(-1) - times.find((time) => time !== null)) / 86400 : 0;
    const writeTime = timeWriter(
      days > 200 ? { ...DAY, year: "numeric" } : days > 10 ? DAY : days > 0.5 ? { ...DAY, ...CLOCK } : { ...CLOCK, second: "2-digit" });
    let free = left + 24; // Where the next tick has room.
    for (const at of seen.keys()) {
      const x = Math.min(this.x(seen[at]), left + width - 30);
      if (x < free) continue;
      free = x + TICK_WIDTH;
      const rows = [number(counts[at]), number(seen[at]), times[at] === null ? "" : writeTime(times[at])];
      rows.forEach((text, row) => context.fillText(text, x, rowY(row)));
    }
  }

  drawBands(context) {
    const xs = this.timeline.seen.map((seen) => this.x(seen));
    const thick = (band, at) => this.y(band.bottom[at]) - this.y(band.top[at]);
    Object.assign(context, { strokeStyle: cssColour("card"), lineWidth: 0.6 });
    for (const band of this.bands) {
      context.beginPath();
      xs.forEach((x, at) => context.lineTo(x, this.y(band.top[at])));
      for (let at = xs.length - 1; at >= 0; at--) context.lineTo(xs[at], this.y(band.bottom[at]));
      context.fillStyle = heirOf(band.cluster).fill ?? cssColour("stray");
      context.globalAlpha = band.cluster.ended ? 0.4 : 0.8;
      context.fill();
      context.globalAlpha = 1;
      context.stroke();
    }
    const labels = new Labels(context);
    const inner = [...xs.keys()].filter((at) => xs[at] > xs[0] + 70 && xs[at] < xs.at(-1) - 70);
    for (const band of inner.length ? this.bands : []) {
      const at = inner.reduce((best, next) => (band.sizes[next] > band.sizes[best] ? next : best));
      if (thick(band, at) < 12) continue;
      labels.draw(band, [clip(titleOf(band.cluster, 2), 26)], xs[at], this.y(band.top[at]) + thick(band, at) / 2);
    }
  }

  drawLanes(context) {
    const shown = this.events.filter((event) => event.seen >= this.timeline.seen[0]);
    const crowds = Map.groupBy(shown, (event) => `${event.kind} ${Math.round(this.x(event.seen) / 12)}`);
    this.marks = [...crowds.values()].map((events) => (
      { x: this.x(events[0].seen), y: this.laneY(this.lanes.indexOf(events[0].kind)), events }));
    const most = Math.max(8, ...this.marks.map((mark) => mark.events.length));
    context.globalAlpha = 0.85;
    for (const { x, y, events } of this.marks) {
      context.fillStyle = KINDS[events[0].kind].colour;
      fillCircle(context, x, y + 0.5, 2 + 6 * Math.sqrt(events.length / most));
    }
  }
}
