// The headline figures, the sensors to visit, the incidents and the notes.

const PAGE_LENGTH = 100;

/** Fill `holder` a page at a time, with `more` as the button that adds the next page. */
function pagedList(holder, render) {
  let [items, shown] = [[], PAGE_LENGTH];
  const more = element("button", {
    className: "more",
    onclick: () => fill(items, shown + PAGE_LENGTH),
  });
  function fill(next, length = shown) {
    [items, shown] = [next, length];
    holder.replaceChildren(...items.slice(0, shown).map(render));
    more.hidden = items.length <= shown;
    more.textContent = `Show more (${whole(items.length - shown)} left)`;
  }
  return { more, fill };
}

function headlineView(select) {
  const node = element("div", { className: "cards", id: "headline" });
  function update({ counts }) {
    const card = (figure, caption, colour, onclick) =>
      element(
        onclick ? "button" : "div",
        { className: "card", onclick },
        element("strong", { style: colour ? `color:${colour}` : "" }, figure),
        element("span", {}, caption),
      );
    const incidents = (count, one, many, category) =>
      card(
        whole(count),
        count === 1 ? one : many,
        count && CATEGORIES[category].colour,
        count ? () => select({ category }) : null,
      );
    const share = (count) => percent(count / Math.max(counts.readings, 1));
    const visits = `${whole(counts.to_visit)} of ${whole(counts.sensors)}`;
    const cards = [
      card(visits, "sensors to visit"),
      card(share(counts.flagged), "of readings flagged"),
      counts.unchecked > 0 && card(share(counts.unchecked), "could not be checked"),
      incidents(counts.faults, "fault", "faults", "fault"),
      incidents(counts.lies, "case of false data", "cases of false data", "lie"),
      incidents(counts.events, "real event", "real events", "event"),
      counts.undecided > 0 && incidents(counts.undecided, "undecided", "undecided", "undecided"),
    ];
    node.replaceChildren(...cards.filter(Boolean));
  }
  return { node, update };
}

function sensorsView(select) {
  const cell = (className, ...children) => element("td", { className }, ...children);
  const body = element("tbody");
  const list = pagedList(body, (sensor) => {
    const colour = STATUS_COLOURS[sensor.status];
    const meter = element("i", { style: `--colour:${colour};--share:${100 * sensor.trust}%` });
    return element(
      "tr",
      { onclick: () => select({ sensor, worst: true }) },
      cell("name", element("button", { className: "link" }, sensor.name)),
      cell("", badge(sensor.status, colour)),
      cell("trust", sensor.trust != null && meter, sensor.trust?.toFixed(2)),
      cell("number", percent(sensor.flagged)),
      cell("number", percent(sensor.missing)),
      cell("advice", sensor.advice),
    );
  });
  const titles = ["Sensor", "Status", "Trust", "Flagged", "Missing", "What to do"];
  const head = titles.map((title, i) =>
    element("th", { className: [3, 4].includes(i) ? "number" : "" }, title),
  );
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...head)), body);
  const empty = element("p", { className: "empty" });
  const refill = () => update(model, PAGE_LENGTH);
  const scope = dropDown("Sensors shown", refill);
  scope.offer([
    ["troubled", "Needing attention"],
    ["all", "All sensors"],
  ]);
  const search = element("input", {
    type: "search",
    placeholder: "Find a sensor",
    ariaLabel: "Find a sensor",
    oninput: refill,
  });
  const scroller = element("div", { className: "scroll" }, table, list.more, empty);
  const node = panel("sensors", "Sensors to visit", [search, scope], scroller);
  let model;

  function update(next, length) {
    model = next;
    const text = search.value.trim().toLowerCase();
    const wanted = (sensor) => {
      if (text) return sensor.name.toLowerCase().includes(text);
      return scope.value === "all" || sensor.visit || sensor.status === "watch";
    };
    const shown = model.sensors.filter(wanted);
    list.fill(shown, length);
    table.hidden = !shown.length;
    empty.hidden = shown.length > 0;
    const unchecked = model.sensors.filter(({ status }) => status === "unchecked").length;
    if (text) empty.textContent = "No sensor has such a name.";
    else if (!model.sensors.length) empty.textContent = "There are no readings yet.";
    else if (unchecked)
      empty.textContent = `None found, but ${counted(unchecked, "sensor")} could not be checked.`;
    else empty.textContent = "No sensor needs a visit.";
  }

  return { node, update };
}

function incidentFacts(incident, accomplices) {
  const length = incident.end - incident.start;
  return [
    ["When", periodText(incident) + (length ? ` (${durationText(length)})` : "")],
    ["Readings", incident.readings > 0 && whole(incident.readings)],
    ["Confidence", percent(incident.confidence)],
    ["Sensors", incident.sensors.length > 3 && namesText(incident.sensors, 30)],
    ["Together with", namesText(accomplices, 12)],
    ["Witnesses", namesText(incident.witnesses, 12)],
  ];
}

function incidentsView() {
  const holder = element("div");
  const list = pagedList(holder, (item) =>
    element(
      "button",
      { className: "incident", ariaCurrent: String(item === incident), onclick: () => open(item) },
      element("b", {}, namesText(item.sensors, 2)),
      incidentBadge(item),
      element(
        "small",
        {},
        `${item.variable.name}, ${timeText(item.start)}${item.open ? ", still going on" : ""}`,
      ),
    ),
  );
  const refilter = () => {
    incident = null;
    refresh(PAGE_LENGTH);
  };
  const category = dropDown("Kind", refilter);
  const variable = dropDown("Variable", refilter);
  const clear = element("button", {
    title: "Show every sensor's incidents",
    onclick: () => show({}),
  });
  const empty = element("p", { className: "empty" });
  const heading = element("div");
  const series = seriesView();
  const detail = element("div", { className: "detail" }, heading, series.node);
  const scroller = element("div", { className: "scroll" }, holder, list.more, empty);
  const split = element("div", { className: "split" }, scroller, detail);
  const node = panel("incidents", "Incidents, worst first", [clear, category, variable], split);
  let model, sensor, incident, wholeRecord;

  function describe(title, mark, sentence, facts) {
    const fact = ([name, text]) => element("span", {}, element("b", {}, `${name} `), text);
    heading.replaceChildren(
      element("h3", {}, `${title} `, mark),
      element("p", { className: "summary" }, sentence),
      element("div", { className: "facts" }, ...facts.filter(([, text]) => text).map(fact)),
    );
  }

  function drawIncident() {
    const { id, variable, witnesses, summary } = incident;
    const accomplices = model.accomplices(incident);
    const title = `${namesText(incident.sensors, 3)}: ${variable.name}`;
    describe(title, incidentBadge(incident), summary, [
      ...incidentFacts(incident, accomplices),
      ["Id", String(id)],
    ]);
    const sensors = [...incident.sensors, ...accomplices];
    const colour = CATEGORIES[incident.category].colour;
    series.update(model, { key: id, incident, sensors, witnesses, variable, colour });
  }

  function drawSensor() {
    const measured = model.variables.filter((one) => model.series(sensor, one));
    const shown = model.variables.find(({ name }) => name === variable.value) ?? measured[0];
    const facts = [
      ["Trust", sensor.trust?.toFixed(2)],
      ["Flagged", percent(sensor.flagged)],
      ["Missing", percent(sensor.missing)],
    ];
    describe(
      sensor.name,
      badge(sensor.status, STATUS_COLOURS[sensor.status]),
      sensor.advice,
      facts,
    );
    const subject = { sensors: [sensor], witnesses: [], variable: shown ?? model.variables[0] };
    const key = JSON.stringify([sensor.name, subject.variable?.name]);
    if (subject.variable)
      series.update(model, { ...subject, key, colour: CATEGORIES.fault.colour });
  }

  function refresh(length) {
    const shown = (sensor ?? model).incidents.filter(
      (item) =>
        (!category.value || item.category === category.value) &&
        (!variable.value || item.variable.name === variable.value),
    );
    if (!wholeRecord) incident ??= shown[0];
    list.fill(shown, length);
    empty.hidden = shown.length > 0;
    empty.textContent = model.incidents.length ? "No such incidents." : "No incidents were found.";
    clear.hidden = !sensor;
    clear.textContent = `Only ${shorten(sensor?.name ?? "", 28)} ×`;
    detail.hidden = !incident && !sensor;
    if (incident) drawIncident();
    else if (sensor) drawSensor();
  }

  function open(item) {
    const focused = [...holder.children].indexOf(document.activeElement);
    incident = item;
    refresh();
    holder.children[focused]?.focus();
  }

  /** Turn to an incident, a category, or a sensor: its `worst` incident or its whole record. */
  function show(choice) {
    [sensor, incident, wholeRecord] = [
      choice.sensor,
      choice.incident,
      choice.sensor && !choice.worst,
    ];
    category.value = choice.category ?? "";
    variable.value = choice.variable ?? "";
    if (incident?.index >= PAGE_LENGTH) sensor = incident.sensors[0];
    refresh(PAGE_LENGTH);
    const current = holder.querySelector("[aria-current=true]");
    scroller.scrollTop = current ? current.offsetTop - holder.offsetTop - 100 : 0;
  }

  function update(next) {
    model = next;
    sensor &&= model.sensors.find(({ name }) => name === sensor.name);
    incident &&= model.incidents.find(({ id }) => id === incident.id);
    const kinds = Object.entries(CATEGORIES).map(([name, { plural }]) => [name, plural]);
    category.offer([["", "All kinds"], ...kinds]);
    offerVariables(variable, model.variables, "All variables");
    refresh();
  }

  return { node, update, show };
}

function notesView() {
  const list = element("ul");
  const node = panel("notes", "Notes on the input", [], list);
  function update({ notes }) {
    node.hidden = !notes.length;
    list.replaceChildren(...notes.map((note) => element("li", {}, note)));
  }
  return { node, update };
}
