// The server behind the live page.

class ServiceError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// JSON in which a BigInt is a number: item ids may be past what a double holds.
function toJson(value) {
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(toJson)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([name, inner]) => `${JSON.stringify(name)}:${toJson(inner)}`)}}`;
}

function fromJson(text) {
  const isRounded = (value, source) => /^-?\d+$/.test(source) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, { source } = {}) => (isRounded(value, source) ? BigInt(source) : value));
}

class Service {
  constructor() {
    this.space = new URLSearchParams(location.search).get("space");
    this.canChange = false;
    this.version = null; // The ETag of the data on the page.
    this.drawing = null; // The map, which changes less often than the figures.
    this.takeTokenFromAddress();
  }

  // It must not stay where it would be copied along with a link.
  takeTokenFromAddress() {
    const parts = location.hash.slice(1).split("&");
    const given = parts.find((part) => part.startsWith("token="));
    if (!given) return;
    history.replaceState(null, "", `#${parts.filter((part) => part !== given).join("&")}`);
    sessionStorage.token = new URLSearchParams(given.replaceAll("+", "%2B")).get("token");
  }

  async request(path, { query = [], headers = {}, ...options } = {}) {
    const parameters = new URLSearchParams(query);
    if (this.space !== null && path !== "page/access") parameters.set("space", this.space);
    if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
    if (/[^ -~]/.test(sessionStorage.token ?? "")) throw new ServiceError("That is not a token.", 401);
    const address = `api/${path}${parameters.size ? "?" : ""}${parameters}`;
    const reply = await fetch(address, { cache: "no-store", headers, signal: AbortSignal.timeout(60_000), ...options })
      .catch(() => Promise.reject(new ServiceError("The service cannot be reached.")));
    if (reply.ok || reply.status === 304) return reply;
    const { detail } = await reply.json().catch(() => ({}));
    throw new ServiceError(typeof detail === "string" ? detail : `The service replied with error ${reply.status}.`, reply.status);
  }

  async get(path, query) {
    return (await this.request(path, { query })).json();
  }

  // Null if nothing has changed.
  async newData({ fresh }) {
    const headers = this.version ? { "If-None-Match": this.version } : {};
    const reply = await this.request("page", { query: { fresh, ...(this.drawing && { drawing: this.drawing.name }) }, headers });
    if (reply.status === 304) return null;
    const { figures, drawing = this.drawing } = await reply.json();
    [this.version, this.drawing] = [reply.headers.get("ETag"), drawing];
    return { ...drawing, ...figures };
  }

  // With `again`, it updates a list that the page has, and gives null if the service has no time for that.
  async items(query, { path = "page/items", again = false } = {}) {
    const reply = await this.request(path, { query: [...new URLSearchParams(query), ["again", again]] });
    if (reply.status === 204) return null;
    const columns = await reply.json();
    return Object.assign(itemsFrom(columns), { cut: columns.cut });
  }

  async corrections() {
    return fromJson(await (await this.request("corrections")).text()).corrections;
  }

  // Whether it has been applied; if not, it is on its way through the corrections topic.
  async correct(message) {
    const headers = { "Content-Type": "application/json" };
    return (await this.request("corrections", { method: "POST", headers, body: toJson(message) })).status !== 202;
  }
}
