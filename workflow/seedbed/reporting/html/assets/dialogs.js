// An open dialog is an entry in the browser's history, so that Back closes it and Forward opens it again.

// By a dialog's id: the function that fills and shows it.
const dialogOpeners = new Map();
// Going back takes a moment, and would take a dialog that opens meanwhile with it.
let wentBack = Promise.resolve();

function remember(changes) {
  history.replaceState({ ...history.state, ...changes }, "");
}

async function openDialog(id, ...subject) {
  await wentBack;
  const state = { ...history.state, dialog: { id, subject } };
  if (history.state?.dialog) history.replaceState(state, "");
  else history.pushState(state, "");
  await followHistory();
}

// Says whether the dialog is shown. The reader may have gone back while its content was unpacked.
function showDialog(id) {
  if (history.state?.dialog?.id !== id) return false;
  if (!byId(id).open) byId(id).showModal();
  byId(id).scrollTo(0, 0);
  return true;
}

async function followHistory() {
  const wanted = history.state?.dialog;
  for (const dialog of document.querySelectorAll("dialog[open]")) if (dialog.id !== wanted?.id) dialog.close();
  if (wanted) await dialogOpeners.get(wanted.id)(...wanted.subject);
}

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onclose = () => {
    if (dialog.open || history.state?.dialog?.id !== dialog.id) return;
    wentBack = new Promise((resolve) => window.addEventListener("popstate", resolve, { once: true }));
    history.back();
  };
}
window.addEventListener("popstate", followHistory);
window.addEventListener("DOMContentLoaded", followHistory);

dialogOpeners.set("enlarged", (id) => {
  const picture = byId(id);
  if (!picture) return;
  byId("enlarged-title").textContent = picture.alt;
  byId("enlarged-picture").replaceChildren(element("img", { src: picture.src, alt: picture.alt }));
  showDialog("enlarged");
});
for (const button of document.querySelectorAll("button.enlarge")) {
  button.onclick = () => openDialog("enlarged", button.firstElementChild.id);
}
