// Theme, sorting, filters and charts. Every page can be read without it, less its charts.
"use strict";

const root = document.documentElement;
const assets = new URL(".", document.currentScript.src);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    return null; // browsers may deny storage to a page opened from a file
  }
}

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : prefersDark.matches;
  root.dataset.theme = dark ? "light" : "dark";
  withStorage((storage) => storage.setItem("warpboard-theme", root.dataset.theme));
  redrawCharts();
}

function sortKey(cell) {
  const { value } = cell.dataset;
  if (value === undefined) return cell.textContent.trim();
  return value === "" ? null : Number(value);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const current = heading.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : heading.dataset.sort === "descending";
  all("[aria-sort]", table).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const keyed = [...table.tBodies[0].rows].map((row) => [sortKey(row.cells[heading.cellIndex]), row]);
  keyed.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null); // unknown comes last
    const order = typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b;
    return descending ? -order : order;
  });
  table.tBodies[0].append(...keyed.map(([, row]) => row));
}

// A control's name is a data attribute of the rows that it filters.
function filter(group) {
  const controls = all("[name]", group).filter((control) => control.value);
  const fits = (row) =>
    controls.every(({ name, value, type }) =>
      type === "search"
        ? row.dataset[name].toLowerCase().includes(value.trim().toLowerCase())
        : row.dataset[name] === value,
    );
  const rows = all("tbody tr", document.getElementById(group.dataset.filters));
  rows.forEach((row) => (row.hidden = !fits(row)));
  const shown = rows.filter((row) => !row.hidden).length;
  group.querySelector("output").value = controls.length ? `${shown} of ${rows.length}` : "";
}

function unfold(button) {
  const folds = all(button.dataset.unfold);
  const open = folds.some((fold) => !fold.open);
  folds.forEach((fold) => (fold.open = open));
  button.textContent = open ? "Close all" : "Open all";
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source); // there is no clipboard over plain HTTP
    button.textContent = "Selected";
  }
}

function chartLayout(layout, colour) {
  const axis = {
    gridcolor: colour("rule"),
    zerolinecolor: colour("rule-strong"),
    fixedrange: true,
    automargin: true,
    ticklabelstandoff: 4,
    title: { standoff: 10, font: { size: 12 } },
  };
  const hoverlabel = {
    bgcolor: colour("surface"),
    bordercolor: colour("rule-strong"),
    font: { color: colour("ink") },
    namelength: -1,
  };
  const defaults = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("quiet") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 8, r: 16, t: 8, b: 8 },
    showlegend: false,
    dragmode: false,
    hoverlabel,
    xaxis: axis,
    yaxis: axis,
  };
  return { ...layout, template: { layout: defaults } };
}

// plotly.js is large, so only a page with a chart loads it, and only after the text is shown.
let plotly;
async function drawChart(element) {
  plotly ??= new Promise((onload) => {
    const src = new URL("plotly.js", assets);
    document.head.append(Object.assign(document.createElement("script"), { src, onload }));
  });
  await plotly;
  const colour = (name) => {
    element.style.color = `var(--${name})`;
    return getComputedStyle(element).color;
  };
  const { data, layout } = JSON.parse(element.dataset.figure, (key, value) =>
    key === "color" && typeof value === "string" ? colour(value) : value,
  );
  const options = { displayModeBar: false, responsive: true };
  await Plotly.react(element, data, chartLayout(layout, colour), options);
}

const redrawCharts = () => all("[data-figure]").forEach(drawChart);

const chosenTheme = withStorage((storage) => storage.getItem("warpboard-theme"));
if (chosenTheme) root.dataset.theme = chosenTheme;
root.classList.add("scripted");

prefersDark.addEventListener("change", redrawCharts);
addEventListener("DOMContentLoaded", redrawCharts);
addEventListener("pageshow", () => all("[data-filters]").forEach(filter));
addEventListener("input", ({ target }) => filter(target.closest("[data-filters]")));
addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  if (button.id === "theme") switchTheme();
  else if (button.dataset.unfold) unfold(button);
  else if (button.dataset.copy) copy(button);
  else sortBy(button.closest("th"));
});
