// Keeps the live page up to date. It asks only while it is in view, and an unchanged window costs a 304.

const POLL_MS = 3000;
const TYPING_PAUSE_MS = 300;
const LONGEST_STALE_MS = 60_000;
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
    if (!raw) return this.updateLists();
    await this.released;
    const isFirst = !data;
    show(raw);
    if (isFirst) this.addLiveViews();
    await this.taught.show(await service.corrections());
    this.updateLists();
  }

  updateLists() {
    this.completer?.render();
    this.questions?.check?.update();
    this.taught?.quotes?.update();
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
    if (service.canChange) this.questions = new Questions();
    views.push((this.completer = new Completer()));
    this.completer.render();
  }

  explain(error) {
    if (!(error instanceof ServiceError)) console.error(error);
    if (error.status === 401) return askForToken();
    showStatus(`${error.message} Trying again${data ? "; this is what was last seen" : ""}.`, "lost");
  }
}

// A list that the service gave. It is fetched again after each update, as often as the service has time for it.
class FetchedList {
  // `take` gets the items, or null once they are too old to show: some may have been removed.
  constructor(fetchItems, take) {
    Object.assign(this, { fetchItems, take, data: null, staleSince: null, isFetching: false, again: false });
  }

  async update() {
    if (this.isFetching || this.data === data) return;
    const before = data;
    this.isFetching = true;
    this.staleSince ??= performance.now();
    const items = await this.fetchItems({ again: this.again }).catch((error) => (this.again || say(error.message), null));
    await updater.released;
    this.isFetching = false;
    if (items) {
      Object.assign(this, { data: before, staleSince: null, again: true });
      this.take(items);
    } else if (this.again && performance.now() - this.staleSince > LONGEST_STALE_MS) {
      this.staleSince = null;
      this.take(null);
    }
  }
}

// Fetches what a sampled page lacks: the items of the open cluster, and those that the search may match.
class Completer {
  constructor() {
    this.lists = {};
  }

  render() {
    const { cluster, query } = choice;
    this.complete("cluster", data.sampled ? cluster : null, "members", (options) => service.items({ cluster }, options));
    this.complete("query", data.sampled && found ? query : null, "candidates", async (options) => {
      if (!options.again) await pause(TYPING_PAUSE_MS);
      return choice.query === query ? service.items(stemsOf(query).map((stem) => ["word", stem]), options) : null;
    });
  }

  hurry() {
    this.lists = {};
  }

  complete(part, value, name, fetchItems) {
    if (fetched[part] !== value) Object.assign(fetched, { [part]: null, [name]: null });
    if (value === null) return delete this.lists[part];
    if (this.lists[part]?.value !== value) {
      const list = new FetchedList(fetchItems, (items) => {
        if (this.lists[part]?.list !== list) return;
        Object.assign(fetched, { [part]: items && value, [name]: items });
        renderViews();
      });
      this.lists[part] = { value, list };
    }
    this.lists[part].list.update();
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
