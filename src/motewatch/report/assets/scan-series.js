// The plot of one incident or one sensor: readings, expected values and witnesses.

const READING_COLOURS = ["#1c2530", "#b0568f", "#b8741a", "#5b6fd6", "#7a8a1e", "#8a5a44"];
const EXPECTED_COLOUR = "#1f9d6b";
const DRAWN_PIECES = 700;

/** The points to draw between two times: all, or each piece's lowest, highest and a flagged one. */
function pointsBetween(series, [from, to]) {
  const first = Math.max(0, bisect(series.times, from) - 1);
  const stop = Math.min(series.length, bisect(series.times, to) + 1);
  const size = Math.ceil((stop - first) / DRAWN_PIECES);
  const points = [];
  for (let start = first; start < stop; start += size) {
    const end = Math.min(stop, start + size);
    let [low, high, flagged] = [start, start, start];
    const sides = [];
    for (let i = start; i < end; i++) {
      if (series.levels[i] < series.levels[low]) low = i;
      if (series.levels[i] > series.levels[high]) high = i;
      if (isFlagged(series.marks[i])) flagged = i;
      const wide = i > start && series.times[i] - series.times[i - 1] > (to - from) / DRAWN_PIECES;
      if (wide && series.marks[i] & AFTER_GAP) sides.push(i - 1, i);
    }
    points.push(
      ...[...new Set([start, low, high, flagged, end - 1, ...sides])].sort((a, b) => a - b),
    );
  }
  return points;
}

/** A line through the points, broken where the sensor was silent. */
function lineThrough(series, points, level) {
  const [x, y] = [[], []];
  points.forEach((i, place) => {
    if (points[place - 1] === i - 1 && series.marks[i] & AFTER_GAP) {
      x.push(x.at(-1));
      y.push(null);
    }
    x.push(toPlotTime(series.times[i]));
    y.push(Number.isNaN(level(i)) ? null : level(i));
  });
  return { x, y, mode: "lines" };
}

function dotsAt(series, points, marker) {
  const x = points.map((i) => toPlotTime(series.times[i]));
  return { x, y: points.map(series.value), mode: "markers", marker };
}

/** Plotly's traces for a subject, and whether they leave readings out. */
function seriesTraces(model, { sensors, witnesses, variable, colour }, range) {
  const [behind, before] = [[], []];
  let thinned = false;
  const label = (sensor) => plotText(shorten(sensor.name, 28));
  const load = (list, most) =>
    list
      .slice(0, most)
      .map((sensor) => [sensor, model.series(sensor, variable)])
      .filter(([, series]) => series)
      .map(([sensor, series]) => [sensor, series, pointsBetween(series, range)]);
  const hover = (name) => ({
    meta: [name],
    hovertemplate: "%{x}<br>%{y}<extra>%{meta[0]}</extra>",
  });

  load(witnesses, model.plots.witnesses).forEach(([sensor, series, points], place) => {
    const legend = {
      name: "witnesses",
      legendgroup: "witnesses",
      showlegend: !place,
      legendrank: 4,
    };
    const line = { color: "#b4c0cd", width: 1 };
    const name = `${label(sensor)} (witness)`;
    behind.push({ ...lineThrough(series, points, series.value), ...legend, ...hover(name), line });
  });
  const flagged = { x: [], y: [] };
  load(sensors, model.plots.sensors).forEach(([sensor, series, points], place) => {
    const expected = lineThrough(series, points, series.expected);
    if (!place && expected.y.some((level) => level != null)) {
      const name = sensors.length > 1 ? `expected at ${label(sensor)}` : "expected";
      const line = { color: EXPECTED_COLOUR, width: 1.8, dash: "dot" };
      behind.push({ ...expected, ...hover(name), name, line, legendrank: 3 });
    }
    const [name, color] = [label(sensor), READING_COLOURS[place]];
    const own = { ...hover(name), name, legendgroup: `own ${place}`, legendrank: 1 };
    before.push({
      ...lineThrough(series, points, series.value),
      ...own,
      line: { color, width: 1.4 },
    });
    const apart = (i) => i === 0 || i === series.length || series.marks[i] & AFTER_GAP;
    const alone = points.filter((i) => apart(i) && apart(i + 1));
    if (alone.length)
      before.push({ ...dotsAt(series, alone, { color, size: 4 }), ...own, showlegend: false });
    const { x, y } = dotsAt(
      series,
      points.filter((i) => isFlagged(series.marks[i])),
    );
    flagged.x.push(...x);
    flagged.y.push(...y);
    thinned ||= points.some(
      (i, at) => at && (i > points[at - 1] + 1 || series.marks[i] & AFTER_THINNING),
    );
  });
  if (flagged.x.length) {
    const marker = { color: colour, size: flagged.x.length > 60 ? 4 : 8 };
    before.push({
      ...flagged,
      ...hover("flagged"),
      name: "flagged",
      mode: "markers",
      marker,
      legendrank: 2,
    });
  }
  return { traces: [...behind, ...before], thinned };
}

/** The times to show first: the incident, with enough around it to see what normal is. */
function homeRange(model, { incident, sensors, variable }) {
  if (!incident) return model.record;
  const step = (sensors[0] && model.series(sensors[0], variable)?.step) || MINUTE;
  const margin = Math.max((incident.end - incident.start) / 2, model.plots.marginSteps * step);
  const { start: first, end: last } = model;
  const from = Math.max(incident.start - margin, first - margin / 20);
  return [from, Math.min(incident.end + margin, last + margin / 20)];
}

function seriesView() {
  const figure = element("div", { className: "series" });
  const caption = element("small");
  const button = (label, range) => element("button", { onclick: () => show(range()) }, label);
  const home = button("This incident", () => null);
  const wider = button("Zoom out", () => {
    const [from, to] = zoom ?? homeRange(model, subject);
    const [first, last] = [Math.min(model.start, from), Math.max(model.end, to)];
    return [Math.max(first, from - (to - from)), Math.min(last, to + (to - from))];
  });
  const all = button("Whole record", () => model.record);
  const node = element(
    "div",
    {},
    figure,
    element("div", { className: "bar" }, caption, home, wider, all),
  );
  let model, subject, zoom, levels, visible, listening;

  function onRelayout(change) {
    const [from, to] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    const [low, high] = [change["yaxis.range[0]"], change["yaxis.range[1]"]];
    if (change["xaxis.autorange"]) show(null);
    if (from == null && low == null) return;
    show(figure.layout.xaxis.range.map(fromPlotTime), low == null ? null : [low, high]);
  }

  function show(times, heights = null) {
    [zoom, levels] = [times, heights];
    if (!visible || !subject) return;
    const range = zoom ?? homeRange(model, subject);
    const { traces, thinned } = seriesTraces(model, subject, range);
    const { incident, colour, variable } = subject;
    const band = incident && {
      type: "rect",
      layer: "below",
      yref: "paper",
      y0: 0,
      y1: 1,
      x0: toPlotTime(incident.start),
      x1: toPlotTime(incident.end),
      fillcolor: `${colour}14`,
      line: { width: 1, color: `${colour}50` },
    };
    const layout = {
      showlegend: true,
      legend: { traceorder: "normal" },
      hovermode: "closest",
      shapes: band ? [band] : [],
      xaxis: { type: "date", range: range.map(toPlotTime) },
      yaxis: {
        title: { text: plotText(variable.label) },
        exponentformat: "none",
        ...(levels && { range: levels }),
      },
    };
    plot(figure, traces, layout, {
      displayModeBar: false,
      doubleClick: "autosize",
      showTips: false,
    });
    if (!listening) figure.on("plotly_relayout", onRelayout);
    listening = true;
    home.hidden = !incident;
    const thinning = thinned
      ? " Thinned to the highs and lows; the saved results have every reading."
      : "";
    caption.textContent = traces.length ? `Drag to zoom.${thinning}` : "No readings to draw.";
  }

  whenVisible(figure, () => {
    visible = true;
    show(zoom, levels);
  });

  /** Show `{incident, sensors, witnesses, variable, colour}`. A new `key` resets the zoom. */
  function update(nextModel, next) {
    const same = next.key === subject?.key;
    [model, subject] = [nextModel, next];
    if (same) show(zoom, levels);
    else show(null);
  }

  return { node, update };
}
