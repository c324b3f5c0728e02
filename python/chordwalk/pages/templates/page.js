"use strict";

// Only the rows on show are in the document, so a table of any length stays quick.
function enliven(box) {
  const { rows, ranks } = JSON.parse(box.querySelector("script").textContent);
  const step = Number(box.dataset.step);
  const search = box.querySelector("input");
  const more = box.querySelector(".more");
  const headings = [...box.querySelectorAll("th")];
  const texts = rows.map((row) => row.join("\n").toLowerCase());
  const collator = new Intl.Collator(undefined, { numeric: true });
  let order = [...rows.keys()];
  let limit = step;

  function rowElement(index) {
    const row = document.createElement("tr");
    rows[index].forEach((text, column) => {
      const cell = row.insertCell();
      cell.textContent = text;
      cell.className = headings[column].className;
    });
    return row;
  }

  function show() {
    const wanted = search.value.trim().toLowerCase();
    const found = order.filter((index) => texts[index].includes(wanted));
    const body = document.createElement("tbody");
    for (const index of found.slice(0, limit)) body.append(rowElement(index));
    box.querySelector("tbody").replaceWith(body);
    const [shown, all] = [body.rows.length, found.length].map((n) => n.toLocaleString("en"));
    box.querySelector("output").value = `${shown} of ${all} ${wanted ? "matching " : ""}rows`;
    more.hidden = found.length <= limit;
  }

  // A third click brings back the report's own order. Missing values, of rank 0, always come last.
  function sortBy(column) {
    const next = { null: "ascending", ascending: "descending" }[
      headings[column].getAttribute("aria-sort")
    ];
    const sign = next === "ascending" ? 1 : -1;
    const rank = ranks[column];
    for (const heading of headings) heading.removeAttribute("aria-sort");
    order = [...rows.keys()];
    if (next) {
      headings[column].setAttribute("aria-sort", next);
      order.sort((a, b) =>
        rank
          ? !rank[a] - !rank[b] || sign * (rank[a] - rank[b])
          : sign * collator.compare(rows[a][column], rows[b][column]),
      );
    }
    show();
  }

  headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(column)));
  search.hidden = rows.length <= step;
  search.addEventListener("input", () => {
    limit = step;
    show();
  });
  more.addEventListener("click", () => {
    limit *= 5;
    show();
  });
  show();
}

document.querySelectorAll(".table").forEach(enliven);
