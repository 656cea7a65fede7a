// Building blocks of the page. Users' text is only ever appended as text nodes or drawn on a canvas.

const byId = (id) => document.getElementById(id);
const number = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const clip = (text, length) => (text.length > length ? `${[...text].slice(0, length - 1).join("")}…` : text);

const DAY = { day: "numeric", month: "short" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };

// Returns a function that writes seconds since 1970 in the reader's time zone.
function timeWriter(parts) {
  const { format } = new Intl.DateTimeFormat("en-GB", parts);
  return (seconds) => (isNaN(new Date(seconds * 1000)) ? "" : format(seconds * 1000));
}
const moment = timeWriter({ ...DAY, ...CLOCK });
const fullMoment = timeWriter({ ...DAY, ...CLOCK, year: "numeric" });
const zonedMoment = timeWriter({ ...DAY, ...CLOCK, year: "numeric", timeZoneName: "short" });

const present = (children) => children.filter((child) => child || child === 0);

// A control's `key` lets `keepingFocus` find it again after its view is drawn anew.
function element(tag, { key, ...properties } = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  if (key !== undefined) node.dataset.key = key;
  node.append(...present(children));
  return node;
}

const fill = (node, ...children) => node.replaceChildren(...present(children));
const note = (...children) => element("span", { className: "note" }, ...children);
const button = (text, onclick, properties = {}) =>
  element("button", { type: "button", className: "button", key: text, onclick, ...properties }, text);
const textButton = (text, onclick, properties = {}) => button(text, onclick, { className: "link", ...properties });

function dot(colour) {
  const node = element("span", { className: "dot" });
  node.style.background = colour ?? "var(--stray)";
  return node;
}

// Focuses the first of these controls that is still there, or else their card.
function focusAgain(card, ...keys) {
  const controls = [...card.querySelectorAll("[data-key]")];
  const [twin] = keys.flatMap((key) => controls.filter((node) => node.dataset.key === key && node.checkVisibility()));
  (twin ?? card.querySelector("h2")).focus({ preventScroll: true });
}

function keepingFocus(redraw) {
  const before = document.activeElement;
  const card = before.closest("section");
  const keys = [before.dataset.key, before.closest("[data-opener]")?.dataset.opener];
  redraw();
  if (card && !before.checkVisibility()) focusAgain(card, ...keys);
}

// Arrow keys, Home and End move among the controls in `container` that match `selector`.
function moveWithArrows(container, selector) {
  container.addEventListener("keydown", (event) => {
    const stops = [...container.querySelectorAll(selector)];
    const at = stops.indexOf(event.target);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: stops.length - 1 }[event.key];
    if (at < 0 || to === undefined) return;
    event.preventDefault();
    stops[to]?.focus();
  });
}

const ROWS_AT_ONCE = 60;

// Adds rows as the reader nears the end, so a list of any length opens at once.
class LazyList {
  constructor(scroller, list) {
    Object.assign(this, { scroller, list, entries: [], shown: 0 });
    scroller.onscroll = () => {
      if (scroller.scrollTop + 3 * scroller.clientHeight > scroller.scrollHeight) this.extend(ROWS_AT_ONCE);
    };
  }

  // Keeps the reader's place, unless told to start `over`.
  show(entries, render, { over = false, including = 0 } = {}) {
    const [top, count] = over ? [0, 0] : [this.scroller.scrollTop, this.shown];
    Object.assign(this, { entries, render, shown: 0 });
    this.list.replaceChildren();
    this.extend(Math.max(count, including + ROWS_AT_ONCE));
    this.scroller.scrollTop = top;
  }

  extend(count) {
    const next = this.entries.slice(this.shown, this.shown + count);
    this.list.append(...next.flatMap((entry) => this.render(entry)));
    this.shown += next.length;
  }
}

// With no lines, hides it.
function showTooltip(event, ...lines) {
  const tip = byId("tooltip");
  tip.hidden = !lines.length || event.pointerType === "touch";
  if (tip.hidden) return;
  fill(tip, ...lines);
  const flipped = event.clientY + tip.offsetHeight + 24 > innerHeight;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - 348))}px`;
  tip.style.top = `${flipped ? event.clientY - tip.offsetHeight - 10 : event.clientY + 14}px`;
}

let messageTimer;

function say(message) {
  byId("message").textContent = message;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => fill(byId("message")), 3000 + 50 * message.length);
}
