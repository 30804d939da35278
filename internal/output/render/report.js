const search = document.getElementById("search");
if (search) {
  const rows = Array.from(document.querySelectorAll(".keys tbody tr"));
  const count = document.getElementById("count");
  let texts;
  document.getElementById("searchbar").hidden = false;
  search.addEventListener("input", () => {
    texts ??= rows.map((row) => Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase());
    const wanted = search.value.toLowerCase();
    let matches = 0;
    rows.forEach((row, i) => {
      row.hidden = !texts[i].includes(wanted);
      matches += row.hidden ? 0 : 1;
    });
    for (const piece of document.querySelectorAll(".keys")) {
      piece.hidden = !piece.querySelector("tr:not([hidden])");
    }
    count.textContent = matches + " of " + rows.length;
  });
}
