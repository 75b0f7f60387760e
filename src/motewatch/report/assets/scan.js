// Put the views together.

const DATA_VERSION = 1;
const incidents = incidentsView();

function select(choice) {
  incidents.show(choice);
  incidents.node.scrollIntoView({ behavior: "smooth", block: "nearest" });
}

const [headline, sensors, map] = [headlineView(select), sensorsView(select), mapView(select)];
const below = [overviewView(select), incidents, aggregatesView(), notesView()];
const top = element("div", { className: "top" }, sensors.node, map.node);
document.getElementById("scan").append(headline.node, top, ...below.map(({ node }) => node));

function subtitle({ counts, variables, start, end, zone }) {
  if (start == null) return "No readings";
  const names = variables
    .slice(0, 6)
    .map(({ label }) => label)
    .join(", ");
  const what = variables.length > 6 ? `${variables.length} variables` : names;
  const when = periodText({ start, end }) + (zone ? ` (${zone})` : "");
  return `${counted(counts.readings, "reading")} of ${what}, ${when}`;
}

/** Draw a scan's data in place of the last. */
motewatch.showScan = (data) => {
  if (data.version !== DATA_VERSION) throw new Error("This page is out of date; reload it.");
  const model = buildModel(data);
  document.getElementById("subtitle").textContent = subtitle(model);
  for (const view of [headline, sensors, map, ...below]) view.update(model);
};

motewatch.showScan(motewatch.data());
