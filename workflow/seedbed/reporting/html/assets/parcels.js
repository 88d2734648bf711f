// Unpacks what `page/parcels.py` packed, and offers files for saving.

// A picture or a video holds its file as a data URL, and a parcel as gzipped base64.
async function unpack(id) {
  const holder = byId(id);
  if (holder.src) return fetch(holder.src);
  const packed = await fetch(`data:application/gzip;base64,${holder.textContent}`);
  return new Response(packed.body.pipeThrough(new DecompressionStream("gzip")));
}

const unpackedJson = new Map();

function unpackJson(id) {
  if (!unpackedJson.has(id)) unpackedJson.set(id, unpack(id).then((content) => content.json()));
  return unpackedJson.get(id);
}

// plots/Ant-v5/scores.pdf is saved as Ant-v5-scores.pdf, and paper/main.pdf as main.pdf.
function save(path, blob) {
  const parts = path.split("/");
  const name = parts.length > 1 ? parts.slice(1).join("-") : path;
  const url = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  element("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("button[data-holder]");
  if (button) save(button.dataset.path, await (await unpack(button.dataset.holder)).blob());
});

const urlOf = (path) => path.split("/").map(encodeURIComponent).join("/");

// A page that was opened from disk cannot ask whether a file exists, but it can try to show a picture.
const liesInItsFolder = new Promise((resolve) => {
  if (index.landmark === null) resolve(false);
  else element("img", { onload: () => resolve(true), onerror: () => resolve(false), src: urlOf(index.landmark) });
});

// A file that the report does not hold is named by its path, which becomes a link only where it leads somewhere.
async function linkPaths(root) {
  if (!(await liesInItsFolder)) return;
  for (const path of root.querySelectorAll("code.path")) {
    path.replaceWith(element("a", { href: urlOf(path.textContent) }, element("code", {}, path.textContent)));
  }
}

linkPaths(document);
