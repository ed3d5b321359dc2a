// The table of predictions. A column's kind is "name", "choice", "share", "amount" or "prose".
const { columns } = data;
place.wanted ??= {}; // By column, the value that a row must have.
const alphabet = new Intl.Collator("en", { numeric: true });
const digits = (value) => (Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });
const formats = { share: percent, amount: (value) => value.toLocaleString("en", digits(value)), prose: folded };
let rows = data.rows;

function cell(value, at) {
  const [name, kind] = columns[at];
  const element = make("td", { className: kind }, value === null ? "" : (formats[kind] ?? String)(value));
  element.dataset.name = name;
  return element;
}

function sort([at, sign]) {
  [...byId("table").tHead.rows[0].cells].forEach((heading, column) => {
    heading.ariaSort = column !== at ? null : sign > 0 ? "ascending" : "descending";
  });
  const compare = (a, b) => (typeof a === "number" ? a - b : alphabet.compare(a, b));
  const filled = data.rows.filter((row) => row[at] !== null).sort((a, b) => sign * compare(a[at], b[at]));
  rows = filled.concat(data.rows.filter((row) => row[at] === null));
}

function sortBy(at) {
  place.order = [at, place.order?.[0] === at ? -place.order[1] : 1];
  sort(place.order);
  view.search();
}

function filter(name, at) {
  const values = [...new Set(data.rows.map((row) => row[at]))].sort(alphabet.compare);
  const options = values.map((value) => new Option(value ?? "(none)"));
  const select = make("select", { name }, new Option("(all)"), ...options);
  if (at in place.wanted) select.selectedIndex = values.indexOf(place.wanted[at]) + 1;
  select.onchange = () => {
    if (select.selectedIndex) place.wanted[at] = values[select.selectedIndex - 1];
    else delete place.wanted[at];
    view.search();
  };
  return make("label", {}, `${name} `, select);
}

columns.forEach(([name, kind], at) => {
  const heading = make("th", { className: kind }, make("button", { onclick: () => sortBy(at) }, name));
  byId("table").tHead.rows[0].append(heading);
  if (kind === "choice") byId("filters").append(filter(name, at));
});
if (place.order) sort(place.order);

const view = pager({
  size: 50,
  items: () => rows.filter((row) => Object.entries(place.wanted).every(([at, value]) => row[at] === value)),
  textOf: (row) => row.filter((value) => typeof value === "string").join(" "),
  keysOf: (row) => row.filter((_, at) => columns[at][1] === "name"),
  draw: (shown) => byId("rows").replaceChildren(...shown.map((row) => make("tr", {}, ...row.map(cell)))),
});
