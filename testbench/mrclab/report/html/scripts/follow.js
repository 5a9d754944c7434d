// Lets the reader choose any flow, and follows it through the page. flows.py describes the data.
"use strict";

const MOST_MATCHES = 50;
const panel = document.getElementById("followed");
const search = document.getElementById("search");
const matches = document.getElementById("matches");
const unfollow = document.getElementById("unfollow");

// Strings become text nodes, so nothing that a user wrote is read as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const note = (...words) => make("p", { className: "note" }, ...words);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const picked = (columns, places) =>
  Object.fromEntries(Object.entries(columns).map(([key, values]) => [key, places.map((at) => values[at])]));
const where = (columns, wanted) => picked(columns, [...columns.group.keys()].filter(wanted));
const flowAt = (run, place) => Object.fromEntries(Object.entries(run.flows).map(([key, values]) => [key, values[place]]));

let unpacked;
const runData = () => (unpacked ??= unpack(panel.dataset.flows));

function table(title, words, heads, rows) {
  const line = (tag, cells) =>
    make("tr", {}, ...cells.map((cell, at) => make(tag, { className: words.includes(at) ? "" : "n" }, cell)));
  const lines = make("table", {}, line("th", heads), ...rows.map((row) => line("td", row)));
  return [make("h3", {}, title), make("div", { className: "scroll" }, lines)];
}

function outcome(flow) {
  if (flow.start === null) return `It was never posted: ${flow.failure}.`;
  const posted = `It was posted at ${number(flow.start)} µs, and`;
  const slowdown = flow.slowdown ? `, with a slowdown of ${flow.slowdown.toFixed(2)}` : "";
  const counts = flow.resent === null ? "" : ` Packets resent: ${number(flow.resent)}. Timeouts: ${number(flow.timeouts ?? 0)}.`;
  return (flow.failure ? `${posted} failed: ${flow.failure}.` : `${posted} took ${number(flow.time)} µs${slowdown}.`) + counts;
}

function ownCharts(run, flow, evs, windows, edges) {
  const { BLUE, ORANGE, VERMILION, INK, GREY } = page.colours;
  const totals = (cells, key) => {
    const sums = Array(edges.length - 1).fill(0);
    cells.column.forEach((column, at) => (sums[column] += cells[key][at]));
    return sums;
  };
  const rate = (key) => totals(evs, key).map((count, column) => count / (edges[column + 1] - edges[column]));
  const mean = (cells, key, count) => {
    const counts = totals(cells, count);
    return totals(cells, key).map((total, column) => (counts[column] ? total / counts[column] / 1e3 : null));
  };
  const chart = (label, data) => ({ timed: true, edges, data, layout: { yaxis: { title: { text: label } } } });
  const line = (name, steps, color = BLUE) => ({ name, steps, line: { color } });
  const signals = [["sent", "sent", INK], ["marked", "marks echoed", BLUE], ["trimmed", "NACKed", ORANGE], ["lost", "declared lost", VERMILION]];
  const packets = signals.filter(([key]) => sum(evs[key])).map(([key, name, colour]) => ({ ...line(name, rate(key), colour), showlegend: true }));
  const base = { name: "base RTT", level: run.baseRtt, line: { color: GREY, dash: "dot", width: 1 }, hoverinfo: "skip" };
  return [
    packets.length && ["Its packets", "wide", chart("Packets per µs", packets)],
    evs.ev.length && ["Its EVs", "wide", { timed: true, edges, evs }],
    !flow.roce && sum(windows.windows) && ["Its window", "", chart("Window (kB)", [line("window", mean(windows, "bytes", "windows"))])],
    sum(evs.trips) && ["Its round trip", "", chart("Round trip (µs)", [line("round trip", mean(evs, "trips_ns", "trips")), base])],
  ].filter(Boolean);
}

function pathTable(flow, evs, routes) {
  const places = new Map();
  evs.ev.forEach((ev, at) => places.set(ev, places.get(ev) ?? []).get(ev).push(at));
  const paths = [...places].map(([ev, own]) => {
    const sums = Object.entries(picked(evs, own)).map(([key, values]) => [key, sum(values)]);
    return { ...Object.fromEntries(sums), ev };
  });
  paths.sort((a, b) => b.lost - a.lost || b.trimmed - a.trimmed || a.ev - b.ev);
  const rows = paths.map((path) => {
    const through = [...new Set(routes.filter(([, ev]) => ev === path.ev).map(([, , switches]) => switches))];
    const trip = path.trips ? (path.trips_ns / path.trips / 1e3).toFixed(1) : "-";
    // Of a RoCE QP's path, the NIC knows only what it has sent.
    const counts = [path.marked, path.trimmed, path.lost].map((count) => (flow.roce ? "-" : number(count)));
    return [path.ev >> 8, path.ev & 255, through.length > 1 ? "several ways" : (through[0] ?? "-"), number(path.sent), trip, ...counts];
  });
  const heads = ["Plane", "Path", "Through", "Sent", "RTT µs", "Echoed", "NACKed", "Declared lost"];
  return rows.length ? table("Its paths, as the sending NIC counts, the worst first", [2], heads, rows) : [];
}

function mishapTable(run, flow) {
  if (flow.group >= run.kept.mishaps) return [note("The page has no room for where its packets were lost, trimmed or marked.")];
  const all = run.mishaps.filter((each) => each.group === flow.group);
  const rows = all
    .filter((each) => !flow.shared || (each.last_us >= flow.start && each.first_us <= flow.start + flow.time))
    .map((each) => [
      each.what, each.link, number(each.count), number(each.first_us), each.faults,
      make("span", {}, `${each.capture}: `, make("code", { className: "whole" }, each.filter)),
    ]);
  const heads = ["What", "Link", "Packets", "First µs", "Fault", "The first, in a run with --pcap"];
  const cut = all.length < run.mostMishaps ? [] : [note(`Of its QPs, only the worst ${run.mostMishaps} rows are kept.`)];
  return rows.length ? [...table("Where its packets were lost, trimmed or marked*", [0, 1, 4, 5], heads, rows), ...cut] : cut;
}

function showLinks(links) {
  const changes = [...page.charts].filter(([, chart]) => chart.links).map(([element, chart]) => {
    const own = [...chart.links.id.keys()].filter((at) => links.has(chart.links.id[at]));
    const [x, y] = [chart.links.x, chart.links.y].map((places) => [own.flatMap((at) => [places[at], null].flat())]);
    return Plotly.restyle(element, { x, y }, element.data.findIndex((trace) => trace.meta === "followed"));
  });
  return Promise.all(changes);
}

function clear() {
  for (const element of panel.querySelectorAll(".chart")) {
    page.charts.delete(element);
    Plotly.purge(element);
  }
  panel.replaceChildren();
  page.lifetime = null;
}

// Fills the panel with what its QPs have counted. Returns the links that it is known to have taken.
async function showSamples(run, flow) {
  if (run.blindSpot || flow.group >= run.kept.samples) {
    panel.append(note(run.blindSpot ?? "The page has room only for the samples of slower flows."));
    return [];
  }
  const edges = page.time.edges.filter((_, at, all) => at % run.stride === 0 || at === all.length - 1);
  const [evs, windows] = [run.evs, run.windows].map((cells) => where(cells, (at) => cells.group[at] === flow.group));
  const meanwhile = (column) => edges[column + 1] > flow.start && edges[column] <= flow.start + flow.time;
  const own = where(evs, (at) => !flow.shared || meanwhile(evs.column[at]));
  const used = new Set(own.ev.filter((_, at) => own.sent[at]));
  const routes = run.routes.filter(([group, ev]) => group === flow.group && group < run.kept.routes && used.has(ev));
  const figures = make("div", { className: "figures" });
  panel.append(
    note(
      "Its lifetime is green in the time charts",
      routes.length ? ", and so are the links that it is known to have taken in the fabric." : ".",
      flow.shared ? " It shares its QPs, so the charts and counts may include other transfers' packets." : "",
      run.stride > 1 ? ` The run is large, so a step of these charts is ${run.stride} of the others'.` : "",
    ),
    figures, ...mishapTable(run, flow), ...pathTable(flow, own, routes),
  );
  for (const [title, className, chart] of ownCharts(run, flow, evs, windows, edges)) {
    const element = make("div", { className: "chart", style: "height: 230px", role: "img", ariaLabel: title });
    const caption = make("figcaption", {}, title, make("span", { className: "source" }, "from the NICs"));
    const legend = chart.evs ? [document.getElementById("ev-keys").content.cloneNode(true)] : [];
    figures.append(make("figure", { className }, caption, element, ...legend));
    await draw(element, chart);
  }
  return routes.flatMap(([, , , links]) => links);
}

async function show(place) {
  clear();
  panel.hidden = unfollow.hidden = place === null;
  matches.hidden = true;
  if (place === null) {
    search.value = "";
    return Promise.all([showLinks(new Set()), page.time && showTime(page.time.opening)]);
  }
  const run = await runData();
  const flow = flowAt(run, place);
  const cause = document.querySelectorAll("summary .cause")[place];
  const quoted = /^[\w.-]+$/.test(flow.id) ? flow.id : `'${flow.id.replaceAll("'", "'\\''")}'`;
  search.value = flow.id;
  panel.append(
    make("h2", {}, `Following ${flow.id}: ${flow.what}, ${flow.size}`),
    make("p", {}, outcome(flow)),
    cause ? make("p", {}, "Likely cause: ", cause.cloneNode(true)) : "",
    note(make("code", { className: "whole" }, `mrclab stats DIR --flow ${quoted}`), " has all its findings."),
  );
  panel.scrollIntoView();
  let links = [];
  if (page.time) {
    const margin = Math.max(flow.time / 20, run.baseRtt ?? 1);
    page.lifetime = flow.start === null ? null : [flow.start, flow.start + flow.time];
    const around = [Math.max(0, flow.start - margin), Math.min(page.time.end, flow.start + flow.time + margin)];
    await showTime(page.lifetime && around[0] < around[1] ? around : page.time.opening);
  }
  if (flow.start !== null) links = await showSamples(run, flow);
  await showLinks(new Set(links));
  panel.scrollIntoView();
}

// Each choice waits for the last to be drawn.
const follow = (place) => (page.drawn = page.drawn.then(() => show(place)).catch(reportError));

async function offerMatches() {
  const run = await runData();
  const { id, what } = run.flows;
  const words = search.value.toLowerCase().split(/\s+/);
  const fits = (at) => words.every((word) => `${id[at]} ${what[at]}`.toLowerCase().includes(word));
  const exact = id.indexOf(search.value);
  const found = [...(exact < 0 ? [] : [exact]), ...[...id.keys()].filter((at) => at !== exact && fits(at))];
  const buttons = found.slice(0, MOST_MATCHES).map((place) => {
    const flow = flowAt(run, place);
    const fate = flow.failure ? "failed" : `${number(flow.time)} µs${flow.slowdown ? `, slowdown ${flow.slowdown.toFixed(2)}` : ""}`;
    return make("button", { className: "follow", value: place }, make("b", {}, flow.id), ` ${flow.what}, ${flow.size}, ${fate}`);
  });
  const among = id.length < run.total ? `the ${number(id.length)} slowest of ${number(run.total)}` : number(run.total);
  const more = found.length > MOST_MATCHES ? " Type to narrow them." : "";
  matches.replaceChildren(note(`${number(found.length)} of ${among}, the slowest first.${more}`), ...buttons);
  matches.hidden = false;
}

if (panel) {
  search.addEventListener("focus", () => (search.select(), offerMatches()));
  search.addEventListener("input", offerMatches);
  search.addEventListener("keydown", async ({ key }) => {
    if (key === "Escape") matches.hidden = true;
    if (key !== "Enter") return;
    await offerMatches();
    matches.querySelector("button")?.click();
  });
  unfollow.addEventListener("click", () => follow(null));
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button.follow");
    if (button) follow(Number(button.value));
    if (!event.target.closest(".picker")) matches.hidden = true;
  });
}
