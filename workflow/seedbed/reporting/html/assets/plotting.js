// Draws bands and single runs with Plotly, for the page's chart and for a run's.

// The last two digits of "#rrggbbaa". A trace's own opacity does not reach its fill.
const BAND_ALPHA = "26";
const MOST_COUNT_LABELS = 5;

const SCHEMES = {
  light: { paper: "#ffffff", text: "#1c1c1c", grid: "#e8e8e8", zero: "#999999" },
  dark: { paper: "#16181c", text: "#e4e6e9", grid: "#30343b", zero: "#70757d" },
};
const SAVED_PICTURE = { width: 1000, height: 500, heightOfALegendLine: 21 };
const hasOnlyTouch = matchMedia("(pointer: coarse)");

let plotlyLoaded;

function loadPlotly() {
  plotlyLoaded ??= unpack(index.plotly)
    .then((content) => content.text())
    .then((text) => document.head.append(element("script", { text })));
  return plotlyLoaded;
}

// Plotly reads its labels as a kind of HTML.
const plotlyText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Plotly wraps no label, and cuts off one that is wider than the chart.
const hoverName = (text) => (text.match(/.{1,28}(\s|$)|.{1,28}/gsu) ?? []).map(plotlyText).join("<br>");

// A point between two gaps has no line to show it.
const modeOf = (values) => (values.length < 2 || values.includes(null) ? "lines+markers" : "lines");

function bandText(band, at) {
  if (band.mean[at] === null) return "";
  const mean = numberText(band.mean[at]);
  const count = band.n ? `, n = ${band.n[at]}` : "";
  if (band.low[at] === null || band.high[at] === null) return mean + count;
  return `${mean} [${numberText(band.low[at])}, ${numberText(band.high[at])}]${count}`;
}

const hasUnlikeCounts = (band) => new Set(band.n).size > 1;

// A mean jumps where a run that still trains drops out of it. A gap and a label keep that from passing for learning.
function brokenAtCounts(band, line) {
  const starts = [...band.n.keys()].filter((at) => band.n[at] !== band.n[at - 1]);
  const withGaps = (values, gap) => values.flatMap((value, at) => (at && starts.includes(at) ? [gap(value), value] : [value]));
  const length = (start) => (starts.find((at) => at > start) ?? band.n.length) - start;
  const longest = starts.slice(1).sort((a, b) => length(b) - length(a)).slice(0, MOST_COUNT_LABELS);
  const labels = {
    x: starts.map((at) => band.x[at]),
    y: starts.map((at) => band.mean[at]),
    texttemplate: starts.map((at) => (longest.includes(at) ? `n = ${band.n[at]}` : " ")),
    mode: "markers+text",
    textposition: "top left",
    textfont: { color: line.line.color, size: 11 },
    marker: { color: line.line.color },
    cliponaxis: false,
    hoverinfo: "skip",
    showlegend: false,
  };
  const x = withGaps(line.x, (value) => value);
  return [{ ...line, x, y: withGaps(line.y, () => null), text: withGaps(line.text, () => "") }, labels];
}

// A band is three of Plotly's traces: its lower edge, its upper edge with the fill, and its mean.
function bandTraces(band, { colour, dash, label }, scheme) {
  // Where one run has gone ahead alone, a band that narrows to its line would look certain.
  const ofSeveral = (values) => (band.n ? values.filter((_, at) => band.n[at] > 1) : values);
  const edge = { x: ofSeveral(band.x), mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false };
  const closed = (bound) => ofSeveral(bound.map((value, at) => value ?? band.mean[at]));
  const name = hoverName(label);
  const line = {
    name: hoverName(`${label} (${band.count})`),
    x: band.x,
    y: band.mean,
    mode: modeOf(band.mean),
    line: { color: colour[scheme], dash, width: 2.5 },
    text: band.x.map((_, at) => `${name}: ${bandText(band, at)}`),
  };
  return [
    { ...edge, y: closed(band.low) },
    { ...edge, y: closed(band.high), fill: "tonexty", fillcolor: colour[scheme] + BAND_ALPHA },
    ...(hasUnlikeCounts(band) ? brokenAtCounts(band, line) : [line]),
  ];
}

function runTrace(run, curve, scheme, style) {
  const { label, colour } = agents.get(run.agent);
  const remark = run.status === "diverged" ? " (diverged)" : "";
  const name = hoverName(`${label}, seed ${run.seed}${remark}`);
  return {
    name,
    x: curve.x,
    y: curve.values,
    mode: modeOf(curve.values),
    line: { color: colour[scheme], width: style.width },
    opacity: style.opacity,
    text: curve.values.map((value) => (value === null ? "" : `${name}: ${numberText(value)}`)),
  };
}

function layoutOf({ subject, xName, yName, hoverAll }, scheme) {
  const { paper, text, grid, zero } = SCHEMES[scheme];
  const axis = { automargin: true, gridcolor: grid, zerolinecolor: zero };
  return {
    margin: { t: 30, r: 10, b: 45, l: 45 },
    paper_bgcolor: paper,
    plot_bgcolor: paper,
    font: { color: text },
    showlegend: false,
    hovermode: hoverAll ? "x unified" : "closest",
    // The nearest point answers, however far it is.
    hoverdistance: -1,
    uirevision: subject,
    xaxis: { ...axis, title: { text: plotlyText(xName) }, hoverformat: ",~f" },
    yaxis: { ...axis, title: { text: plotlyText(yName) } },
  };
}

// Lines that were logged at unlike steps answer from unlike steps, so each must then name its own.
function withHover(traces, hoverAll) {
  const grids = new Set(traces.filter((trace) => trace.text).map((trace) => String(trace.x)));
  let hovertemplate = "%{text}<br>at %{x}<extra></extra>";
  if (hoverAll) hovertemplate = grids.size > 1 ? "%{text} at %{x:,~f}<extra></extra>" : "%{text}<extra></extra>";
  return traces.map((trace) => (trace.text ? { ...trace, hovertemplate } : trace));
}

// The picture is for slides and mails: as zoomed, on white, and with the legend that the page keeps outside the chart.
function savePicture(target, tracesIn, settings) {
  const data = tracesIn("light");
  const layout = { ...layoutOf(settings, "light"), showlegend: true, legend: { traceorder: "normal" } };
  layout.title = { text: plotlyText(settings.caption), font: { size: 12 }, x: 0.01 };
  for (const axis of ["xaxis", "yaxis"]) layout[axis].range = [...target.layout[axis].range];
  const legendLines = data.filter((trace) => trace.showlegend !== false).flatMap(({ name }) => name.split("<br>"));
  const height = Math.max(SAVED_PICTURE.height, 100 + SAVED_PICTURE.heightOfALegendLine * legendLines.length);
  return Plotly.downloadImage({ data, layout }, { filename: "curves", width: SAVED_PICTURE.width, height, scale: 2 });
}

// By the element of each chart: the arguments that it was last drawn with.
const plotted = new Map();

const SAVE_BUTTON = {
  name: "save",
  title: "Save as a picture",
  click: (target) => savePicture(target, ...plotted.get(target)),
};

// `tracesIn` gives the traces in a colour scheme. The zoom is kept for as long as `settings.subject` stays the same.
function plot(target, tracesIn, settings) {
  plotted.set(target, [tracesIn, settings]);
  const scheme = darkScheme.matches ? "dark" : "light";
  // Plotly starts afresh, without the zoom, if the options differ from the last, as by a new function.
  const save = { ...SAVE_BUTTON, icon: Plotly.Icons.camera };
  const options = {
    displaylogo: false,
    responsive: true,
    showSendToCloud: false,
    displayModeBar: true,
    modeBarButtons: [hasOnlyTouch.matches ? [save] : [save, "zoom2d", "pan2d", "resetScale2d"]],
  };
  return Plotly.react(target, withHover(tracesIn(scheme), settings.hoverAll), layoutOf(settings, scheme), options);
}

darkScheme.addEventListener("change", () => plotted.forEach((given, target) => plot(target, ...given)));

// Plotly takes every touch for a zoom. Without them a swipe scrolls the page, and a tap arrives as a mouse's events.
for (const chart of document.querySelectorAll(".chart")) {
  chart.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
}

// Says how the drawn points differ from the logged ones.
function pointsNote(curves, fileWithAll) {
  const windows = [...new Set(curves.map((curve) => curve.window).filter(Boolean))].sort((a, b) => a - b);
  const sentences = [];
  if (windows.length) {
    sentences.push(`Each run's points are averaged in windows of ${windows.map(numberText).join(" or ")} along x.`);
  }
  if (curves.some((curve) => curve.thinned)) {
    sentences.push(`Long curves are thinned here; every point is in ${fileWithAll}.`);
  }
  return sentences.join(" ");
}
