// The overview: one row per sensor, time across. Only the rows in sight are drawn.

const GOOD_COLOUR = "#dcefe4";
const UNCHECKED_COLOUR = "#dfe2e7";
const AXIS_HEIGHT = 22;
const OVERVIEW_HEIGHT = 810;
const OVERLAID_VARIABLES = 2;
const PAINT_ORDER = ["dropout", "event", "undecided", "fault", "lie"];

// An event's readings are good, so it is paler than anything that needs attention.
const barColour = (category) => (category === "event" ? "#8fd0ee" : CATEGORIES[category].colour);

/** Round times between two others, at most `most` of them, each with its label. */
function timeTicks([from, to], most) {
  const least = (to - from) / Math.max(most, 1);
  const steps = [1e3, 10e3, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR];
  const step = [...steps, DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY].find((size) => size >= least);
  const ticks = [];
  if (step) {
    const day = timeFormat({ day: "numeric", month: "short" });
    const clock = step < MINUTE ? timeFormat({ timeStyle: "medium" }) : minuteText;
    for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
      ticks.push([time, time % DAY ? clock(time) : day(time)]);
    }
    return ticks;
  }
  const needed = least / (30.4 * DAY);
  const months = [1, 2, 3, 6].find((count) => count >= needed) ?? 12 * Math.ceil(needed / 12);
  const label = timeFormat({ month: months < 12 ? "short" : undefined, year: "numeric" });
  const date = new Date(from);
  date.setUTCMonth(0, 1);
  for (date.setUTCHours(0, 0, 0, 0); date <= to; date.setUTCMonth(date.getUTCMonth() + months)) {
    if (date >= from) ticks.push([+date, label(date)]);
  }
  return ticks;
}

/** The stretches in which a series reported, as [start, end, whether it was checked]. */
function coverage(series) {
  if (series.coverage) return series.coverage;
  const stretches = [];
  for (let i = 0; i < series.length; i++) {
    const [time, mark, last] = [series.times[i], series.marks[i], stretches.at(-1)];
    const checked = (mark & FLAG_BITS) !== UNCHECKED;
    const joined = last && !(mark & AFTER_GAP);
    if (joined) last[1] = time;
    if (!joined || last[2] !== checked) stretches.push([time, time, checked]);
  }
  return (series.coverage = stretches);
}

function overviewLegend() {
  const keys = Object.entries(CATEGORIES).map(([name, { label }]) => [label, barColour(name)]);
  keys.push(["Good", GOOD_COLOUR], ["Not checked", UNCHECKED_COLOUR], ["No readings", "#fff"]);
  return element("div", { className: "legend" }, ...legendKeys(keys));
}

function overviewView(select) {
  const canvas = element("canvas", { role: "img", ariaLabel: "Incidents by sensor and time" });
  const sheet = element("div", {}, canvas);
  const scroller = element("div", { className: "overview", onscroll: () => draw() }, sheet);
  const tip = element("div", { className: "tip", hidden: true });
  const variable = dropDown("Variable", () => update(model));
  const order = dropDown("Order", () => update(model));
  order.offer([
    ["trust", "Least trusted first"],
    ["name", "By name"],
  ]);
  const reset = element("button", { hidden: true, onclick: () => zoomTo(null) }, "Whole record");
  const hint = element("small");
  const foot = element("div", { className: "bar" }, overviewLegend(), hint);
  const node = panel(
    "overview",
    "What happened when",
    [reset, variable, order],
    scroller,
    foot,
    tip,
  );

  const pen = canvas.getContext("2d");
  const font = (style) => `${style} ${getComputedStyle(document.body).fontFamily}`;
  let model, rows, variables, rowHeight, left, zoom, drag;
  const range = () => zoom ?? model.record;
  const width = () => scroller.clientWidth;
  const toX = (time) => left + ((time - range()[0]) / (range()[1] - range()[0])) * (width() - left);
  const toTime = (x) => range()[0] + ((x - left) / (width() - left)) * (range()[1] - range()[0]);

  /** Where a stretch of time is drawn: wide enough to see, and never over the names. */
  function extent(start, end, least) {
    const [from, to] = [toX(start), toX(end)];
    if (to < left || from > width()) return null;
    const spare = Math.max(0, least - (to - from)) / 2;
    return [Math.max(left, from - spare), Math.min(width(), to + spare)];
  }

  /** A sensor's incidents in the order of painting, so that faults lie on top, and short on long. */
  function bars(sensor) {
    const layer = ({ category }) => PAINT_ORDER.indexOf(category);
    return sensor.incidents
      .filter((incident) => variables.includes(incident.variable))
      .map((incident) => [incident, extent(incident.start, incident.end, 3)])
      .filter(([, place]) => place)
      .sort(([a], [b]) => layer(a) - layer(b) || b.end - b.start - (a.end - a.start));
  }

  /** Many variables get a lane each, or one bad one would paint over the sensor's whole row. */
  function lane(incident) {
    const height = rowHeight - 2;
    if (variables.length <= OVERLAID_VARIABLES) return [0, height];
    const share = height / variables.length;
    return [incident.variable.index * share, Math.max(share, 1)];
  }

  function drawRow(sensor, top) {
    const [height, middle] = [rowHeight - 2, top + rowHeight / 2 - 0.5];
    const stretches = variables
      .map((v) => model.series(sensor, v))
      .filter(Boolean)
      .flatMap(coverage);
    for (const paintChecked of [false, true]) {
      pen.fillStyle = paintChecked ? GOOD_COLOUR : UNCHECKED_COLOUR;
      for (const [start, end, checked] of stretches) {
        const place = checked === paintChecked && extent(start, end, 1);
        if (place) pen.fillRect(place[0], top, place[1] - place[0], height);
      }
    }
    pen.font = font("10px");
    pen.textAlign = "left";
    const painted = bars(sensor);
    for (const [incident, [from, to]] of painted) {
      const [offset, thickness] = lane(incident);
      const drawn = incident.category === "dropout" ? Math.min(2, thickness / 4) : thickness;
      pen.fillStyle = barColour(incident.category);
      pen.fillRect(from, top + offset + (thickness - drawn) / 2, to - from, drawn);
    }
    // A bar is labelled where that runs into no other label, and no bar of another colour.
    const labelled = [];
    painted.forEach(([{ category, kind, group }, [from, to]], place) => {
      if (category === "dropout" || to - from < 24 || variables.length > OVERLAID_VARIABLES) return;
      const label = group == null ? kind : "lying";
      const until = from + pen.measureText(label).width + 6;
      const over = painted.slice(place).filter(([other]) => other.category !== category);
      const taken = [...labelled, ...over.map(([, stretch]) => stretch)];
      if (until > to || taken.some(([start, end]) => start < until && end > from)) return;
      labelled.push([from, until]);
      pen.fillStyle = category === "event" ? "#0a4a68" : "#fff";
      pen.fillText(label, from + 3, middle);
    });
    pen.font = font(sensor.visit ? "bold 11px" : "11px");
    pen.textAlign = "right";
    pen.fillStyle = sensor.visit ? "#1c2530" : "#5f6b78";
    pen.fillText(shorten(sensor.name, 28), left - 8, middle, left - 8);
  }

  function draw() {
    if (!model || !width()) return;
    const height = Math.min(OVERVIEW_HEIGHT, AXIS_HEIGHT + rows.length * rowHeight);
    Object.assign(canvas, { width: width() * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width()}px`, height: `${height}px` });
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";
    const first = Math.floor(scroller.scrollTop / rowHeight);
    rows.slice(first, first + Math.ceil(height / rowHeight)).forEach((sensor, place) => {
      drawRow(sensor, AXIS_HEIGHT + (first + place) * rowHeight - scroller.scrollTop);
    });
    pen.clearRect(0, 0, width(), AXIS_HEIGHT);
    pen.font = font("11px");
    pen.textAlign = "left";
    for (const [time, label] of timeTicks(range(), (width() - left) / 75)) {
      pen.fillStyle = "#1c253018";
      pen.fillRect(Math.round(toX(time)), 3, 1, height);
      pen.fillStyle = "#5f6b78";
      if (toX(time) + 4 + pen.measureText(label).width < width())
        pen.fillText(label, toX(time) + 4, 10);
    }
    if (drag?.to != null) {
      pen.fillStyle = "#2563a830";
      pen.fillRect(drag.from, 0, drag.to - drag.from, height);
    }
  }

  function zoomTo(times) {
    zoom = times;
    reset.hidden = !zoom;
    draw();
  }

  function pointedAt({ offsetX: x, offsetY: y }) {
    if (y < AXIS_HEIGHT) return {};
    const depth = y - AXIS_HEIGHT + scroller.scrollTop;
    const sensor = rows[Math.floor(depth / rowHeight)];
    if (!sensor) return {};
    const across = bars(sensor).filter(([, [from, to]]) => x > from - 2 && x < to + 2);
    const inLane = across.findLast(([incident]) => {
      const [offset, thickness] = lane(incident);
      return depth % rowHeight >= offset && depth % rowHeight < offset + thickness;
    });
    return { sensor, incident: (inLane ?? across.at(-1))?.[0] };
  }

  canvas.onpointerdown = (event) => {
    drag = { from: Math.max(left, event.offsetX) };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const { sensor, incident } = pointedAt(event);
    if (drag && Math.abs(Math.max(left, event.offsetX) - drag.from) > 5) {
      drag.to = Math.min(Math.max(left, event.offsetX), width());
      draw();
    }
    tip.hidden = !sensor || drag?.to != null;
    if (tip.hidden) return;
    const when = event.offsetX > left ? `, ${timeText(toTime(event.offsetX))}` : "";
    tip.textContent = incident?.summary ?? `${sensor.name}${when}`;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - 380))}px`;
    tip.style.top = `${event.clientY + 16}px`;
  };
  canvas.onpointerup = (event) => {
    const ended = drag;
    drag = null;
    if (ended?.to != null) {
      const [from, to] = [toTime(ended.from), toTime(ended.to)].sort((a, b) => a - b);
      return zoomTo([from, Math.max(to, from + 1000)]);
    }
    const { sensor, incident } = pointedAt(event);
    if (ended && sensor) select(incident ? { incident } : { sensor, variable: variable.value });
  };
  canvas.onpointerleave = canvas.onpointercancel = () => {
    tip.hidden = true;
    drag = null;
  };
  new ResizeObserver(draw).observe(scroller);

  function update(next) {
    model = next;
    node.hidden = model.start == null;
    offerVariables(variable, model.variables, "All variables");
    variables = model.variables.filter(({ name }) => !variable.value || name === variable.value);
    rows = [...model.sensors];
    if (order.value === "name") rows.sort((a, b) => byName(a.name, b.name));
    rowHeight = rows.length <= 12 ? 24 : rows.length <= 40 ? 15 : 13;
    const lanes = variables.length > OVERLAID_VARIABLES ? variables.length : 0;
    rowHeight = Math.max(rowHeight, Math.min(3 * lanes, 30) + 2);
    hint.textContent = `${lanes ? "Each variable has a lane. " : ""}Click a bar to see its readings. Drag across to zoom.`;
    const longest = rows.reduce((most, { name }) => Math.max(most, name.length), 2);
    left = Math.min(12 + 7 * longest, 180, innerWidth / 3);
    sheet.style.height = `${AXIS_HEIGHT + rows.length * rowHeight}px`;
    scroller.style.maxHeight = `${OVERVIEW_HEIGHT}px`;
    draw();
  }

  return { node, update };
}
