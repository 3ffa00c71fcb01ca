const all = (selector) => [...document.querySelectorAll(selector)];
const body = document.querySelector("tbody");
const rows = all("tbody tr");

function choose(layer, selector) {
  all(".chosen").forEach((element) => element.classList.remove("chosen"));
  all(`[data-layer="${layer}"]`).forEach((element) => element.classList.add("chosen"));
  document.querySelector(selector)?.scrollIntoView({ block: "center", inline: "nearest" });
}

function describe(boxes) {
  const texts = boxes.map((box) => box.querySelector("title").textContent);
  document.getElementById("details").textContent = texts.join("\n\n");
}

document.getElementById("graph").addEventListener("click", (event) => {
  const box = event.target.closest("g");
  if (box) {
    describe([box]);
    choose(box.dataset.layer, "tr.chosen");
  }
});

body.addEventListener("click", (event) => {
  choose(event.target.closest("tr").dataset.layer, "g.chosen");
  describe(all("g.chosen"));
});

all("th").forEach((heading, column) =>
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    all("th").forEach((each) => (each.ariaSort = null));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = (a, b) =>
      a.dataset.order ? a.dataset.order - b.dataset.order : b.textContent.localeCompare(a.textContent);
    body.append(...[...rows].sort((a, b) => sign * order(a.cells[column], b.cells[column])));
  }),
);

function filter() {
  const wanted = document.getElementById("filter").value.toLowerCase();
  rows.forEach((row) => (row.hidden = !row.textContent.toLowerCase().includes(wanted)));
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("count").textContent = `${shown} of ${rows.length}`;
}
document.getElementById("filter").addEventListener("input", filter);
filter();

document.getElementById("zoom").addEventListener("input", (event) => {
  for (const svg of all("svg")) {
    svg.style.width = `${(svg.viewBox.baseVal.width * event.target.value) / 100}px`;
    svg.style.height = "auto";
  }
});
