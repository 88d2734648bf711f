// Unpacks what `embedded_files.py` embedded, and offers files for saving.

// A picture or a video holds its file as a data URL, and any other element as gzipped base64. The live page has URLs.
async function unpack(id) {
  const source = byId(id);
  if (!source) return requested(id);
  if (source.src) return fetch(source.src);
  const packed = await fetch(`data:application/gzip;base64,${source.textContent}`);
  return new Response(packed.body.pipeThrough(new DecompressionStream("gzip")));
}

async function requested(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(await response.text(), { cause: "refused" });
  return response;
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
  const button = target.closest("button[data-element]");
  if (button) save(button.dataset.path, await (await unpack(button.dataset.element)).blob());
});

const urlOf = (path) => path.split("/").map(encodeURIComponent).join("/");

// A page that was opened from disk cannot ask whether a file exists, but it can try to show a picture.
const isInResultsFolder = new Promise((resolve) => {
  if (index.probe_image === null) resolve(false);
  else element("img", { onload: () => resolve(true), onerror: () => resolve(false), src: urlOf(index.probe_image) });
});

// A file that the report does not hold is named by its path, which becomes a link only where it leads somewhere.
async function linkPaths(root) {
  if (!(await isInResultsFolder)) return;
  for (const path of root.querySelectorAll("code.path")) {
    path.replaceWith(element("a", { href: urlOf(path.textContent) }, element("code", {}, path.textContent)));
  }
}

linkPaths(document);
