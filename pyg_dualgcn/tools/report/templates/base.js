"use strict";
const START = 160; // Characters of a folded text.
const PRINTED = 200;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const count = (number) => number.toLocaleString("en");
const DATES = /\d{4}-\d\d-\d\d([ t]\d\d:[\d:.]+)?/g;
const place = { query: "", first: 0, ...history.state }; // What is shown. It outlasts Back and a reload.
const percent = (share) => `${(100 * share).toFixed(1)}%`;

// Every element is made here, and a string among the children only ever becomes text.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  // Or after Back, the browser would put the values that it remembers into other nodes' controls.
  if (tag === "input" || tag === "select") element.setAttribute("autocomplete", "off");
  element.append(...children);
  return element;
}

function folded(text) {
  if (text.length <= START) return text;
  const start = make("span", { className: "start" }, `${text.slice(0, START)}…`);
  const summary = make("summary", {}, start, make("span", { className: "less" }, "Show less"));
  return make("details", {}, summary, make("div", { className: "text" }, text));
}

// Searches and pages the `items()`, and passes those on the page to `draw`. An item that has the
// query among its `keysOf` comes first, and then one that has it as a whole word.
function pager({ size, items, textOf, keysOf, draw }) {
  const texts = new Map();
  let found = [];

  function show(length = size) {
    const { first } = place;
    const shown = found.slice(first, first + length);
    draw(shown);
    const range = `${count(first + 1)}–${count(first + shown.length)} of ${count(found.length)}`;
    byId("found").textContent = found.length ? `Showing ${range}` : "Nothing matches";
    const whole = found.length < (data.rows ?? data.cards).length ? " that match the search or the filters" : "";
    byId("printed").textContent = found.length ? `This print has ${range}${whole}.` : "";
    byId("previous").ariaDisabled = first === 0;
    byId("next").ariaDisabled = first + size >= found.length;
    try {
      history.replaceState(place, "");
    } catch {} // Safari limits how often.
  }

  function search(first = 0) {
    const query = place.query.trim().toLowerCase();
    const words = query.split(/\s+/);
    const matches = (item) => {
      if (!texts.has(item)) texts.set(item, textOf(item).toLowerCase());
      const text = texts.get(item); // A bare number is not looked for in dates.
      return words.every((word) => text.includes(word) && (/\D/.test(word) || text.replace(DATES, "").includes(word)));
    };
    found = items();
    if (query) {
      const isWord = (item) => texts.get(item).split(/[\s(),·]+/).includes(query);
      const rank = (item) => keysOf(item).findIndex((key) => key?.toLowerCase() === query) + 1 || 100 - isWord(item);
      const ranked = found.filter(matches).map((item) => [rank(item), item]);
      found = ranked.sort(([a], [b]) => a - b).map(([, item]) => item);
    }
    place.first = first < found.length ? first : 0;
    show();
  }

  for (const [id, step] of [["previous", -size], ["next", size]]) {
    byId(id).onclick = () => {
      if (byId(id).ariaDisabled === "true") return;
      place.first += step;
      show();
      byId("top").focus({ preventScroll: true });
      byId("top").scrollIntoView();
    };
  }
  byId("search").oninput = () => {
    place.query = byId("search").value;
    search();
  };
  window.onbeforeprint = () => show(PRINTED);
  window.onafterprint = () => show();
  window.onpageshow = () => { byId("search").value = place.query; };
  search(place.first);
  return { search, show };
}
