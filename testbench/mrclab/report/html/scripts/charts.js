// Draws a page's charts with plotly.js, and keeps those over time on one range.
"use strict";

const page = {
  charts: new Map(), // from each element that has been drawn to its description
  range: null, // of all time charts, in µs
  lifetime: null, // of the flow that is followed
};

async function unpack(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const number = (value, digits = 2) => value.toLocaleString("en-US", { maximumFractionDigits: digits });
const evName = (ev) => `plane ${ev >> 8} path ${ev & 255}`;

function template(timed) {
  const { INK } = page.colours;
  const axis = {
    gridcolor: "#e9edf0", linecolor: "#98a3ae", zerolinecolor: "#98a3ae", tickcolor: "#98a3ae",
    exponentformat: "none", separatethousands: true, hoverformat: ",.4~r",
    title: { font: { size: 12, color: INK }, standoff: 8 },
  };
  const time = {
    title: { ...axis.title, text: "Time (µs)" },
    hoverformat: ",.2~f", unifiedhovertitle: { text: "%{x} µs" }, spikethickness: 1,
  };
  return {
    data: { scatter: [{ mode: "lines", line: { width: 1.7, simplify: false } }], heatmap: [{ showscale: false, hoverongaps: false }] },
    layout: {
      font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#566270" },
      title: { x: 0, xanchor: "left", font: { size: 13, color: INK, weight: 600 } },
      xaxis: { ...axis, showgrid: false, showline: true, ticks: "outside", ticklen: 4, ...(timed && time) },
      yaxis: { ...axis, rangemode: "tozero", fixedrange: timed, ticklabelstandoff: 4 },
      legend: { orientation: "h", x: 0, yanchor: "top", traceorder: "normal" },
      hovermode: timed ? "x unified" : "closest",
      hoverdistance: timed ? -1 : 20,
      hoverlabel: { bgcolor: "#fff", bordercolor: "#98a3ae", font: { color: INK }, namelength: -1, align: "left" },
      modebar: { bgcolor: "#fff0", color: "#98a3ae", activecolor: INK },
    },
  };
}

// A column has a point at each end, so that the one nearest to the pointer is always of the column under it.
function stepped({ steps, customdata, ...trace }, edges) {
  const twice = (values) => values?.flatMap((each) => [each, each]);
  const x = steps.flatMap((_, column) => [edges[column], edges[column + 1] - 1e-4]);
  return { ...trace, x, y: twice(steps), customdata: twice(customdata) };
}

// A heat map whose rows lie apart: each reaches over one of `bands`, and an empty row parts it from the next.
function banded({ bands, labels, z, ...trace }) {
  const parted = (rows) => rows.flatMap((row) => [row, row.map(() => null)]).slice(0, -1);
  const text = labels && parted(z.map((row, at) => row.map(() => labels[at])));
  return { ...trace, y: bands.flat(), z: parted(z), text };
}

// A row for each EV of some cells: what it sent, with its losses as a stripe above and its state as one below.
function evGrid(cells, edges) {
  const { SCALE, EMPTY, ORANGE, VERMILION, GREY } = page.colours;
  const evs = [...new Set(cells.ev)].sort((a, b) => a - b);
  const rowOf = new Map(evs.map((ev, row) => [ev, row]));
  const [sent, lost, bad, denied] = ["sent", "lost", "bad", "denied"].map((key) => {
    const rows = evs.map(() => Array(edges.length - 1).fill(0));
    cells.ev.forEach((ev, at) => (rows[rowOf.get(ev)][cells.column[at]] = cells[key][at]));
    return rows;
  });
  for (const row of [...bad, ...denied]) for (let at = 1; at < row.length; at++) row[at] += row[at - 1];

  const each = (value) => sent.map((cells, row) => cells.map((_, column) => value(row, column)));
  const told = [[lost, "declared lost"], [bad, "of the QPs assume it bad"], [denied, "of the QPs deny it"]];
  const text = each((row, column) =>
    told.reduce(
      (all, [counts, words]) => (counts[row][column] ? `${all}<br>${counts[row][column]} ${words}` : all),
      `${evName(evs[row])}: ${sent[row][column]} sent`,
    ));
  const stripe = (counts, colour, top, bottom) => ({
    type: "heatmap", x: edges, bands: evs.map((_, row) => [row + top, row + bottom]),
    z: each((row, column) => (counts[row][column] ? 1 : null)),
    colorscale: [[0, colour], [1, colour]], zmin: 0, zmax: 1, hoverinfo: "skip",
  });
  const stripes = [[denied, GREY, 0.5, 0.95], [bad, VERMILION, 0.5, 0.95], [lost, ORANGE, 0.05, 0.5]];
  const rate = each((row, column) => sent[row][column] / (edges[column + 1] - edges[column]) || null);
  const pitch = Math.min(20, Math.max(12, 256 / evs.length), 768 / evs.length);
  const named = evs.map((_, row) => row).filter((row) => row % Math.ceil(12 / pitch) === 0);
  return {
    height: Math.round(pitch * evs.length) + 68,
    data: [
      {
        type: "heatmap", x: edges, y: [...evs.keys(), evs.length], z: rate, text, ygap: +(pitch > 6),
        colorscale: SCALE, zmin: 0, zmax: rate.flat().reduce((a, b) => Math.max(a, b), 1e-9), hoverongaps: true,
        hovertemplate: "%{text}<br>at %{x} µs<extra></extra>",
      },
      ...stripes.filter(([counts]) => counts.some((row) => row.some(Boolean))).map((each) => stripe(...each)),
    ],
    layout: {
      hovermode: "closest", plot_bgcolor: EMPTY,
      yaxis: {
        range: [evs.length, 0], showgrid: false, zeroline: false,
        tickvals: named.map((row) => row + 0.5), ticktext: named.map((row) => evName(evs[row])),
      },
    },
  };
}

// Faults and actions, and the lifetime of the flow that is followed.
function marks() {
  const { VERMILION, INK, GREEN } = page.colours;
  const [since, until] = page.range;
  const shapes = [], annotations = [];
  const path = (parts, style) => parts.length && shapes.push({ type: "path", yref: "paper", path: parts.join(""), ...style });
  // A browser loses shapes that reach far beyond the picture.
  const area = ([a, b]) => (a < until && b > since ? [`M${Math.max(a, since)},0V1H${Math.min(b, until)}V0Z`] : []);
  const within = (time) => time !== null && time >= since && time <= until;
  if (page.lifetime) path(area(page.lifetime), { name: "followed", layer: "below", fillcolor: `${GREEN}18`, line: { width: 0 } });
  for (const { mark, words, fault, periods } of page.time.events) {
    const color = fault ? VERMILION : INK;
    const shown = periods.filter(([a, b]) => a <= until && (b ?? (fault ? Infinity : a)) >= since);
    // The lines of a fault that repeats often would hide the chart.
    const lines = (shown.length > 12 ? [] : shown.flat().filter(within)).map((time) => `M${time},0V1`);
    path(lines, { line: { color, width: 1.3, dash: fault ? "4px,3px" : "2px,3px" } });
    path(shown.filter(([, b]) => b !== null).flatMap(area), { fillcolor: `${color}1c`, line: { width: 0 } });
    if (!shown.length) continue;
    const x = Math.max(since, shown[0][0]);
    const near = annotations.filter((each) => Math.abs(each.x - x) < (until - since) / 25);
    if (near.length < 5) {
      annotations.push({
        x: near[0]?.x ?? x, xshift: 24 * near.length, yref: "paper", y: 1, yanchor: "bottom", showarrow: false,
        text: mark, font: { color, weight: 700 }, hovertext: words,
      });
    }
  }
  return { shapes, annotations };
}

// The library puts a legend over the axis unless it is told where, so the chart grows by the legend's rows.
function fit(element, layout, data, chart) {
  // Wide charts share a margin, so that the same time lies at the same place in each.
  const margin = { l: chart.timed && element.closest(".wide") ? 112 : 64, r: 16, t: 24, b: 44, ...layout.margin };
  const height = chart.height ?? element.clientHeight;
  const named = data.filter((trace) => trace.name && trace.showlegend !== false);
  layout.showlegend ??= named.length > 1 || named.some((trace) => trace.showlegend);
  const widths = named.map(({ name }) => 48 + 6.2 * name.length);
  const room = element.clientWidth - margin.l - margin.r;
  const inRow = widths.reduce((a, b) => a + b, 0) < room ? named.length : Math.floor(room / Math.max(...widths));
  const extra = layout.showlegend ? 8 + 20 * Math.ceil(named.length / Math.max(1, inRow)) : 0;
  layout.legend = { y: -margin.b / (height - margin.t - margin.b) };
  layout.margin = { ...margin, b: margin.b + extra };
  element.style.height = `${height + extra}px`;
}

async function draw(element, chart) {
  const edges = chart.edges ?? page.time?.edges;
  if (chart.evs) chart = { ...chart, ...evGrid(chart.evs, edges) };
  const data = chart.data.map((trace) => {
    if (trace.steps) return stepped(trace, edges);
    if (trace.bands) return banded(trace);
    return "level" in trace ? { ...trace, x: [0, page.time.end], y: [trace.level, trace.level] } : trace;
  });
  const layout = { ...chart.layout, template: template(chart.timed) };
  if (chart.timed) Object.assign(layout, marks(), { xaxis: { range: [...page.range] } });
  fit(element, layout, data, chart);
  // The buttons are listed, because among the library's own is one that uploads the chart.
  const buttons = ["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", ...(chart.timed ? [] : ["resetScale2d"]), "toImage"];
  await Plotly.newPlot(element, data, layout, {
    modeBarButtons: [layout.xaxis?.fixedrange ? ["toImage"] : buttons], displaylogo: false, showTips: false,
    doubleClick: chart.timed ? false : "reset", responsive: true, toImageButtonOptions: { scale: 2 },
  });
  page.charts.set(element, chart);
  if (!chart.timed) return;
  const rows = [...element.layout.yaxis.range];
  element.on("plotly_doubleclick", async () => {
    // A timeline of many ranks can be zoomed in both directions.
    if (layout.yaxis.fixedrange === false) await Plotly.relayout(element, { "yaxis.range": [...rows] });
    await showTime(page.time.opening);
  });
  element.on("plotly_relayout", () => {
    const range = element.layout.xaxis.range;
    if (!page.moving && range.some((time, end) => time !== page.range[end])) showTime(range);
  });
}

const spanWords = ([since, until]) => `${number(since, 1)} to ${number(until, 1)} µs`;

async function showTime(range) {
  page.range = [...range];
  const menu = document.getElementById("times");
  menu.options[0].textContent = spanWords(range);
  menu.selectedIndex = 0;
  const timed = [...page.charts].filter(([, chart]) => chart.timed);
  // The library reports these changes as it does the user's.
  page.moving = (page.moving ?? 0) + 1;
  await Promise.all(timed.map(([element]) => Plotly.relayout(element, { "xaxis.range": [...range], ...marks() })));
  page.moving--;
}

function offerTimes() {
  const { stretches, opening, end } = page.time;
  const menu = document.getElementById("times");
  const offered = stretches.filter(([since, until]) => until - since < end);
  menu.append(Object.assign(new Option(), { hidden: true }));
  menu.append(...offered.map((each) => new Option(`Busy from ${spanWords(each)}`)), new Option("The whole run"));
  menu.addEventListener("change", () => showTime(offered[menu.selectedIndex - 1] ?? [0, end]));
  return showTime(opening);
}

page.drawn = (async () => {
  Object.assign(page, await unpack(document.body.dataset.common));
  if (page.time) await offerTimes();
  document.getElementById("controls")?.removeAttribute("hidden");
  // One at a time, and those in sight first, so that the page can be read and scrolled meanwhile.
  const waiting = [...document.querySelectorAll("[data-chart]")];
  while (waiting.length) {
    const next = waiting.findIndex((each) => each.getBoundingClientRect().bottom > 0);
    const [element] = waiting.splice(next, 1);
    await draw(element, await unpack(element.dataset.chart));
  }
})();
