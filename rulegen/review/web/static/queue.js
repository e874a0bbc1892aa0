// The queue's filters, and the metrics of a scene with the selected rules.

import { $, addDelegatedListener, parseHtml, showToast } from "./dom.js";
import { enqueueTask } from "./input.js";
import { getSeenKeys, getSelectedItems } from "./items.js";
import { loadPage, sendPost } from "./page.js";

let requestedQuery;
let latestMetricsRequestId = 0;

/** Loads the list that `form` selects. Of the changes made during a request, only the last is loaded. */
function applyFilters(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  requestedQuery = query;
  enqueueTask(() => {
    if (query !== requestedQuery) return;
    return loadPage(`${form.getAttribute("action")}?${query}`, { pushHistory: false, keepsFocus: true });
  });
}

addDelegatedListener("input", "[data-filters] input", (input, event) => {
  if (!event.isComposing) applyFilters(input.form);
});
addDelegatedListener("compositionend", "[data-filters] input", (input) => applyFilters(input.form));
addDelegatedListener("change", "[data-filters] select", (select) => {
  select.blur();
  applyFilters(select.form);
});
addDelegatedListener("submit", "[data-filters]", (_form, event) => {
  event.preventDefault();
  document.activeElement.blur();
});

async function updateSceneMetrics(panel) {
  const rules = getSeenKeys(getSelectedItems());
  if (rules.join(" ") === (panel.dataset.rules ?? "")) return;
  panel.dataset.rules = rules.join(" ");
  panel.ariaBusy = "true";
  const requestId = ++latestMetricsRequestId;
  const html = await (await sendPost("/api/scene-metrics", { scene: panel.dataset.scene, rules })).text();
  if (requestId !== latestMetricsRequestId) return;
  panel.replaceChildren(...parseHtml(html).body.childNodes);
  panel.ariaBusy = "false";
}

document.addEventListener("targetchanged", () => {
  const panel = $("#scene-metrics");
  if (panel) updateSceneMetrics(panel).catch((error) => showToast(error.message, { isError: true }));
});
