// What a person can change on the live page: rename, merge, split and teach.

const idOf = (item) => (data.numericIds ? BigInt(item.id) : item.id);
const quoted = (group) => `“${clip(titleOf(group), 80)}”`;

async function correct(message, done) {
  const applied = await service.correct(message);
  await updater.afterCorrection(applied);
  say(applied ? done : "Sent. The change will show in a moment.");
}

const correctOrSay = (message, done) => correct(message, done).then(() => true, (error) => say(error.message));

// A form in the dialog. `submit` gets its fields, and what it throws is shown there.
function ask({ title, help, fields = [], verb, submit }) {
  const dialog = byId("dialog");
  const { key } = document.activeElement.dataset;
  const card = document.activeElement.closest("section");
  const problem = element("p", { className: "problem", role: "alert" });
  let isSending = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
    isSending = false;
  };
  fill(dialog, element("form", { onsubmit },
    element("h2", { id: "dialog-title" }, title), element("p", { className: "note" }, help), ...fields, problem,
    element("div", { className: "actions" },
      element("button", { className: "button primary" }, verb), button("Cancel", () => dialog.close()))));
  dialog.onclose = () => card && focusAgain(card, key);
  dialog.showModal();
}

const textField = (label, properties) =>
  element("label", {}, label, element("input", { type: "text", autocomplete: "off", dir: "auto", ...properties }));

function itemSample(items) {
  const rows = items.slice(0, 5).map((item) => element("li", { className: "line", dir: "auto" }, itemLabel(item)));
  return element("ul", { className: "sample" }, ...rows, items.length > 5 && element("li", {}, note(`and ${number(items.length - 5)} more`)));
}

function correctionButtons(cluster, ticked) {
  const items = [...ticked.values()];
  const which = items.length ? ` ${counted(items.length, "item")}` : "";
  const done = () => ticked.clear();
  const needTicks = () => say("First tick the items in the lists below.");
  const teach = items.length || !cluster.exemplars.length ? items : cluster.exemplars;
  return [
    cluster.id !== NO_CLUSTER && button("Rename", () => askRename(cluster)),
    cluster.id !== NO_CLUSTER && data.clusters.length > 1 && button("Merge", () => askMerge(cluster)),
    button(`Split off${which}`, items.length ? () => askSplit(cluster, items, done) : needTicks, { key: "Split off" }),
    button(`Teach${which}`, teach.length ? () => askTeach(cluster, teach, done) : needTicks, { key: "Teach" }),
  ];
}

function askRename(group) {
  const isTaught = updater.taught.categories.includes(group.name);
  ask({
    title: `Rename ${quoted(group)}`,
    help: `Everyone sees the name. Leave it empty to go back to keywords${isTaught ? " and withdraw the category" : ""}.`,
    fields: [textField("Name", { name: "name", value: group.name ?? "", onfocus: ({ target }) => target.select() })],
    verb: "Rename",
    submit: ({ name }) => correct({ op: "rename", cluster: group.id, name: name.trim() || null }, "Renamed."),
  });
}

function askMerge(cluster) {
  const related = [...cluster.similar.map(clusterOf), ...cluster.themes.flatMap((theme) => theme.clusters)];
  const others = [...new Set([...related, ...data.clusters])].filter(({ id }) => id !== cluster.id);
  const list = element("div", { className: "options", role: "radiogroup", ariaLabel: "Clusters" });
  const offer = (typed) => {
    const patterns = termsOf(typed).map((words) => patternOf(words, { unfinished: true }));
    const fits = (one) => patterns.every((pattern) => pattern.test(folded(`${one.id} ${titleOf(one, 10)} ${one.keywords}`)));
    fill(list, ...others.filter(fits).slice(0, 50).map((one) => element("label", {},
      element("input", { type: "radio", name: "other", value: one.id }),
      element("span", { className: "line", dir: "auto" }, titleOf(one)), note(counted(one.size, "item")))));
  };
  offer("");
  ask({
    title: `Merge ${quoted(cluster)} with…`,
    help: "The two become one cluster, for later items too. The most similar come first.",
    fields: [textField("Find a cluster", { oninput: ({ target }) => offer(target.value) }), list],
    verb: "Merge",
    async submit({ other }) {
      if (other === undefined) throw new Error("Choose a cluster from the list.");
      await correct({ op: "merge", cluster: cluster.id, other: Number(other) }, "Merged.");
      if (clusterOf(cluster.id).ended) choose({ cluster: heirOf(clusterOf(cluster.id)).id });
    },
  });
}

function askSplit(cluster, items, done = () => {}) {
  ask({
    title: `Split ${counted(items.length, "item")} off ${quoted(cluster)}`,
    help: "They become a cluster of their own, and later items like them follow.",
    fields: [itemSample(items)],
    verb: "Split off",
    submit: () => correct({ op: "split", ids: items.map(idOf) }, "Split off.").then(done).then(() => renderViews()),
  });
}

function askTeach(cluster, items, done) {
  const names = updater.taught.categories;
  const field = textField("Category", { name: "name", required: true, value: cluster.id === NO_CLUSTER ? "" : (cluster.name ?? "") });
  field.lastChild.setAttribute("list", "categories");
  ask({
    title: `Teach a category from ${counted(items.length, "example")}`,
    help: "Items like these will go to this category, even after the examples are gone. Give a new name or one in use.",
    fields: [field, element("datalist", { id: "categories" }, ...names.map((value) => element("option", { value }))), itemSample(items)],
    verb: "Teach",
    submit: ({ name }) =>
      correct({ op: "teach", ids: items.map(idOf), names: items.map(() => name.trim()) }, "Taught.").then(done).then(() => renderViews()),
  });
}
