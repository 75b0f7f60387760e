// What every page shares: building elements from text, and drawing figures in one style.
"use strict";

const motewatch = (() => {
  const axis = { gridcolor: "#edf0f3", linecolor: "#d5dbe1", zeroline: false, automargin: true };
  const template = {
    layout: {
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#3d4753" },
      colorway: ["#2563a8", "#d9822b", "#1f8a70", "#c8372d", "#7b4bb7", "#8a94a0"],
      margin: { l: 48, r: 16, t: 32, b: 36 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      hoverlabel: { namelength: -1 },
      xaxis: axis,
      yaxis: axis,
    },
  };
  const config = {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "zoomOut2d", "resetScale2d", "toImage"]],
  };

  /** The data that the page was built with. */
  const data = () => JSON.parse(document.getElementById("data").textContent);

  /** Build an element. Children that are strings stay text; null and false are left out. */
  function element(tag, properties = {}, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children.filter((child) => child != null && child !== false));
    return node;
  }

  /** Keep Plotly from reading a label as markup, or "%{" as the start of a template. */
  const plotText = (text) =>
    String(text)
      .replaceAll("&", "&amp;")
      .replaceAll("<", "&lt;")
      .replaceAll(">", "&gt;")
      .replaceAll("%{", "&#37;{");

  /** Draw or redraw a figure. Pass users' text through `plotText`. */
  const plot = (node, traces, layout = {}, options = {}) =>
    Plotly.react(node, traces, { template, ...layout }, { ...config, ...options });

  /** Call `draw` once, when the node first comes near the screen. */
  function whenVisible(node, draw) {
    const observer = new IntersectionObserver(
      (entries) => {
        if (!entries.some((entry) => entry.isIntersecting)) return;
        observer.disconnect();
        draw();
      },
      { rootMargin: "400px" },
    );
    observer.observe(node);
  }

  for (const script of document.querySelectorAll(".figure > script")) {
    whenVisible(script.parentNode, () => {
      const { traces, layout } = JSON.parse(script.textContent);
      plot(script.parentNode, traces, layout);
    });
  }

  return { data, element, plot, plotText, whenVisible };
})();
