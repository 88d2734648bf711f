// Sorts and filters tables. Both go over all rows, of which the page shows the first.

const ROWS_AT_A_TIME = 100;
const collator = new Intl.Collator("en", { numeric: true });

// What a cell sorts by: a number, a text, or null for a blank.
function sortKey(value) {
  if (value === null || value === "") return null;
  return Number.isNaN(Number(value)) ? value : Number(value);
}

// Numbers come before text, and blanks last, whichever the direction.
function compareKeys(a, b, direction) {
  if (a === b) return 0;
  if (a === null || b === null) return a === null ? 1 : -1;
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
}

// Each of `rows` has its `keys`, by column. `redraw` is called once they are in their new order.
function makeSortable(table, rows, redraw) {
  const headers = [...table.tHead.rows[0].cells];
  for (const [column, header] of headers.entries()) {
    const button = element("button", {}, header.textContent);
    if (!header.textContent) button.setAttribute("aria-label", "Name");
    header.replaceChildren(button);
    button.onclick = () => {
      const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headers) other.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      rows.sort((a, b) => compareKeys(a.keys[column], b.keys[column], direction));
      redraw();
      table.parentElement.scrollTop = 0;
    };
  }
}

// After its name, a row of a search's table has cells such as "1,234 [1,100, 1,368] (n = 5)".
function headlineKey(cell) {
  const text = cell.textContent;
  if (text.startsWith("n/a")) return null;
  const leading = parseFloat(text.replaceAll(",", "").replace("−", "-"));
  return cell.cellIndex === 0 || Number.isNaN(leading) ? sortKey(text) : leading;
}

function startHeadline(table) {
  const body = table.tBodies[0];
  const rows = [...body.rows].map((row) => ({ row, keys: [...row.cells].map(headlineKey) }));
  makeSortable(table, rows, () => body.append(...rows.map(({ row }) => row)));
}

function cellText(column, value) {
  if (value === null) return "";
  return column.is_float ? numberText(Number(value)) : value;
}

// In a table with a row for each run, the seed opens that run.
function rowElement(names, texts) {
  const cells = texts.map((text) => element("td", {}, text));
  if (["env", "agent", "seed"].every((name, at) => names[at] === name)) {
    const [env, agent, seed] = texts;
    const onclick = () => openRun(env, agent, seed, view.tag);
    const button = element("button", { className: "open-run", onclick }, seed);
    button.setAttribute("aria-label", `Open the run of ${agent} on ${env} with seed ${seed}`);
    cells[2].replaceChildren(button);
  }
  return element("tr", {}, ...cells);
}

async function startTable(section) {
  const columns = await unpackJson(section.dataset.element);
  const names = columns.map((column) => column.name);
  const rows = columns[0].values.map((_, at) => ({
    keys: columns.map((column) => sortKey(column.values[at])),
    texts: columns.map((column) => cellText(column, column.values[at])),
  }));
  const [table, filter, count, more] = ["table", "input", "output", ".more"].map((part) => section.querySelector(part));
  let limit = ROWS_AT_A_TIME;

  function redraw() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matching = rows.filter(({ texts }) => {
      const line = texts.join(" ").toLowerCase();
      return words.every((word) => line.includes(word));
    });
    const shown = matching.slice(0, limit);
    table.tBodies[0].replaceChildren(...shown.map(({ texts }) => rowElement(names, texts)));
    count.value = `Showing ${shown.length.toLocaleString("en")} of ${matching.length.toLocaleString("en")}`;
    more.hidden = shown.length === matching.length;
  }

  table.tHead.append(element("tr", {}, ...names.map((name) => element("th", { scope: "col" }, name))));
  makeSortable(table, rows, redraw);
  filter.oninput = redraw;
  more.onclick = () => {
    limit = Math.min(2 * limit, limit + 10 * ROWS_AT_A_TIME);
    redraw();
  };
  redraw();
}

for (const table of document.querySelectorAll("table.sortable")) startHeadline(table);
for (const section of document.querySelectorAll("details[data-element]")) {
  if (section.open) startTable(section);
  else section.addEventListener("toggle", () => startTable(section), { once: true });
}
