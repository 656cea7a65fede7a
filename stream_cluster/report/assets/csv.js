// A cluster's items as a file for a spreadsheet.

// The rule of state/spreadsheet.py: an apostrophe before whatever could be taken for a formula.
function spreadsheetSafe(text) {
  return /^([\t\r\n]|\s*[=+\-@＝＋－＠])/.test(text) && !/^-\d+(\.\d+)?$/.test(text) ? `'${text}` : text;
}

function downloadItems(cluster, items) {
  const isoTime = (seconds) => (seconds === null ? "" : (new Date(seconds * 1000).toJSON() ?? ""));
  const id = cluster.id === NO_CLUSTER ? "" : String(cluster.id);
  const rows = [
    ["id", "time", "text", "cluster", "cluster_name"],
    ...items.map((item) => [item.id, isoTime(item.time), item.text, id, titleOf(cluster)]),
  ];
  const lines = rows.map((row) => `${row.map((cell) => `"${spreadsheetSafe(cell).replaceAll('"', '""')}"`)}\r\n`);
  // Excel reads the file as UTF-8 only after a byte order mark.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  element("a", { href, download: id ? `cluster-${id}.csv` : "in-no-cluster.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  const rest = items.length < cluster.size ? `, out of ${number(cluster.size)}. An export has them all` : "";
  say(`The file has ${counted(items.length, "item")}${rest}.`);
}
