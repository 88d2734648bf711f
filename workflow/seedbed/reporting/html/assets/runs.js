// The dialog that shows one run: its curves beside its agent's band, its record and its files.

const ALL_SEEDS = { colour: { light: "#767676", dark: "#a0a0a0" }, dash: "dot", label: "All seeds" };

const chartsOn = (env) => (envs.get(env).charts ? unpackJson(envs.get(env).charts) : []);
const runsOn = (env) => (envs.get(env).runs ? unpackJson(envs.get(env).runs) : []);

function fileItem(run, file) {
  const name = file.path.split("/").pop();
  if (file.element) {
    const button = element("button", { className: "download" }, name);
    Object.assign(button.dataset, file);
    return element("li", {}, button);
  }
  if (name === "run.json") {
    const onclick = () => save(file.path, run.record);
    return element("li", {}, element("button", { className: "download", onclick }, name));
  }
  return element("li", { className: "left-out" }, element("code", { className: "path" }, file.path));
}

function drawRun(env, run, curve, charts) {
  const band = charts.find((chart) => chart.tag === curve.tag)?.traces.find((trace) => trace.agent === run.agent);
  const tracesIn = (scheme) => [
    ...(band ? bandTraces(band, ALL_SEEDS, scheme) : []),
    { ...runTrace(run, curve, scheme, { width: 2.5, opacity: 1 }), showlegend: true },
  ];
  const subject = JSON.stringify([env, run.agent, run.seed, curve.tag]);
  const aboutBand = band ? `In grey, its agent's mean (${band.count}), with its band: ${band.band_name}. ` : "";
  byId("run-note").textContent = aboutBand + pointsNote([curve], "scalars.csv");
  const caption = band ? `Band: ${band.band_name}.` : "";
  const settings = { subject, xName: curve.x_name, yName: curve.y, hoverAll: true, caption };
  return plot(byId("run-chart"), tracesIn, settings);
}

const openRun = (env, agent, seed, tag) => openDialog("run", env, agent, seed, tag);

async function showRun(env, agent, seed, tag, isRefresh = false) {
  // The history may name a run of a report that has since been written anew.
  if (!envs.has(env)) return;
  const [runs, charts] = await Promise.all([runsOn(env), chartsOn(env)]);
  const run = runs.find((each) => each.agent === agent && each.seed === seed);
  if (!run) return;
  if (run.curves.length) await loadPlotly();

  byId("run-title").textContent = run.title;
  byId("run-outcome").textContent = run.outcome;
  byId("run-record").textContent = run.record;
  byId("run-files").replaceChildren(...run.files.map((file) => fileItem(run, file)));
  byId("run-curves").hidden = run.curves.length === 0;
  byId("run-folder").hidden = run.files.length === 0;
  byId("run-no-folder").hidden = run.files.length > 0;
  linkPaths(byId("run-files"));
  if (!(isRefresh || showDialog("run")) || run.curves.length === 0) return;

  const choice = byId("run-tag");
  if (!isRefresh || choice.length !== run.curves.length) {
    choice.replaceChildren(...run.curves.map((curve) => new Option(curve.y, curve.tag, false, curve.tag === tag)));
  }
  choice.onchange = () => drawRun(env, run, run.curves[choice.selectedIndex], charts);
  // The window may have changed its size while the dialog was closed.
  if (!isRefresh) Plotly.purge(byId("run-chart"));
  await choice.onchange();
}

dialogOpeners.set("run", showRun);
