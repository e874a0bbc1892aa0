// Answers to the label queue's questions: in a grid, and beside single products on a rule's page.
//
// Markup:
//   [data-batch]     A grid whose questions are fixed until they are answered. They are pinned, and the
//                    server asks the next batch only when no pinned question is open.
//   [data-answered]  Inside a question that has an answer.

import { addItemAction, submitAction } from "./actions.js";
import { $ } from "./dom.js";
import { addClickAction } from "./input.js";
import { getItems, getTargetItems, pinItems, releaseItems } from "./items.js";

addItemAction(
  "[data-answer]",
  ({ dataset }, { seen }) => ["/api/answers", { label: dataset.answer, questions: Object.values(seen) }],
  { isDecision: true },
);

addClickAction("[data-inline-answer]", (button) => {
  const questions = [JSON.parse(button.closest("[data-question]").dataset.question)];
  return submitAction("/api/answers", { label: button.dataset.inlineAnswer, questions });
});

document.addEventListener("pagerendered", () => {
  if (!$("[data-batch]")) return;
  // A question that a colleague has answered is displayed once more, unless it is about to be answered.
  const targets = getTargetItems();
  const isKept = (item) => !$("[data-answered]", item) || targets.includes(item);
  pinItems(getItems().filter(isKept));
  releaseItems(getItems().filter((item) => !isKept(item)));
});
