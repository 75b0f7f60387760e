// A scan's data as objects, and the words and colours that every view uses for it.

const { element, plot, plotText, whenVisible } = motewatch;

const CATEGORIES = {
  fault: { label: "Fault", plural: "Faults", colour: "#d2402f" },
  lie: { label: "False data", plural: "False data", colour: "#8146c4" },
  event: { label: "Real event", plural: "Real events", colour: "#0e8fc9" },
  undecided: { label: "Undecided", plural: "Undecided", colour: "#c98500" },
  dropout: { label: "Silent", plural: "Dropouts", colour: "#66727f" },
};
const STATUS_COLOURS = {
  failed: "#951c12",
  lying: CATEGORIES.lie.colour,
  faulty: CATEGORIES.fault.colour,
  silent: CATEGORIES.dropout.colour,
  watch: CATEGORIES.undecided.colour,
  unchecked: "#a3acb6",
  healthy: "#3d9c6e",
};
const FLAG_BITS = 15;
const UNCHECKED = 2;
const AFTER_GAP = 16;
const AFTER_THINNING = 32;
const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];

const isFlagged = (mark) => [3, 4].includes(mark & FLAG_BITS);
const byName = new Intl.Collator("en", { numeric: true }).compare;
const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** A share as a percentage that rounds to neither 0 nor 100 unless it is exactly that. */
function percent(share) {
  if (share == null) return "";
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.995) return ">99%";
  return `${+(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
}

// Times are on the data's own clock, so they are written as if in UTC, wherever the reader is.
const timeFormat = (parts) =>
  new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...parts }).format;
const dayText = timeFormat({ day: "numeric", month: "short", year: "numeric" });
const minuteText = timeFormat({ hour: "2-digit", minute: "2-digit" });
const timeText = (time) => `${dayText(time)} ${minuteText(time)}`;
const toPlotTime = (time) => new Date(time).toISOString().slice(0, -1);

/** Read a time of Plotly's, which drops trailing zeros: "2025-05-19 06:30". */
function fromPlotTime(text) {
  const [year, month = 1, day = 1, hour = 0, minute = 0, second = 0] = text.split(/[- T:]/);
  return Date.UTC(year, month - 1, day, hour, minute) + 1000 * second;
}

function durationText(length) {
  if (length >= 2 * DAY) return `${+(length / DAY).toFixed(1)} days`;
  if (length >= 2 * HOUR) return `${Math.round(length / HOUR)} hours`;
  if (length >= 2 * MINUTE) return `${Math.round(length / MINUTE)} minutes`;
  return counted(Math.round(length / 1000), "second");
}

function periodText({ start, end }) {
  if (start === end) return timeText(start);
  const until = dayText(start) === dayText(end) ? minuteText(end) : timeText(end);
  return `${timeText(start)} to ${until}`;
}

function namesText(sensors, most) {
  const names = sensors.slice(0, most).map((sensor) => sensor.name);
  return names.join(", ") + (sensors.length > most ? ` and ${sensors.length - most} more` : "");
}

function badge(text, colour) {
  return element("span", { className: "badge", style: `--colour:${colour}` }, text);
}

/** The keys of a legend, from [label, colour] pairs. */
const legendKeys = (keys) =>
  keys.map(([label, colour]) => element("span", { style: `--colour:${colour}` }, label));

function incidentBadge({ category, kind, group }) {
  const together = category === "lie" && group != null;
  const text = category === "event" ? "real event" : together ? "lying together" : kind;
  return badge(text, CATEGORIES[category].colour);
}

function toRows(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, index) => {
    const row = { index };
    for (const name of names) row[name] = columns[name][index];
    return row;
  });
}

function decodeSeries({ points, base, step }, { origin, tick }) {
  const text = atob(points);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const length = bytes.length / 13;
  const part = (Type, place) => new Type(bytes.buffer, 4 * length * place, length);
  const restore = (place) => {
    const numbers = part(Float32Array, place);
    return (i) => base + Number(numbers[i].toPrecision(7));
  };
  return {
    step,
    length,
    times: Float64Array.from(part(Uint32Array, 0), (ticks) => origin + ticks * tick),
    levels: part(Float32Array, 1),
    value: restore(1),
    expected: restore(2),
    marks: part(Uint8Array, 3),
  };
}

/** The first position in a rising array whose value is at least `target`. */
function bisect(array, target) {
  let [low, high] = [0, array.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (array[middle] < target) low = middle + 1;
    else high = middle;
  }
  return low;
}

function buildModel(data) {
  const variables = data.variables.map(({ name, unit }, index) => {
    return { index, name, label: unit ? `${name} (${unit})` : name };
  });
  const sensors = toRows(data.sensors);
  for (const sensor of sensors) Object.assign(sensor, { name: sensor.sensor, incidents: [] });
  const incidents = toRows(data.incidents);
  for (const incident of incidents) {
    incident.variable = variables[incident.variable] ?? variables[0];
    incident.sensors = incident.sensors.map((index) => sensors[index]);
    incident.witnesses = incident.witnesses.map((index) => sensors[index]);
    for (const sensor of incident.sensors) sensor.incidents.push(incident);
  }

  const decoded = new Map();
  /** One sensor's readings of one variable, decoded on first use; undefined if it has none. */
  function series(sensor, variable) {
    const key = variable.index * sensors.length + sensor.index;
    const packed = data.readings.series[key];
    if (packed && !decoded.has(key)) decoded.set(key, decodeSeries(packed, data.readings));
    return decoded.get(key);
  }

  /** The other sensors that lie together with an incident's own. */
  function accomplices({ group, sensors: own }) {
    if (group == null) return [];
    const members = incidents.filter((other) => other.group === group);
    return [...new Set(members.flatMap((other) => other.sensors))].filter((s) => !own.includes(s));
  }

  const [first, last] = data.bulk;
  const record = last > first ? [first, last] : [first - HOUR, last + HOUR];
  return { ...data, variables, sensors, incidents, series, accomplices, record };
}

/** A drop-down list of [value, label] pairs, which keeps its choice when they are set again. */
function dropDown(label, onchange) {
  const node = element("select", { ariaLabel: label, onchange });
  let shown;
  node.offer = (choices) => {
    if (shown === JSON.stringify(choices)) return;
    shown = JSON.stringify(choices);
    const chosen = node.value;
    node.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
    if (choices.some(([value]) => value === chosen)) node.value = chosen;
  };
  return node;
}

function offerVariables(node, variables, all) {
  const choices = variables.map(({ name, label }) => [name, label]);
  node.offer(all ? [["", all], ...choices] : choices);
  node.hidden = variables.length < 2;
}

/** A titled panel with its controls beside the title. */
function panel(id, title, controls, ...children) {
  const bar = element("div", { className: "bar" }, element("h2", {}, title), ...controls);
  return element("section", { id }, bar, ...children);
}
