"use strict";

// Numbers sort by value, and before text.
function compareCells(first, second) {
  const [a, b] = [first, second].map((text) => parseFloat(text.replaceAll(",", "")));
  if (isNaN(a) && isNaN(b)) return first.localeCompare(second, "en", { numeric: true });
  if (isNaN(a)) return 1;
  if (isNaN(b)) return -1;
  return a - b;
}

function sortBy(header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = header.closest("table").tBodies[0];
  const text = (row) => row.cells[header.cellIndex].textContent;
  body.append(...[...body.rows].sort((a, b) => sign * compareCells(text(a), text(b))));
}

// A band is three of Plotly's traces: its lower edge, its upper edge with the fill, and its mean.
function plotlyTraces(trace, index) {
  const shared = { x: trace.x, legendgroup: `agent-${index}`, mode: "lines" };
  const edge = { ...shared, line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
  const closed = (bound) => bound.map((value, at) => value ?? trace.mean[at]);
  const gaps = trace.x.length < 2 || trace.mean.includes(null);
  return [
    { ...edge, y: closed(trace.low) },
    { ...edge, y: closed(trace.high), fill: "tonexty", fillcolor: `${trace.colour}26` },
    {
      ...shared,
      y: trace.mean,
      name: trace.name,
      mode: gaps ? "lines+markers" : "lines",
      line: { color: trace.colour, dash: trace.dash },
      hoverlabel: { namelength: -1 },
    },
  ];
}

function drawChart(chart) {
  const element = document.getElementById("chart");
  const layout = {
    margin: { t: 30 },
    showlegend: true,
    legend: { tracegroupgap: 0 },
    xaxis: { title: { text: element.dataset.xName } },
    yaxis: { title: { text: chart.y }, automargin: true },
  };
  const options = { displaylogo: false, responsive: true, showSendToCloud: false };
  Plotly.newPlot(element, chart.traces.flatMap(plotlyTraces), layout, options);
  document.getElementById("chart-thinned").hidden = !chart.traces.some((trace) => trace.thinned);
}

for (const header of document.querySelectorAll(".sortable th")) header.addEventListener("click", () => sortBy(header));

const charts = JSON.parse(document.getElementById("chart-data").textContent);
if (charts.length) {
  const choice = document.getElementById("chart-choice");
  choice.addEventListener("change", () => drawChart(charts[choice.selectedIndex]));
  drawChart(charts[0]);
}
