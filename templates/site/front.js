// Refreshes an open front page, and marks it when it is out of date. Only the browser's clock is
// used, so the warning appears even when the service is down.

// An open page keeps its script across upgrades, so the names of the data attributes are fixed:
// `written` (write time), `moment` (forecast as-of time) and `life` (maximum age), all in seconds.

const REFRESH_INTERVAL_SECONDS = 15;
const FETCH_TIMEOUT_SECONDS = 10;
// The service rewrites the page at least once a minute.
const MAX_UNCHANGED_SECONDS = 180;
const FOCUSABLE = "a, input, summary, [tabindex]";

// The title as the service wrote it, without any warning.
let pageTitle = document.title;
let hasRefreshFailed = false;
let changedAtSeconds = Date.now() / 1000;

// Must match `rendering.formatting.format_age`.
function formatAge(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 120) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
}

function updateStaleness() {
  const panel = document.getElementById("now");
  // Clamp to the write time, so that a slow browser clock cannot understate the forecast's age.
  const now = Math.max(Date.now() / 1000, panel.dataset.written);
  const ageElement = document.getElementById("age");
  if (ageElement) {
    const forecastAgeSeconds = now - ageElement.dataset.moment;
    ageElement.textContent = formatAge(forecastAgeSeconds);
    panel.classList.toggle("is-stale", forecastAgeSeconds > ageElement.dataset.life);
  }
  const unchangedSeconds = Date.now() / 1000 - changedAtSeconds;
  const pageAgeSeconds = Math.max(now - panel.dataset.written, unchangedSeconds);
  const isStale = pageAgeSeconds > panel.dataset.life || unchangedSeconds > MAX_UNCHANGED_SECONDS;
  if (!isStale && !hasRefreshFailed) return;

  const alarm = document.getElementById("alarm");
  const cause = hasRefreshFailed ? "No connection to the service. " : "";
  const text = `${cause}This page is stale: it was last updated ${formatAge(pageAgeSeconds)} ago, and does not show the Sun now.`;
  // Assigning the same text would make a screen reader repeat the alert.
  if (alarm.textContent !== text) alarm.textContent = text;
  alarm.hidden = false;
  panel.classList.add("is-outdated");
  for (const status of panel.querySelectorAll(".tile .status")) status.textContent = "Out of date";
  document.title = `⚠ ${hasRefreshFailed ? "OFFLINE" : "STALE"} · ${pageTitle}`;
}

function restoreChoices() {
  for (const input of document.querySelectorAll("input")) {
    const choice = sessionStorage.getItem(input.name || input.id);
    if (choice === input.id) input.checked = true;
    else if (choice === "") input.checked = false;
  }
}

// Replace the content, keeping the reader's choices, focus and chart cursor.
function replaceContent(newDocument) {
  const focused = document.activeElement;
  const cursor = activeCursor;
  const isSameControl = (element) => element.id === focused.id && element.getAttribute("href") === focused.getAttribute("href");
  const focusIndex = [...document.querySelectorAll(FOCUSABLE)].filter(isSameControl).indexOf(focused);
  const { scrollY } = window;
  document.querySelector(".page").replaceWith(newDocument.querySelector(".page"));
  document.title = pageTitle = newDocument.title;
  restoreChoices();
  window.scrollTo({ top: scrollY });
  [...document.querySelectorAll(FOCUSABLE)].filter(isSameControl)[focusIndex]?.focus({ preventScroll: true });
  const chart = cursor && document.getElementById(cursor.chartId);
  if (chart) showCursor(chart, cursor.seconds);
}

async function refreshPage() {
  if (location.protocol === "file:") return location.reload();
  const current = document.getElementById("now").dataset;
  try {
    const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(1000 * FETCH_TIMEOUT_SECONDS) });
    const newDocument = new DOMParser().parseFromString(await response.text(), "text/html");
    const fetched = newDocument.getElementById("now")?.dataset;
    if (!response.ok || !fetched) throw new Error(`status=${response.status}: not the front page`);
    if (fetched.renderer !== current.renderer) return location.reload();
    if (fetched.written !== current.written) changedAtSeconds = Date.now() / 1000;
    if (fetched.written !== current.written || hasRefreshFailed) replaceContent(newDocument);
    hasRefreshFailed = false;
  } catch {
    // Keep the current page, marked as stale: a reload would show the browser's error page.
    hasRefreshFailed = true;
  }
  updateStaleness();
}

updateStaleness();
setInterval(refreshPage, 1000 * (location.protocol === "file:" ? 60 : REFRESH_INTERVAL_SECONDS));
document.addEventListener("visibilitychange", () => document.hidden || refreshPage());
document.addEventListener("change", ({ target }) => sessionStorage.setItem(target.name || target.id, target.checked ? target.id : ""));
restoreChoices();
