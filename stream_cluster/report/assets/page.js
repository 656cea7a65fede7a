// Starts the views, in either form of the page.

let service = null; // On the live page, the server behind it.

class Heading {
  render() {
    const totals = [data.total, data.clusters.length, data.unclustered];
    document.querySelectorAll("#totals dd").forEach((cell, place) => (cell.textContent = number(totals[place])));
    byId("facts").textContent = present([
      data.span && `${fullMoment(data.span[0])} to ${zonedMoment(data.span[1])}`,
      !service && `Report made on ${zonedMoment(data.made)}`,
    ]).join(" · ");
    byId("map-note").textContent = data.total ? this.aboutTheMap() : "";
  }

  aboutTheMap() {
    if (!data.dots.length) return "It is being drawn.";
    const chosen = data.clusters.find(({ id }) => id === choice.cluster);
    return present([
      data.map === "literal" ? "The items at their own coordinates." : "Each dot is an item. Similar clusters lie close together.",
      data.areas.length > 0 && "Zoom in for single clusters.",
      data.map === "centroids" && "Places within a cluster are approximate.",
      data.mapIsSample && `${service ? "It shows" : "This page holds"} a sample of ${counted(data.dots.length, "item")}.`,
      service && `Drawn on ${moment(data.made)}${chosen && chosen.radius === undefined ? ", before this cluster started" : ""}.`,
    ]).join(" ");
  }
}

// Lists can be long, so the keyboard gets a way past each card.
function addSkipButtons() {
  const cards = [...document.querySelectorAll("section")];
  cards.forEach((card, place) => {
    const headingOf = (one) => one.querySelector("h2");
    headingOf(card).tabIndex = -1;
    const skip = () => headingOf(cards.slice(place + 1).find((one) => !one.hidden) ?? cards.find((one) => !one.hidden)).focus();
    headingOf(card).after(button(`Skip ${headingOf(card).textContent.toLowerCase()}`, skip, { className: "button skip" }));
  });
}

function show(raw) {
  data = modelOf(raw);
  if (views.length) return renderViews();
  byId("views").hidden = false;
  addSkipButtons();
  views.push(new Heading(), new ChoiceBar(), new AlertList(), new ClusterList(), new ClusterMap());
  views.push(new TimelineChart(), new EventList(), new ThemeBrowser());
  addEventListener("popstate", () => applyChoice(choiceInAddress()));
  addEventListener("scroll", showTooltip);
  applyChoice(choiceInAddress());
  if (choice.cluster !== null) goToChoice();
  document.body.dataset.ready = "true";
}
