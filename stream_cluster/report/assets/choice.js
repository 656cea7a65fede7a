// What the reader has chosen. It is kept in the address, so that a link, a reload and Back all work.

const NOTHING = { cluster: null, theme: null, query: "" };
const choice = { ...NOTHING };
let found = null; // The result of `search`, while there is a query.

// Each view has `render(change, origin)`. `change` holds the parts of the choice that changed.
const views = [];

function renderViews(change = {}, origin = null) {
  if (!("cluster" in change || "theme" in change) || "query" in change) found = search(choice.query);
  keepingFocus(() => views.forEach((view) => view.render(change, origin)));
}

function applyChoice(wanted, origin) {
  const change = Object.fromEntries(Object.entries(wanted).filter(([part, value]) => choice[part] !== value));
  Object.assign(choice, change);
  renderViews(change, origin);
}

// What is `typed` makes one step of history, however many letters it has.
function choose(wanted, { origin = null, typed = false } = {}) {
  const address = addressOf({ ...choice, ...wanted });
  const step = typed && history.state?.typed ? "replaceState" : "pushState";
  if (address !== addressOf(choice)) history[step]({ typed }, "", address);
  applyChoice(wanted, origin);
}

function addressOf({ cluster = null, theme = null, query = "" }) {
  const parts = { cluster: cluster === NO_CLUSTER ? "none" : cluster, theme, search: query || null };
  return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value !== null))}`;
}

function choiceInAddress() {
  const parts = new URLSearchParams(location.hash.slice(1));
  const id = (name) => (/^\d{1,15}$/.test(parts.get(name)) ? Number(parts.get(name)) : null);
  return {
    cluster: parts.get("cluster") === "none" ? NO_CLUSTER : id("cluster"),
    theme: id("theme"),
    query: parts.get("search") ?? "",
  };
}

const chosenCluster = () => (choice.cluster === null ? null : clusterOf(choice.cluster));
const chosenTheme = () => data.themeById.get(choice.theme);

// Whether the chosen theme and the search leave this cluster in view.
function isInView(cluster) {
  const theme = chosenTheme();
  return (!theme || cluster.themes.includes(theme)) && (!found || found.hits.has(cluster.id));
}

// A real link, so that it can be copied or opened in a new tab. `origin` stays in view; else the list comes into it.
function choiceLink(wanted, text, { origin, ...properties } = {}) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    choose({ ...NOTHING, ...wanted }, { origin });
    if (!origin) goToChoice();
  };
  const href = addressOf(wanted);
  return element("a", { className: "link", dir: "auto", href, key: href, onclick, ...properties }, text);
}

const clusterLink = (cluster, properties) => choiceLink({ cluster: cluster.id }, titleOf(cluster), properties);
const themeLink = (theme) => choiceLink({ theme: theme.id }, titleOf(theme));

function goToChoice() {
  const card = byId("clusters-card");
  card.scrollIntoView({ block: "nearest" });
  (card.querySelector(".opener[aria-expanded=true]") ?? card.querySelector("h2")).focus({ preventScroll: true });
}

// Stays on the screen while anything is chosen, so the way back is always in view.
class ChoiceBar {
  constructor() {
    byId("choice-name").onclick = goToChoice;
    byId("show-all").onclick = () => this.showAll();
    addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || byId("choice").hidden || document.querySelector("dialog[open]")) return;
      if (choice.cluster === null) this.showAll();
      else choose({ cluster: null });
    });
    addEventListener("focusin", ({ target }) => (this.lastCard = target.closest("section") ?? this.lastCard));
  }

  showAll() {
    const hadFocus = byId("choice").contains(document.activeElement);
    choose(NOTHING);
    if (hadFocus) (this.lastCard ?? byId("clusters-card")).querySelector("h2").focus({ preventScroll: true });
  }

  render() {
    const [cluster, theme] = [chosenCluster(), chosenTheme()];
    const parts = cluster ? [titleOf(cluster)] : present([theme && titleOf(theme), found && `Search: ${choice.query}`]);
    byId("choice").hidden = !parts.length;
    fill(byId("choice-name"), cluster && dot(cluster.fill), parts.join(" · "));
  }
}
