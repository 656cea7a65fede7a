// Search by whole words, whatever their case, accents, apostrophes or plural. Quotes make a phrase.

const QUOTED = /["“”„«»]([^"“”„«»]*)(?:["“”„«»]|$)|[^\s"“”„«»]+/g;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Hangul}]/u;
const LETTER = String.raw`[\p{L}\p{N}\p{M}]`;
const NOT_PLURAL = /^(.{1,2}|was|has|his|its|yes|does|news)$|ss$/;
const MOST_WORDS = 20;

// Keeps the text's length, so that a match here marks the same place there.
function folded(text) {
  if (!/[^\0-\x7f]/.test(text)) return text.toLowerCase();
  return text.replace(/[A-Z]|[^\0-\x7f]/gu, (letter) => {
    if ("’‘ʼ´".includes(letter)) return "'";
    const plain = letter.toLowerCase().normalize("NFKD").replace(/[\u0300-\u036f]/g, "").normalize();
    return plain.length === letter.length ? plain : letter;
  });
}

// The word with its English singulars and plurals.
function formsOf(word) {
  const singulars = [word];
  if (!NOT_PLURAL.test(word)) {
    const endings = [[/s$/, ""], [/(?<=..[sxzo]|.[cs]h)es$/, ""], [/(?<=..)ies$/, "y"], [/(?<=l)ves$/, "f"]];
    singulars.push(...endings.map(([ending, plain]) => word.replace(ending, plain)));
  }
  const plurals = singulars.filter((one) => /\p{L}\p{L}$/u.test(one)).flatMap((one) => [
    `${one}s`, one.replace(/(?<=[sxzo]|[cs]h)$/, "es"), one.replace(/y$/, "ies"), one.replace(/lf$/, "lves"),
  ]);
  return [...new Set([...singulars, ...plurals.filter((one) => !NOT_PLURAL.test(one))])];
}

// Each term is a list of words that must follow one another.
function termsOf(query) {
  const bare = (word) => word.replace(/^['(]+|['.,;:!?)]+$/g, "").replaceAll("'", "") || word;
  return [...folded(query.normalize().slice(0, 200)).matchAll(QUOTED)]
    .map(([whole, phrase]) => (phrase ?? whole).split(/\s+|(?<=\p{L})-(?=\p{L})/u).filter(Boolean).map(bare))
    .filter((words) => words.length);
}

function patternOf(words, { unfinished = false } = {}) {
  const spelt = (form) => [...form].map((letter) => letter.replace(/[\\^$.*+?()[\]{}|/]/, "\\$&")).join("['-]?");
  const isSpaced = (letter) => new RegExp(LETTER, "u").test(letter) && !UNSPACED.test(letter);
  const letters = [...words.join("")];
  const body = words.map((word) => `(?:${formsOf(word).map(spelt).join("|")})`).join(String.raw`[^\p{L}\p{N}]{0,3}`);
  const before = isSpaced(letters[0]) ? `(?<!${LETTER})` : "";
  const after = isSpaced(letters.at(-1)) && !unfinished ? `(?!${LETTER}|'t)` : "";
  return new RegExp(before + body + after, "u");
}

// What every form of each word starts with: enough for a server to narrow the items down.
function stemsOf(query) {
  const shared = (a, b) => (b.startsWith(a) ? a : shared(a.slice(0, -1), b));
  return termsOf(query).flat().slice(0, MOST_WORDS).map((word) => formsOf(word).reduce(shared));
}

// Null with no query. `hits` maps a cluster's id to its rank and its matching items, newest first.
function search(query) {
  const terms = termsOf(query);
  if (!terms.length) return null;
  let result = searchWith(query, terms.map((words) => patternOf(words)));
  if (!result.hits.size && /[\p{L}\p{N}]$/u.test(query)) { // The reader may still be typing the last word.
    result = searchWith(query, terms.map((words) => patternOf(words, { unfinished: words === terms.at(-1) })));
  }
  if (!result.hits.size && terms.flat().length > terms.length) {
    result = { ...searchWith(query, terms.flat().map((word) => patternOf([word]))), apart: true };
  }
  return result;
}

function searchWith(query, patterns) {
  const hasAll = (text) => patterns.every((pattern) => pattern.test(text));
  const exact = query.trim().toLowerCase();
  const hits = new Map();
  const hitOf = (id) => hits.get(id) ?? hits.set(id, { rank: 0, items: [], named: false }).get(id);
  const ids = new Set();
  for (const item of candidatesFor(query).toReversed()) {
    const isId = item.id.toLowerCase() === exact;
    if (!isId && !hasAll((item.folded ??= folded(item.text.normalize())))) continue;
    const hit = hitOf(item.cluster);
    hit.items[isId ? "unshift" : "push"](item);
    hit.rank += isId ? 2 * data.total : 1;
    ids.add(item.id);
  }
  for (const cluster of [...data.clusters, ...data.ended]) {
    const isId = String(cluster.id) === exact.replace(/^(#|cluster )/, "");
    const words = [cluster.name, ...cluster.keywords, ...cluster.themes.map((theme) => theme.name)];
    if (!isId && !hasAll(folded(present(words).join(" ").normalize()))) continue;
    const hit = hitOf(cluster.id);
    hit.named = isId || !hit.items.length;
    hit.rank += isId ? 4 * data.total : cluster.ended ? 0 : data.total;
  }
  return { hits, ids, marker: new RegExp(patterns.map(({ source }) => source).join("|"), "gu") };
}

// The text as nodes, with what the search matched in it marked.
function marked(text) {
  if (!found) return [text];
  text = text.normalize();
  const nodes = [];
  let end = 0;
  for (const { index, 0: match } of folded(text).matchAll(found.marker)) {
    nodes.push(text.slice(end, index), element("mark", {}, text.slice(index, (end = index + match.length))));
  }
  return [...nodes, text.slice(end)];
}
