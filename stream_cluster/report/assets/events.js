// Alerts, and the list of all that happened. An event names its clusters as they were called then.

const KINDS = {
  emerging: { label: "New topic", colour: "#c2410c", isAlert: true },
  spike: { label: "Spike", colour: "#c62839", isAlert: true },
  born: { label: "Started", colour: "#2aa775" },
  merged: { label: "Merged", colour: "#3f73d8" },
  split: { label: "Split", colour: "#d9a916" },
  expired: { label: "Ended", colour: "#8b93a3" },
  renamed: { label: "Named", colour: "#1fa9c4" },
  drift: { label: "Shifted", colour: "#8d63d2" },
  refresh_failed: { label: "Failed", colour: "#a8704a" },
};
const ALERTS_AT_FIRST = 3;

const allAlerts = () => (data.alerts ??= data.timeline.events.filter(({ kind }) => KINDS[kind].isAlert).reverse());
const alertedCluster = (alert) => heirOf(clusterOf(alert.clusters[0].id)); // Where its items are now.
const currentAlertOf = (cluster) => allAlerts().find((alert) => alert.current && alertedCluster(alert) === cluster);
const whenOf = (event) => (event.time === null ? `after ${counted(event.seen, "item")}` : moment(event.time));

function badge(kind) {
  const node = element("span", { className: "badge" }, KINDS[kind].label);
  node.style.background = KINDS[kind].colour;
  return node;
}

function chosenEvents() {
  const { events } = data.timeline;
  if (choice.cluster !== null) return events.filter(({ clusters }) => clusters.some(({ id }) => id === choice.cluster));
  if (!found && !chosenTheme()) return events;
  return events.filter(({ clusters }) => clusters.some(({ id }) => isInView(clusterOf(id))));
}

function linkAsItWas(then, keywords, { to = then.id, ...properties }) {
  if (data.themeById.has(then.id)) return choiceLink({ theme: then.id }, wordsFor(then, keywords) || `Theme ${then.id}`, properties);
  const now = clusterOf(then.id);
  const today = now.ended || now === data.strays ? "" : wordsFor(now);
  const text = wordsFor(then, keywords) || `Cluster ${then.id}${today && ` (now ${today})`}`;
  const title = `Cluster ${then.id}${today && `, now “${today}”`}`;
  return choiceLink({ cluster: to }, text, { title, ...properties });
}

function alertCounts({ count, expected }) {
  if (count === null) return "";
  const usual = expected === null ? "" : expected < 0.5 ? ", where none were expected" : `, where about ${number(Math.round(expected))} would be usual`;
  return counted(count, "item") + usual;
}

function eventSentence(event, origin) {
  const link = (then) => linkAsItWas(then, 2, { origin, key: `${event.seen} ${event.kind} ${event.clusters[0].id} ${then.id}` });
  const [first, ...rest] = event.clusters;
  const subject = link(first);
  const others = rest.slice(0, 4).flatMap((then, place) => [place ? " and " : "", link(then)]);
  if (rest.length > 4) others.push(` and ${rest.length - 4} more`);
  const counts = alertCounts(event) && `: ${alertCounts(event)}`;
  return {
    emerging: [subject, ` is a new topic${counts}`],
    spike: [subject, ` spiked${counts}`],
    born: [subject, ` started with ${counted(event.size, "item")}`],
    merged: [...others, " merged into ", subject],
    split: [...others, " split from ", subject],
    expired: [subject, " ended"],
    renamed: [link({ ...first, name: null }), first.name ? ` was named “${first.name}”` : " lost its name"],
    drift: first.id === NO_CLUSTER ? ["New items became less like those before them"] : [subject, " shifted"],
    refresh_failed: [`A scheduled regrouping failed: ${event.detail}`],
  }[event.kind];
}

class AlertList {
  constructor() {
    this.showsAll = false;
    byId("more-alerts").onclick = () => {
      this.showsAll = !this.showsAll;
      this.render();
    };
  }

  render() {
    const alerts = allAlerts();
    byId("alerts-card").hidden = !alerts.length && !service;
    byId("alerts-note").textContent = alerts.length ? "Topics that came in far faster than usual, latest first." : "None so far.";
    Object.assign(byId("more-alerts"), {
      hidden: alerts.length <= ALERTS_AT_FIRST,
      textContent: this.showsAll ? "Only the latest" : `All ${number(alerts.length)} alerts`,
    });
    fill(byId("alerts"), ...alerts.slice(0, this.showsAll ? undefined : ALERTS_AT_FIRST).map((event) =>
      element("li", {},
        element("p", {}, badge(event.kind), note(whenOf(event))),
        linkAsItWas(event.clusters[0], 3, {
          to: alertedCluster(event).id, className: "link name line", key: `${event.seen} ${event.clusters[0].id}`,
        }),
        element("p", {}, alertCounts(event)),
        event.example && element("q", { className: "note line", dir: "auto" }, event.example))));
  }
}

class EventList {
  constructor() {
    this.list = new LazyList(byId("events-scroll"), byId("events"));
    this.only = null; // A kind.
  }

  render(change) {
    this.draw({ over: Object.keys(change).length > 0 });
  }

  draw({ over }) {
    const events = chosenEvents().toReversed();
    const ofKind = (kind) => events.filter((event) => event.kind === kind);
    if (!ofKind(this.only).length) this.only = null;
    const kinds = Object.keys(KINDS).filter((kind) => ofKind(kind).length);
    fill(byId("event-kinds"), ...kinds.map((kind) => this.filterButton(kind, ofKind(kind).length)));
    this.list.show(this.only ? ofKind(this.only) : events, (event) => element("li", {},
      dot(KINDS[event.kind].colour),
      element("span", { className: "text" }, ...eventSentence(event, this)),
      note(whenOf(event))), { over });
    if (!events.length) byId("events").append(element("li", { className: "empty" }, "Nothing was recorded."));
  }

  filterButton(kind, count) {
    const onclick = () => {
      this.only = kind === this.only ? null : kind;
      keepingFocus(() => this.draw({ over: true }));
    };
    return element("button", { key: kind, ariaPressed: String(kind === this.only), onclick },
      dot(KINDS[kind].colour), `${KINDS[kind].label} ${number(count)}`);
  }
}
