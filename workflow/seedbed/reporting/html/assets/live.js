// Keeps the page of `seedbed watch` current. Its URLs are relative, so a tunnel may have any port.

const LEAST_PAUSE_MS = 2000;
const MOST_PAUSE_MS = 15_000;
// A large study is refreshed less often, to spare the login node.
const PAUSE_PER_REFRESH = 10;

// A part that is made anew would lose its selection and its open details.
const shownParts = new Map();
// Drawing would end a zoom that is being dragged.
let isDragging = false;
addEventListener("pointerdown", ({ target }) => (isDragging = target.closest(".chart") !== null), true);
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (isDragging = false), true);

async function refresh() {
  const { version, parts } = await (await unpack("state")).json();
  if (version !== document.body.dataset.version) return location.reload();
  for (const [id, html] of Object.entries(parts)) {
    // The server has escaped the user's text.
    if (shownParts.get(id) !== html) byId(id).innerHTML = html;
    shownParts.set(id, html);
  }
  if (!envsWithCharts.length || isDragging) return;
  unpackedJson.clear();
  await drawChart();
  if (byId("run").open) await showRun(...history.state.dialog.subject, true);
}

async function keepCurrent() {
  const started = performance.now();
  try {
    if (!document.hidden) await refresh();
    byId("live-error").hidden = true;
  } catch (error) {
    const cause = error.cause === "refused" ? error.message : "Is `seedbed watch` still running, and the tunnel open?";
    Object.assign(byId("live-error"), { hidden: false, textContent: `This page is not current. ${cause}` });
  }
  const pause = PAUSE_PER_REFRESH * (performance.now() - started);
  setTimeout(keepCurrent, Math.max(LEAST_PAUSE_MS, Math.min(pause, MOST_PAUSE_MS)));
}

byId("live-rows").onclick = ({ target }) => {
  if (target.matches(".open-run")) openRun(target.dataset.env, target.dataset.agent, target.textContent, view.tag);
};
keepCurrent();
