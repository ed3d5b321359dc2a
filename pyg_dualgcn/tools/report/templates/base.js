"use strict";
const START = 160; // Characters of a folded text.
const PRINTED = 200;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;

// Every element is made here, and a string among the children only ever becomes text.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function folded(text) {
  if (text.length <= START) return text;
  const start = make("span", { className: "start" }, `${text.slice(0, START)}…`);
  const summary = make("summary", {}, start, make("span", { className: "less" }, "Show less"));
  return make("details", {}, summary, make("div", { className: "text" }, text));
}

// Searches and pages the `items()`, and passes those on the page to `draw`.
function pager({ size, items, textOf, idOf, draw }) {
  const texts = new Map();
  let found = [];
  let first = 0;

  function show(length = size) {
    const shown = found.slice(first, first + length);
    draw(shown);
    const range = `Showing ${count(first + 1)}–${count(first + shown.length)} of ${count(found.length)}`;
    byId("found").textContent = found.length ? range : "Nothing matches";
    byId("previous").ariaDisabled = first === 0;
    byId("next").ariaDisabled = first + size >= found.length;
  }

  function search() {
    const query = byId("search").value.trim().toLowerCase();
    const words = query.split(/\s+/);
    const matches = (item) => {
      if (!texts.has(item)) texts.set(item, textOf(item).toLowerCase());
      return words.every((word) => texts.get(item).includes(word));
    };
    const isId = (item) => idOf(item).toLowerCase() === query;
    found = query ? items().filter(matches).sort((a, b) => isId(b) - isId(a)) : items();
    first = 0;
    show();
  }

  for (const [id, step] of [["previous", -size], ["next", size]]) {
    byId(id).onclick = () => {
      if (byId(id).ariaDisabled === "true") return;
      first += step;
      show();
      byId("top").focus({ preventScroll: true });
      byId("top").scrollIntoView();
    };
  }
  byId("search").oninput = search;
  window.onbeforeprint = () => show(PRINTED);
  window.onafterprint = () => show();
  search();
  return { search, show };
}
