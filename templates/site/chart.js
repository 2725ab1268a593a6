// Shows a chart's value for one minute, on hover, touch or keyboard. The listeners are on the
// document, so they outlast a refresh of the page's content.
"use strict";

// The chart and the Unix time of the visible cursor, or null.
let activeCursor = null;

function showCursor(chart, seconds) {
  const { start, low, high } = chart.dataset;
  const readouts = chart.dataset.readouts.split("|");
  const index = Math.min(Math.max(Math.round((seconds - start) / 60), 0), readouts.length - 1);
  activeCursor = { chartId: chart.id, seconds: Number(start) + 60 * index };
  const time = new Date(1000 * activeCursor.seconds).toISOString().slice(11, 16);
  const text = `${time} UTC: ${readouts[index] || "no data"}`;
  const figure = chart.closest("figure");
  const line = figure.querySelector(".cursor-line");
  const position = `${(100 * (activeCursor.seconds - low)) / (high - low)}%`;
  line.setAttribute("x1", position);
  line.setAttribute("x2", position);
  line.setAttribute("visibility", "visible");
  figure.querySelector(".readout").textContent = text;
  chart.setAttribute("aria-valuenow", index);
  chart.setAttribute("aria-valuetext", text);
}

function hideCursor(chart) {
  const figure = chart.closest("figure");
  figure.querySelector(".cursor-line").setAttribute("visibility", "hidden");
  figure.querySelector(".readout").textContent = "";
  activeCursor = null;
}

function getCursorSeconds(chart) {
  return activeCursor?.chartId === chart.id ? activeCursor.seconds : Number(chart.dataset.high);
}

function addChartListener(type, listener) {
  document.addEventListener(type, (event) => {
    if (event.target.matches?.(".cursor")) listener(event.target, event);
  });
}

for (const type of ["pointerdown", "pointermove"]) {
  addChartListener(type, (chart, event) => {
    const box = chart.getBoundingClientRect();
    const { low, high } = chart.dataset;
    showCursor(chart, Number(low) + ((high - low) * (event.clientX - box.left)) / box.width);
  });
}
addChartListener("pointerout", (chart, event) => event.pointerType === "mouse" && hideCursor(chart));
addChartListener("focusin", (chart) => showCursor(chart, getCursorSeconds(chart)));
addChartListener("focusout", hideCursor);
addChartListener("keydown", (chart, event) => {
  const minutes = { ArrowLeft: -1, ArrowRight: 1, PageDown: -30, PageUp: 30, Home: -Infinity, End: Infinity }[event.key];
  if (!minutes) return;
  event.preventDefault();
  showCursor(chart, getCursorSeconds(chart) + 60 * minutes);
});
