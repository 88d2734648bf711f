// The interactive chart. The menus and the chart are both drawn from `view`, so they cannot disagree.

const MOST_AGENTS_IN_ONE_HOVER = 10;
// For the legend, in place of Plotly's names. Its other dashes are lists of lengths already.
const DASH_LENGTHS = { solid: "none", dash: "7,4", dot: "2,3", dashdot: "7,3,2,3" };
// On the live page, until an env's runs have logged something.
const NO_CHART = { tag: "", x_name: "", y: "", traces: [] };

const envsWithCharts = index.envs.filter((env) => env.charts);
const view = { env: envsWithCharts[0]?.name, tag: null, hidden: [], showRuns: index.show_runs };
// Counts the redrawings, so that one which had to wait for its data does not paint over a later one.
let redrawings = 0;

// The browser's history keeps the view, for Back and for a reload.
const rememberView = () => remember({ view });

function changeView(changes) {
  Object.assign(view, changes);
  rememberView();
  return drawChart();
}

function swatch({ colour, dash }) {
  const svg = byId("swatch").content.firstElementChild.cloneNode(true);
  svg.style.setProperty("--light", colour.light);
  svg.style.setProperty("--dark", colour.dark);
  svg.style.strokeDasharray = DASH_LENGTHS[dash] ?? dash;
  return svg;
}

function legendEntry(name, count) {
  const box = element("input", { type: "checkbox", value: name });
  box.onchange = () => {
    const others = view.hidden.filter((each) => each !== name);
    changeView({ hidden: box.checked ? others : [...others, name] });
  };
  const agent = agents.get(name);
  return element("label", {}, box, swatch(agent), element("span", {}, `${agent.label} (${count})`));
}

function drawControls(charts, chart, singles) {
  byId("chart-env").value = view.env;
  byId("chart-runs").checked = view.showRuns;
  byId("chart-runs").disabled = envs.get(view.env).runs === null;
  const legend = byId("legend");
  // Controls that are made anew would lose the keyboard's focus.
  const tags = JSON.stringify(charts.map((each) => [each.y, each.tag]));
  if (byId("chart-tag").dataset.tags !== tags) {
    byId("chart-tag").replaceChildren(...charts.map((each) => new Option(each.y, each.tag)));
    byId("chart-tag").dataset.tags = tags;
  }
  byId("chart-tag").value = chart.tag;
  const counts = new Map(chart.traces.map((band) => [band.agent, band.count]));
  for (const { run } of singles) if (!counts.has(run.agent)) counts.set(run.agent, "diverged");
  const entries = JSON.stringify([...counts]);
  if (legend.dataset.entries !== entries) {
    legend.replaceChildren(...[...counts].map(([name, count]) => legendEntry(name, count)));
    legend.dataset.entries = entries;
  }
  for (const box of legend.querySelectorAll("input")) box.checked = !view.hidden.includes(box.value);
}

async function drawChart() {
  const turn = ++redrawings;
  const { env, showRuns } = view;
  const [charts, runs] = await Promise.all([chartsOn(env), showRuns ? runsOn(env) : [], loadPlotly()]);
  if (turn !== redrawings) return;

  const chart = charts.find((each) => each.tag === view.tag) ?? charts[0] ?? NO_CHART;
  const subject = JSON.stringify([env, chart.tag]);
  const singles = runs.flatMap((run) => run.curves.filter(({ tag }) => tag === chart.tag).map((curve) => ({ run, curve })));
  drawControls(charts, chart, singles);

  const shownBands = chart.traces.filter((band) => !view.hidden.includes(band.agent));
  const shownRuns = singles.filter(({ run }) => !view.hidden.includes(run.agent));
  const hasNoBand = (run) => !shownBands.some((band) => band.agent === run.agent);
  const hasBands = shownBands.length <= index.most_bands;
  const tracesIn = (scheme) => [
    ...shownRuns.map(({ run, curve }) => ({
      ...runTrace(run, curve, scheme, { width: 1, opacity: 0.55 }),
      showlegend: hasNoBand(run),
    })),
    ...shownBands
      .flatMap((band) => bandTraces(band, agents.get(band.agent), scheme))
      .filter((trace) => hasBands || trace.text),
  ];
  const curves = [...shownBands, ...shownRuns.map(({ curve }) => curve)];
  const caption = hasBands ? `Lines: mean. Bands: ${chart.band_name}.` : "Lines: mean.";
  const aboutBands = hasBands ? "" : `In brackets: ${chart.band_name}. Tick at most ${index.most_bands} agents for bands.`;
  const aboutPoints = pointsNote(curves, "tables/curves.csv and the runs' scalars.csv");
  const aboutCounts = shownBands.some(hasUnlikeCounts) ? "A line breaks where its number of runs, n, changes." : "";
  const note = [caption, aboutBands, aboutCounts, aboutPoints].filter(Boolean).join(" ");
  byId("chart-note").textContent = chart === NO_CHART ? "No run on this env has logged a curve yet." : note;
  const hoverAll = shownRuns.length === 0 && shownBands.length <= MOST_AGENTS_IN_ONE_HOVER;
  const settings = { subject, xName: chart.x_name, yName: chart.y, hoverAll, caption };
  const drawn = await plot(byId("chart"), tracesIn, settings);
  drawn.removeAllListeners("plotly_click");
  drawn.on("plotly_click", ({ points }) => {
    const run = shownRuns[points[0].curveNumber]?.run;
    if (run) openRun(env, run.agent, run.seed, chart.tag);
  });
}

function startChart() {
  byId("chart-env").append(...envsWithCharts.map((env) => new Option(env.label, env.name)));
  byId("chart-env").onchange = ({ target }) => changeView({ env: target.value });
  byId("chart-tag").onchange = ({ target }) => changeView({ tag: target.value });
  byId("chart-runs").onchange = ({ target }) => changeView({ showRuns: target.checked });
  byId("show-all").onclick = () => changeView({ hidden: [] });
  byId("hide-all").onclick = () => changeView({ hidden: [...agents.keys()] });
  // Each link within the page makes an entry in the history, which must get the view too.
  window.addEventListener("hashchange", rememberView);
  // The report may have been written anew since, with other envs.
  const isKnown = envsWithCharts.some((env) => env.name === history.state?.view?.env);
  changeView(isKnown ? history.state.view : {});
}

if (envsWithCharts.length) startChart();
