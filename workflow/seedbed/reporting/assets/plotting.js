// Draws bands and single runs with Plotly, for the page's chart and for a run's.

// The last two digits of "#rrggbbaa". A trace's own opacity does not reach its fill.
const BAND_ALPHA = "26";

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
  if (band.low[at] === null || band.high[at] === null) return mean;
  return `${mean} [${numberText(band.low[at])}, ${numberText(band.high[at])}]`;
}

// A band is three of Plotly's traces: its lower edge, its upper edge with the fill, and its mean.
function bandTraces(band, { colour, dash, label }) {
  const edge = { x: band.x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const closed = (bound) => bound.map((value, at) => value ?? band.mean[at]);
  const name = hoverName(label);
  return [
    { ...edge, y: closed(band.low) },
    { ...edge, y: closed(band.high), fill: "tonexty", fillcolor: colour + BAND_ALPHA },
    {
      x: band.x,
      y: band.mean,
      mode: modeOf(band.mean),
      line: { color: colour, dash, width: 2.5 },
      text: band.x.map((_, at) => `${name}: ${bandText(band, at)}`),
    },
  ];
}

function runTrace(run, curve, style) {
  const { label, colour } = agents.get(run.agent);
  const remark = run.status === "diverged" ? " (diverged)" : "";
  const name = hoverName(`${label}, seed ${run.seed}${remark}`);
  return {
    x: curve.x,
    y: curve.values,
    mode: modeOf(curve.values),
    line: { color: colour, width: style.width },
    opacity: style.opacity,
    text: curve.values.map((value) => (value === null ? "" : `${name}: ${numberText(value)}`)),
  };
}

// The zoom is kept for as long as `subject` stays the same.
function plot(target, traces, { subject, xName, yName, hoverAll }) {
  const layout = {
    margin: { t: 30, r: 10, b: 45, l: 45 },
    showlegend: false,
    hovermode: hoverAll ? "x unified" : "closest",
    uirevision: subject,
    xaxis: { title: { text: xName }, automargin: true, hoverformat: ",~f" },
    yaxis: { title: { text: plotlyText(yName) }, automargin: true },
  };
  const hovertemplate = hoverAll ? "%{text}<extra></extra>" : "%{text}<br>at %{x}<extra></extra>";
  const data = traces.map((trace) => (trace.text ? { ...trace, hovertemplate } : trace));
  const options = {
    displaylogo: false,
    responsive: true,
    showSendToCloud: false,
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  };
  return Plotly.react(target, data, layout, options);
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
