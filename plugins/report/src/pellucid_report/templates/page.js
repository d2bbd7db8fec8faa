// Draws the charts, and runs the threshold, the choice of a feature and the list of rows.
// Users' text is only ever set as textContent. That in the charts was escaped when they were made.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const percent = (share) => (Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "no share");
const count = (number) => number.toLocaleString("en");

const AXIS = { automargin: true, fixedrange: true, gridcolor: "#e8ecf1", zerolinecolor: "#b5bec9", title: { standoff: 8 } };
const TEMPLATE = {
  layout: {
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
    title: { font: { size: 14 }, x: 0.01 },
    margin: { l: 10, r: 10, t: 48, b: 10 },
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom" },
    hovermode: "closest",
    xaxis: AXIS,
    yaxis: AXIS,
  },
  data: {
    waterfall: [{ increasing: { marker: { color: "#d62728" } }, decreasing: { marker: { color: "#1f77b4" } }, connector: { line: { width: 1, color: "#aaa" } } }],
  },
};

function plot(element, chart) {
  return Plotly.react(element, chart.data, { template: TEMPLATE, ...chart.layout }, { displayModeBar: false, responsive: true });
}

// A chart is drawn when it is first needed, so that the page opens at once.
function draw(element) {
  if (!element.data && element.offsetParent) {
    plot(element, data.charts[element.dataset.chart]);
    element.dispatchEvent(new Event("drawn"));
  }
}

function startCharts() {
  const charts = document.querySelectorAll(".chart");
  const drawNear = (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target));
  const observer = new IntersectionObserver(drawNear, { rootMargin: "300px" });
  charts.forEach((chart) => observer.observe(chart));
  addEventListener("beforeprint", () => {
    document.body.style.setProperty("--drawn-width", `${document.body.offsetWidth}px`);
    charts.forEach(draw);
  });
}

function startThreshold() {
  const roc = document.querySelector('[data-name="roc"]');
  const update = () => {
    const step = Number(byId("threshold").value);
    const counts = data.thresholds[byId("threshold-class").selectedIndex];
    const threshold = counts.thresholds[step].toFixed(2);
    const found = counts.true_positives[step];
    const falseAlarms = counts.false_positives[step];
    const accuracy = (found + counts.negatives - falseAlarms) / (counts.positives + counts.negatives);
    byId("threshold-value").textContent = threshold;
    byId("threshold-outcome").textContent =
      `That finds ${count(found)} of ${count(counts.positives)} (${percent(found / counts.positives)}), ` +
      `with ${count(falseAlarms)} false alarms among the ${count(counts.negatives)} others. ` +
      (found + falseAlarms ? `It is right on ${percent(found / (found + falseAlarms))} of those that it picks, and ` : "It is right ") +
      `on ${percent(accuracy)} of all.`;
    if (roc.data) {
      const place = { x: falseAlarms / counts.negatives, y: found / counts.positives };
      Plotly.relayout(roc, { annotations: [{ ...place, text: threshold, ax: 28, ay: 22, arrowhead: 6 }] });
    }
  };
  byId("threshold-box").addEventListener("input", update);
  roc.addEventListener("drawn", update);
  update();
}

function startFeatures() {
  const choice = byId("feature");
  const panels = document.querySelectorAll(".panel");
  const show = () => {
    panels.forEach((panel, number) => (panel.hidden = number !== choice.selectedIndex));
    panels[choice.selectedIndex].querySelectorAll(".chart").forEach(draw);
  };
  choice.addEventListener("change", show);
  const ranking = document.querySelector('[data-name="ranking"]');
  ranking?.addEventListener("drawn", () =>
    ranking.on("plotly_click", (click) => {
      choice.selectedIndex = click.points[0].pointIndex;
      show();
      byId("feature-box").scrollIntoView({ block: "nearest" });
    }),
  );
}

const PAGE_ROWS = 10;
const ORDERS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };
const CONDITION = /^(.+?)\s*(<=|>=|!=|==|<|>|=)\s*(.+)$/;

// "age > 40" and "town = York" test one column. Anything else is an ID, or failing that a part of any cell.
function testOf(query, columns) {
  const [, name, sign, wanted] = query.match(CONDITION) ?? [];
  const column = columns.find((candidate) => candidate.name.toLowerCase() === name);
  const asNumber = (text) => Number(text.replaceAll(",", ""));
  if (column && sign in ORDERS) return (row) => ORDERS[sign](asNumber(column.cells[row]), asNumber(wanted));
  if (column) return (row) => (column.cells[row].toLowerCase() === wanted) !== (sign === "!=");
  const hasId = (row) => columns[0].cells[row].toLowerCase() === query;
  if (columns[0].cells.some((_, row) => hasId(row))) return hasId;
  return (row) => columns.some(({ cells }) => cells[row].toLowerCase().includes(query));
}

function whyNoMatch(conditions, columns) {
  const names = conditions.map((condition) => condition.match(CONDITION)?.[1]);
  const unknown = names.find((name) => name && !columns.some((column) => column.name.toLowerCase() === name));
  return unknown ? `The list has no column "${unknown}".` : `None of the ${count(columns[0].cells.length)} listed rows matches.`;
}

function button(text, onClick) {
  const element = Object.assign(document.createElement("button"), { type: "button", textContent: text });
  element.addEventListener("click", onClick);
  return element;
}

function startRows() {
  const { columns, wrong, waterfalls } = data.rows;
  const list = byId("list");
  const order = columns[0].cells.map((_, row) => row);
  let first = 0;
  let chosen = null;

  const choose = (row) => {
    chosen = row;
    for (const line of list.tBodies[0].rows) line.setAttribute("aria-current", Number(line.dataset.row) === row);
    if (!waterfalls) return;
    byId("row-box").hidden = false;
    byId("row-name").textContent = `${columns[0].name} ${columns[0].cells[row]}: ${columns[1].name} ${columns[1].cells[row]}`;
    byId("row-chart").style.height = `${waterfalls[row].layout.height}px`;
    plot(byId("row-chart"), waterfalls[row]);
  };

  const show = (start) => {
    const query = byId("search").value.toLowerCase();
    const alternatives = query.split(" or ").map((part) => part.split(" and ").map((condition) => condition.trim()));
    const tests = alternatives.map((conditions) => conditions.map((condition) => testOf(condition, columns)));
    const isWanted = (row) => tests.some((all) => all.every((test) => test(row)));
    const matches = order.filter((row) => isWanted(row) && (!byId("mistakes").checked || wrong[row]));
    first = start;
    const shown = matches.slice(first, first + PAGE_ROWS);
    list.tBodies[0].replaceChildren();
    for (const row of shown) {
      const line = list.tBodies[0].insertRow();
      line.dataset.row = row;
      line.classList.toggle("wrong", Boolean(wrong?.[row]));
      line.setAttribute("aria-current", row === chosen);
      line.insertCell().append(button(columns[0].cells[row], () => choose(row)));
      for (const { cells } of columns.slice(1)) line.insertCell().textContent = cells[row];
    }
    byId("matches").textContent = shown.length ? `${first + 1} to ${first + shown.length} of ${count(matches.length)}` : whyNoMatch(alternatives.flat(), columns);
    byId("earlier").disabled = first === 0;
    byId("later").disabled = first + PAGE_ROWS >= matches.length;
    if (matches.length === 1) choose(matches[0]);
  };

  const sortBy = (column, heading) => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const isMissing = (row) => Number(column.cells[row] === "missing");
    order.sort((a, b) => isMissing(a) - isMissing(b) || sign * (column.ranks[a] - column.ranks[b]));
    show(0);
  };

  for (const column of columns) {
    const heading = list.tHead.rows[0].appendChild(document.createElement("th"));
    heading.append(button(column.name, () => sortBy(column, heading)));
  }
  byId("mistakes-label").hidden = !wrong;
  byId("search").addEventListener("input", () => show(0));
  byId("mistakes").addEventListener("change", () => show(0));
  byId("earlier").addEventListener("click", () => show(first - PAGE_ROWS));
  byId("later").addEventListener("click", () => show(first + PAGE_ROWS));
  sortBy(columns[0], list.tHead.rows[0].cells[0]);
}

if (byId("threshold")) startThreshold();
if (byId("feature")) startFeatures();
if (byId("list")) startRows();
startCharts();
