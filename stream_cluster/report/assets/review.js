// The live page's cards for questions and for what was taught.

// Pairs that the engine is unsure about. They cost it time, so they are fetched only on request.
class Questions {
  constructor() {
    this.waiting = null;
    this.asked = new Set();
    this.answered = null; // The last pair, while it can be undone.
    this.draw();
  }

  async next() {
    const keyOf = (pair) => JSON.stringify(pair.map(({ id }) => id).sort());
    try {
      if (!this.waiting?.length || this.data !== data) { // Their items may have changed.
        this.data = data;
        const items = await service.items({}, { path: "page/questions" });
        const pairs = items.flatMap((item, row) => (row % 2 ? [] : [[item, items[row + 1]]]));
        this.waiting = pairs.filter((pair) => !this.asked.has(keyOf(pair)));
      }
      this.pair = this.waiting.shift();
      if (this.pair) this.asked.add(keyOf(this.pair));
    } catch (error) {
      say(error.message);
    }
    keepingFocus(() => this.draw());
  }

  // One at a time: a second click must not answer a pair that the reader has not seen.
  async send(op, pair, fields, done) {
    if (this.isSending) return false;
    this.isSending = true;
    const sent = await correctOrSay({ op, a: idOf(pair[0]), b: idOf(pair[1]), ...fields }, done);
    if (sent && op === "answer") {
      [this.answered, this.waiting] = [pair, null]; // Each answer shapes the next question.
      await this.next();
    } else if (sent) {
      [this.answered, this.pair] = [null, pair];
      keepingFocus(() => this.draw());
    }
    this.isSending = false;
  }

  // The pair on show must not outlast its items' texts.
  watch(pair) {
    const fetchItems = () => service.items(pair.map(({ id }) => ["id", id]), { again: true });
    const check = new FetchedList(fetchItems, (items) => {
      if (this.check !== check || pair.every(({ id, text }) => items?.some((now) => now.id === id && now.text === text))) return;
      [this.pair, this.waiting] = [null, null];
      keepingFocus(() => this.draw());
    });
    return Object.assign(check, { again: true });
  }

  draw() {
    const { pair, answered } = this;
    this.check = pair && this.watch(pair);
    const undo = answered && textButton("Undo the last answer", () => this.send("withdraw", answered, {}, "Taken back."));
    if (!pair) {
      const text = this.waiting ? "There are no more questions for now." : "Say whether two items belong together, and the clusters improve.";
      const start = button(this.waiting ? "Look again" : "Ask me", () => this.next(), { key: "first" });
      return fill(byId("question"), element("p", {}, text), element("div", { className: "actions" }, start, undo));
    }
    const answer = (same) => () => this.send("answer", pair, { same }, "Answer saved.");
    fill(byId("question"),
      element("p", { className: "name" }, "Do these two belong together?"),
      ...pair.map((item) => element("blockquote", { dir: "auto" }, itemLabel(item), itemFacts(item))),
      element("div", { className: "actions" },
        button("Yes", answer(true), { key: "first" }), button("No", answer(false)), button("Skip", () => this.next()), undo));
  }
}

const TAUGHT = { teach: "Category", merge: "Merge", split: "Split", answer: "Answer" };

// What people have told the engine and still holds.
class TaughtList {
  constructor() {
    this.list = new LazyList(byId("taught-scroll"), byId("taught"));
    this.categories = [];
    this.answered = new Map(); // The answers' items by id, which the map's sample may lack.
  }

  async show(corrections) {
    const ids = corrections.flatMap(({ withdraw: { op, a, b } }) => (op === "withdraw" ? [String(a), String(b)] : []));
    this.corrections = corrections;
    this.categories = corrections.filter(({ op }) => op === "teach").map(({ name }) => name);
    if (String(ids) !== this.quotedIds) {
      this.quotedIds = String(ids);
      this.quotes = ids.length ? this.fetchedQuotes() : null;
      await this.quotes?.update();
    }
    this.draw();
  }

  fetchedQuotes() {
    return new FetchedList((options) => service.items({}, { path: "page/answered", ...options }), (items) => {
      this.answered = new Map((items ?? []).map((item) => [item.id, item]));
      this.draw();
    });
  }

  draw() {
    const { corrections } = this;
    keepingFocus(() => this.list.show(corrections, (correction) => this.row(correction)));
    if (!corrections.length) byId("taught").append(element("li", { className: "empty" }, "Nothing yet."));
  }

  subject({ op, name, clusters, items, same, withdraw }, key) {
    if (op === "answer" && withdraw.op === "forget") return [`How broad clusters should be, learnt from ${counted(items / 2, "answer")}`];
    if (op === "answer") {
      const quote = (id) => `“${clip(itemLabel(this.answered.get(String(id)) ?? { id }), 70)}”`;
      return [`${quote(withdraw.a)} and ${quote(withdraw.b)} ${same ? "belong" : "do not belong"} together`];
    }
    const cluster = clusters.map(clusterOf).find(({ ended }) => !ended);
    const size = note(` · ${items ? counted(items, "item") : "no items now"}`);
    return [cluster ? clusterLink(cluster, { key: `${key} cluster` }) : (name ?? "Unnamed"), size];
  }

  row(correction) {
    const { op, withdraw } = correction;
    const key = toJson(withdraw);
    const subject = this.subject(correction, key);
    const confirm = () => ask({
      title: `Withdraw this ${TAUGHT[op].toLowerCase()}?`,
      help: "Its items stay, and are grouped automatically again.",
      fields: [element("p", { className: "text", dir: "auto" }, ...subject.map((part) => part.textContent ?? part))],
      verb: "Withdraw",
      submit: () => correct(withdraw, "Withdrawn."),
    });
    return element("li", {},
      note(TAUGHT[op]),
      element("span", { className: "text" }, ...subject),
      service.canChange && textButton("Withdraw", confirm, { key }));
  }
}
