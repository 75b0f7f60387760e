// The map, and the network's aggregates.

const LABELLED_SENSORS = 70;

/** A panel's figure, first drawn when it comes into view. `draw` is given the latest model. */
function lazyFigure(className, draw) {
  const figure = element("div", { className });
  let model, visible;
  const redraw = (next = model) => {
    model = next;
    if (visible) draw(model);
  };
  whenVisible(figure, () => {
    visible = true;
    redraw();
  });
  return [figure, redraw];
}

const hasPlace = (sensor) => sensor.x != null && sensor.y != null;
const places = (sensors) => ({ x: sensors.map(({ x }) => x), y: sensors.map(({ y }) => y) });

function mapTraces(model) {
  const placed = model.sensors.filter(hasPlace);
  const size = placed.length > 1000 ? 5 : placed.length > 150 ? 8 : 12;
  const labelled = new Set(
    placed.length <= LABELLED_SENSORS ? placed : placed.filter(({ visit }) => visit).slice(0, 20),
  );
  const events = model.incidents.filter(({ kind }) => kind === "event");
  const witnessed = events[0]?.sensors.filter(hasPlace) ?? [];
  const halo = {
    ...places(witnessed),
    name: events.length > 1 ? "saw the largest real event" : "saw a real event",
    mode: "markers",
    hoverinfo: "skip",
    marker: { size: 2.4 * size, color: `${CATEGORIES.event.colour}38`, line: { width: 0 } },
  };
  const statuses = Object.entries(STATUS_COLOURS).map(([status, color]) => {
    const sensors = placed.filter((sensor) => sensor.status === status);
    return {
      ...places(sensors),
      name: status,
      mode:
        labelled.size && sensors.some((sensor) => labelled.has(sensor))
          ? "markers+text"
          : "markers",
      text: sensors.map((sensor) =>
        labelled.has(sensor) ? plotText(shorten(sensor.name, 16)) : "",
      ),
      textposition: "top center",
      textfont: { size: 10 },
      cliponaxis: false,
      hovertext: sensors.map(({ name }) => `${plotText(name)}: ${status}`),
      hoverinfo: "text",
      customdata: sensors.map(({ index }) => index),
      marker: sensors[0]?.visit
        ? { color, size: Math.max(size, 10), line: { color: "#fff", width: 1 } }
        : { color, size, opacity: placed.length > 150 ? 0.4 : 1 },
    };
  });
  // Troubled sensors are drawn last, so that healthy ones never hide them.
  return [halo, ...statuses.reverse()].filter(({ x }) => x.length);
}

function mapView(select) {
  let current, listening;
  const [figure, redraw] = lazyFigure("map", (model) => {
    const axis = { ticksuffix: " m", tickfont: { size: 10, color: "#8a94a0" }, nticks: 6 };
    const layout = {
      uirevision: "map",
      showlegend: false,
      hovermode: "closest",
      margin: { l: 8, r: 8, t: 14, b: 8 },
      xaxis: { ...axis, exponentformat: "none" },
      yaxis: { ...axis, exponentformat: "none", scaleanchor: "x" },
    };
    const traces = mapTraces(model);
    plot(figure, traces, layout, { displayModeBar: false });
    legend.replaceChildren(
      ...legendKeys(traces.map(({ name, marker }) => [name, marker.color]).reverse()),
    );
    if (listening) return;
    listening = true;
    figure.on("plotly_click", ({ points }) =>
      select({ sensor: current.sensors[points[0].customdata] }),
    );
  });
  const unplaced = element("small");
  const legend = element("div", { className: "legend" });
  const node = panel("map", "Map", [unplaced], figure, legend);

  function update(model) {
    current = model;
    const missing = model.sensors.filter((sensor) => !hasPlace(sensor)).length;
    node.hidden = missing === model.sensors.length;
    unplaced.textContent = missing ? `${counted(missing, "sensor")} without a position` : "";
    if (!node.hidden) redraw(model);
  }

  return { node, update };
}

function aggregatesView() {
  const variable = dropDown("Variable", () => redraw());
  const [figure, redraw] = lazyFigure("aggregates", (model) => {
    const chosen = model.variables.find(({ name }) => name === variable.value);
    if (!chosen) return;
    const { time, mean, min, max, trusted } = model.aggregates[chosen.name];
    const x = time.map(toPlotTime);
    // One closed outline for each unbroken run, or the band would be filled across gaps.
    const band = { x: [], y: [] };
    for (let start = 0, stop = 0; start < x.length; start = ++stop) {
      while (stop < x.length && min[stop] != null && max[stop] != null) stop++;
      const run = (column) => column.slice(start, stop);
      band.x.push(...run(x), ...run(x).reverse(), null);
      band.y.push(...run(min), ...run(max).reverse(), null);
    }
    const traces = [
      {
        ...band,
        name: "lowest to highest",
        mode: "none",
        fill: "toself",
        fillcolor: "#2563a826",
        hoverinfo: "skip",
      },
      {
        x,
        y: mean,
        name: "mean",
        mode: "lines",
        line: { color: "#2563a8", width: 1.5 },
        customdata: trusted,
        hovertemplate: "%{x}<br>%{y} from %{customdata} trusted sensors<extra></extra>",
      },
    ];
    const yaxis = { title: { text: plotText(chosen.label) }, exponentformat: "none" };
    plot(figure, traces, { uirevision: chosen.name, xaxis: { type: "date" }, yaxis });
  });
  const node = panel("aggregates", "The network, without what is wrong", [variable], figure);

  function update(model) {
    const variables = model.variables.filter(({ name }) => Object.hasOwn(model.aggregates, name));
    offerVariables(variable, variables);
    node.hidden = !variables.length;
    redraw(model);
  }

  return { node, update };
}
