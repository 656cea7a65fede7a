// Keeps the live page up to date. It asks only while it is in view, and an unchanged window costs a 304.

const POLL_MS = 3000;
const TYPING_PAUSE_MS = 300;
const REST = 24; // Times what a list of items took to fetch, before an update fetches it again.
const LONGEST_REST_MS = 60_000;
const POLLS_FOR_A_SENT_CORRECTION = 3;

const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

function showStatus(text, state) {
  byId("status").dataset.state = state;
  if (byId("status").textContent !== text) byId("status").textContent = text;
}

class Updater {
  constructor() {
    this.turn = Promise.resolve(); // Updates take turns, so that an older one never lands last.
    this.hurried = 0;
    this.released = Promise.resolve();
    // Drawing the page anew between press and release would swallow the click.
    addEventListener("pointerdown", () => {
      const release = new Promise((done) => addEventListener("pointerup", done, { once: true }));
      this.released = Promise.race([release, pause(2000)]).then(() => pause(50));
    });
  }

  async run() {
    for (;;) {
      if (!document.hidden || !data) await this.update({ fresh: this.hurried-- > 0 });
      await pause(POLL_MS);
    }
  }

  afterCorrection(applied) {
    this.hurried = applied ? 0 : POLLS_FOR_A_SENT_CORRECTION;
    return this.update({ fresh: true });
  }

  update({ fresh = false } = {}) {
    return (this.turn = this.turn.then(() => this.load(fresh)).catch((error) => this.explain(error)));
  }

  async load(fresh) {
    if (!byId("sign-in").hidden) return;
    if (!data && !(await this.enter())) return;
    if (data && !fresh && getSelection().type === "Range" && !document.activeElement.matches("input")) {
      return showStatus("Paused while text is selected", "waiting");
    }
    const raw = await service.newData({ fresh });
    showStatus(service.canChange ? "Live" : "Live, view only", "live");
    if (fresh) this.completer?.hurry();
    if (!raw) return this.completer?.render();
    await this.released;
    const isFirst = !data;
    show(raw);
    if (isFirst) this.addLiveViews();
    await this.taught.show(await service.corrections());
  }

  // Learns what the token allows. False while there is no space to show.
  async enter() {
    const { write, spaces } = await service.get("page/access");
    service.canChange = write;
    if (!spaces) return true;
    if (!spaces.length) return showStatus("Waiting for the first items", "waiting");
    if (service.space === null) {
      service.space = spaces[0];
      history.replaceState(null, "", `?${new URLSearchParams({ space: service.space })}${location.hash}`);
    }
    fill(byId("space"), ...spaces.map((name) => element("option", { value: name }, name)));
    Object.assign(byId("space"), {
      value: service.space,
      onchange: ({ target }) => location.assign(`?${new URLSearchParams({ space: target.value })}`),
    }).parentNode.hidden = false;
    return true;
  }

  addLiveViews() {
    this.taught = new TaughtList();
    byId("questions-card").hidden = !service.canChange;
    if (service.canChange) new Questions();
    views.push((this.completer = new Completer()));
    this.completer.render();
  }

  explain(error) {
    if (!(error instanceof ServiceError)) console.error(error);
    if (error.status === 401) return askForToken();
    showStatus(`${error.message} Trying again${data ? "; this is what was last seen" : ""}.`, "lost");
  }
}

// Fetches what a sampled page lacks: all items of the open cluster, and all that the search may match.
class Completer {
  constructor() {
    this.asked = {};
  }

  render() {
    if (!data.sampled) return;
    const { cluster, query } = choice;
    if (this.isNew("cluster", cluster) && cluster !== null) this.complete("cluster", cluster, "members", { cluster });
    if (this.isNew("query", query) && found) {
      const words = stemsOf(query).map((stem) => ["word", stem]);
      pause(TYPING_PAUSE_MS).then(() => choice.query === query && this.complete("query", query, "candidates", words));
    }
  }

  isNew(part, value) {
    const before = this.asked[part];
    if (before?.value === value && (before.data === data || performance.now() < before.restsUntil)) return false;
    this.asked[part] = { value, data, restsUntil: Infinity };
    return true;
  }

  hurry() {
    this.asked = {};
  }

  async complete(part, value, list, parameters) {
    const [asked, started] = [this.asked[part], performance.now()];
    const rest = () => asked && (asked.restsUntil = performance.now() + Math.min(REST * (performance.now() - started), LONGEST_REST_MS));
    try {
      const items = await service.items(parameters).finally(rest);
      await updater.released;
      if (choice[part] !== value) return;
      Object.assign(fetched, { [part]: value, [list]: items });
      renderViews();
    } catch (error) {
      say(error.message);
    }
  }
}

function askForToken() {
  const form = byId("sign-in");
  showStatus("", "waiting");
  form.querySelector(".problem").textContent = sessionStorage.token ? "That token was not accepted." : "";
  sessionStorage.removeItem("token");
  form.hidden = false;
  byId("views").hidden = true;
  form.token.focus();
  form.onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.token = form.token.value.trim();
    location.reload();
  };
}

service = new Service();
const updater = new Updater();
addEventListener("hashchange", () => /[#&]token=/.test(location.hash) && location.reload());
updater.run();
