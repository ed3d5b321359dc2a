// The cards. A label is a list of cells, one for each of the form's columns.
const { subjects, cards, form, key } = data;
const isAudit = cards[0].suggested.length > 0;
let kept = { labels: {}, names: [] }; // What was entered, by the card's number, and added classes.
cards.forEach((card, number) => { card.number = number; });

function useStorage(action) {
  try {
    action();
  } catch {
    byId("unsaved").hidden = false;
  }
}

const restore = () => useStorage(() => { kept = JSON.parse(localStorage.getItem(key)) ?? kept; });
const labelOf = (card) => kept.labels[card.number] ?? card.given;
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const classNames = () => [...new Set([...form.names, ...kept.names])];

function keep() {
  useStorage(() => localStorage.setItem(key, JSON.stringify(kept)));
  showProgress();
}

// The labels that have the class lose it too.
function removeClass(name) {
  kept.names = kept.names.filter((each) => each !== name);
  for (const [number, [cell]] of Object.entries(kept.labels)) {
    const names = form.kind === "tags" ? JSON.parse(cell) : [cell];
    const others = names.filter((each) => each !== name);
    if (!names.includes(name)) continue;
    if (others.length) kept.labels[number] = [JSON.stringify(others)];
    else delete kept.labels[number];
  }
  keep();
  view.show();
}

function showProgress() {
  const buttons = kept.names.map((name) => make("button", { type: "button", onclick: () => removeClass(name) }, `Remove "${name}"`));
  byId("added").replaceChildren(...buttons);
  const verb = isAudit ? "changed" : "labelled";
  byId("progress").textContent = `${count(Object.keys(kept.labels).length)} of ${count(cards.length)} ${verb}`;
}

// Each editor makes the inputs for a label, and calls `enter` with the new cells. A file of labels
// can replace a given label but not remove it, so the audit offers no empty choice.
const editors = {
  class([cell], enter) {
    const options = classNames().map((name) => new Option(name, name));
    const select = make("select", { onchange: () => enter([select.value]) }, ...options);
    if (!isAudit) select.prepend(new Option("(no label)", ""));
    select.value = cell;
    return [make("label", {}, `${form.columns[0]} `, select)];
  },
  amounts(cells, enter) {
    const inputs = cells.map((value) => make("input", { value, size: 12 }));
    const problem = make("span", { className: "problem", role: "alert" });
    const check = () => {
      const amounts = inputs.map((input) => amountOf(input.value));
      const wrong = inputs[amounts.indexOf(null)];
      const isCleared = isAudit && !amounts.some(Boolean);
      problem.textContent = wrong
        ? `"${wrong.value}" is not kept. Write a number such as 1234.5, with no mark between thousands.`
        : isCleared ? "This node is left out of the download. Its given label stays until you delete it from its table." : "";
      return amounts.map((amount) => amount ?? "");
    };
    for (const input of inputs) input.oninput = () => enter(check());
    check();
    return [...inputs.map((input, at) => make("label", {}, `${form.columns[at]} `, input)), problem];
  },
  tags([cell], enter) {
    return checkboxes(cell ? JSON.parse(cell) : null, (tags) => enter([tags ? JSON.stringify(tags) : ""]));
  },
  flags(cells, enter) {
    const ticked = cells.some(Boolean) ? form.names.filter((_, at) => cells[at] === "1") : null;
    return checkboxes(ticked, (tags) => enter(form.names.map((name) => (tags ? `${+tags.includes(name)}` : ""))));
  },
};

// With a point for a decimal comma, or null. In 1,234 the comma could be either mark.
function amountOf(typed) {
  const text = typed.trim().replace("−", "-");
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) return null;
  const number = text.replace(",", ".");
  if (!/^([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)?$/i.test(number) || !Number.isFinite(+number)) return null;
  return number && String(+number);
}

// A node with none of the labels has an empty list, and one that was not labelled has null.
function checkboxes(ticked, enter) {
  const names = classNames();
  const boxes = names.map((name) => make("input", { type: "checkbox", checked: ticked?.includes(name) }));
  const none = make("input", { type: "checkbox", checked: ticked?.length === 0 });
  const all = [...boxes, none];
  for (const box of all) {
    box.onchange = () => {
      for (const other of box === none ? boxes : [none]) other.checked = false;
      const tags = names.filter((_, at) => boxes[at].checked);
      none.checked ||= isAudit && !tags.length;
      enter(tags.length || none.checked ? tags : null);
    };
  }
  return all.map((box, at) => make("label", {}, box, ` ${names[at] ?? "none of these"}`));
}

function entry(card, section) {
  const inputs = make("div", { className: "controls" });
  const accept = make("button", { className: "screen", hidden: !isAudit || isSame(card.given, card.suggested) });
  const mark = () => {
    section.classList.toggle("changed", card.number in kept.labels);
    accept.textContent = isSame(labelOf(card), card.suggested) ? "Keep the given label" : "Accept the correction";
  };
  const enter = (cells) => {
    if (isSame(cells, card.given)) delete kept.labels[card.number];
    else kept.labels[card.number] = cells;
    keep();
    mark();
  };
  const draw = () => inputs.replaceChildren(...editors[form.kind](labelOf(card), enter));
  accept.onclick = () => {
    enter(isSame(labelOf(card), card.suggested) ? card.given : card.suggested);
    draw();
  };
  draw();
  mark();
  return make("div", { className: "controls" }, inputs, accept);
}

function line([number, share, note]) {
  const [name, label, text] = subjects[number];
  const item = make("li", {}, make("b", {}, name));
  if (label) item.append(make("span", { className: "label" }, label));
  if (note) item.append(make("span", { className: "muted" }, note));
  if (share !== null) {
    const bar = make("span", { className: share < 0 ? "bar against" : "bar" });
    bar.style.width = `${4.7 * Math.abs(share)}rem`;
    item.prepend(make("span", { className: "share" }, make("span", {}, (share < 0 ? "" : "+") + percent(share)), bar));
  }
  if (text) item.append(make("div", { className: "muted" }, folded(text)));
  return item;
}

function section(card) {
  const [name, label, text] = subjects[card.subject];
  const lists = card.lists.map(([title, lines]) => make("div", {}, make("h3", {}, title), make("ul", {}, ...lines.map(line))));
  const own = [make("h2", {}, name), make("p", { className: form ? "muted" : "" }, card.verdict), make("p", { className: "text" }, text)];
  if (label && !form) own[1].append(` Labelled ${label}.`);
  const element = make("section", { className: "card" });
  if (form) element.append(make("div", { className: "side" }, make("div", {}, ...own, entry(card, element)), ...lists));
  else element.append(...own, make("div", { className: "side" }, ...lists));
  return element;
}

function download() {
  // As in cells.py: a spreadsheet would run a class that looks like a formula.
  const inert = (cell) => (/^(\s*[-+=@＋－＝＠]|[\t\r])/.test(cell) && Number.isNaN(+cell) ? `'${cell}` : cell);
  const labelled = cards.filter((card) => labelOf(card).some(Boolean));
  const rows = [[...form.keys, ...form.columns].map(inert), ...labelled.map((card) => [...card.keys, ...labelOf(card).map(inert)])];
  const text = rows.map((row) => row.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(",")).join("\r\n");
  const file = new Blob([`\ufeff${text}\r\n`], { type: "text/csv" });
  make("a", { href: URL.createObjectURL(file), download: form.file }).click();
}

if (form) restore();
const view = pager({
  size: 20,
  items: () => cards,
  textOf: (card) => [...subjects[card.subject], card.verdict].join(" "),
  keysOf: (card) => [subjects[card.subject][0], ...card.keys],
  draw: (shown) => byId("top").replaceChildren(...shown.map(section)),
});
if (form) {
  showProgress();
  byId("download").onclick = download;
  byId("adding").onsubmit = (event) => {
    event.preventDefault();
    const name = byId("name").value.trim();
    if (name && !classNames().includes(name)) kept.names.push(name);
    byId("name").value = "";
    keep();
    view.show();
  };
  const refresh = () => {
    restore();
    showProgress();
    view.show();
  };
  window.onstorage = refresh; // The same page is open in another tab,
  window.addEventListener("pageshow", (event) => event.persisted && refresh()); // or was, before Back.
}
