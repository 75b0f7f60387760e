// Keep the report's views up to date, and say how the gateway itself is doing.
"use strict";
{
  const { element, showScan } = motewatch;
  const PAUSE_MS = 2000;
  const STATES = {
    ok: ["Running", "#1f8a70"],
    degraded: ["Running, with a problem", "#c98500"],
    down: ["Not taking readings", "#c8372d"],
    gone: ["No answer from the gateway", "#c8372d"],
  };
  const strip = document.getElementById("gateway");
  let [shownStatus, shownView] = [];

  async function get(path) {
    // An address typed with a password in it cannot be the base of a request.
    const address = new URL(path, location.origin + location.pathname);
    const response = await fetch(address, { signal: AbortSignal.timeout(60_000) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    return response.text();
  }

  function showState(state, figures, problems) {
    const [label, colour] = STATES[state];
    const line = element(
      "div",
      { style: "display:flex;flex-wrap:wrap;gap:4px 24px" },
      element("b", { style: `color:${colour}` }, `● ${label}`),
      ...figures,
    );
    const lines = problems.map((text) => element("p", { style: "margin:6px 0 0" }, text));
    strip.replaceChildren(line, ...lines);
  }

  function showStatus(status) {
    const figure = (count, one, many, href) =>
      element(
        href ? "a" : "span",
        href ? { href } : {},
        element("b", {}, count.toLocaleString("en")),
        ` ${count === 1 ? one : many}`,
      );
    const undecided = status.readings - status.judged;
    const figures = [
      figure(status.readings, "reading stored", "readings stored"),
      undecided > 0 && figure(undecided, "awaits its verdict", "await their verdict"),
      figure(status.open_incidents, "open incident", "open incidents"),
      status.rejected > 0 &&
        figure(status.rejected, "unreadable message", "unreadable messages", "api/rejected"),
      status.problems.length > 0 &&
        status.undelivered > 0 &&
        figure(status.undelivered, "alert waits", "alerts wait"),
    ];
    const hint = `Nothing has arrived yet. Publish to the broker, or POST to ${location.origin}/readings.`;
    showState(status.status, figures, status.messages ? status.problems : [...status.problems, hint]);
  }

  async function refresh() {
    try {
      if (!document.hidden) {
        const status = await get("api/status");
        if (status !== shownStatus) showStatus(JSON.parse((shownStatus = status)));
        const view = await get("api/view");
        if (view !== shownView) showScan(JSON.parse((shownView = view)));
      }
    } catch (error) {
      shownStatus = null;
      showState("gone", [], [`What is shown below may be out of date (${error.message}).`]);
    }
    setTimeout(refresh, PAUSE_MS);
  }

  refresh();
}
