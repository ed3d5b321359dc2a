// Cells are only ever set as text.
const SHOWN = 100;
const box = document.getElementById("search");
const data = document.getElementById("data");
const rows = data ? JSON.parse(data.textContent) : [];
const cards = [...document.querySelectorAll(".card")];
const texts = [...rows.map((row) => row.join(" ")), ...cards.map((card) => card.lastElementChild.textContent)]
  .map((text) => text.toLowerCase());

function search() {
  const query = box.value.trim().toLowerCase();
  const words = query.split(/\s+/);
  const matches = texts.map((text) => words.every((word) => text.includes(word)));
  cards.forEach((card, at) => { card.hidden = !matches[at]; });
  const count = matches.filter(Boolean).length;
  let found = `${count.toLocaleString("en")} found`;
  if (data) {
    const isId = (row) => row[0].toLowerCase() === query;
    const hits = rows.filter((row, at) => matches[at]).sort((a, b) => isId(b) - isId(a));
    const body = document.getElementById("rows");
    body.replaceChildren();
    for (const row of hits.slice(0, SHOWN)) {
      const line = body.insertRow();
      for (const cell of row) line.insertCell().textContent = cell;
    }
    if (count > SHOWN) found += `; the first ${SHOWN} are shown`;
  }
  document.getElementById("found").textContent = found;
}

box.addEventListener("input", search);
search();
