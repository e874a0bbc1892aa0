// Decisions, scores and comments on rules and chains, verdicts on links, and the links to remove.

import { addItemAction, enqueueItemAction, submitAction } from "./actions.js";
import { addDelegatedListener, isCompositionKey } from "./dom.js";
import { addClickAction } from "./input.js";
import { sendPost } from "./page.js";

const mapValues = (object, callback) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, callback(value)]));

function buildSeenRules(seen) {
  return {
    revisions: mapValues(seen, ({ revision }) => revision),
    metrics: mapValues(seen, ({ metrics }) => metrics),
  };
}

addItemAction(
  "[data-decide]",
  ({ dataset }, { seen }) => ["/api/decide", { choice: dataset.decide, ...buildSeenRules(seen) }],
  { isDecision: true },
);

addItemAction("[data-score]", ({ dataset }, { ids, seen }) => {
  const subjects = dataset.subject === "chains" ? { chains: ids } : { rules: Object.keys(seen) };
  return ["/api/score", { score: Number(dataset.score), ...subjects, ...buildSeenRules(seen) }];
});

addDelegatedListener("keydown", "#comment", (field, event) => {
  if (event.key !== "Enter" || isCompositionKey(event)) return;
  event.preventDefault();
  field.blur();
  enqueueItemAction(({ ids, seen, comment }) => {
    // The keys of a mapping are its rules. A chain has none.
    const items = Object.keys(seen).length ? Object.keys(seen) : ids;
    return comment.trim() && ["/api/comment", { items }];
  });
});

addClickAction("[data-verdict]", (button) => {
  const { product, scene, revision } = button.closest("tr").dataset;
  const link = { product: JSON.parse(product), scene, revision: Number(revision) };
  return submitAction("/api/link", { ...link, verdict: button.dataset.verdict });
});

addClickAction("[data-removals]", async ({ dataset }) => {
  const response = await sendPost("/api/removals", { rules: dataset.removals.split(" ") });
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: "links-to-remove.csv" }).click();
  URL.revokeObjectURL(href);
});
