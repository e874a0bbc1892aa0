// The rule editor's completion and live preview, and the import form.

import { submitAction } from "./actions.js";
import { $, $$, addDelegatedListener, isCompositionKey, parseHtml, showToast } from "./dom.js";
import { addClickAction, enqueueTask } from "./input.js";
import { loadTabValue, saveTabValue, sendPost } from "./page.js";

const DEBOUNCE_DELAY_MS = 80;

const getPairFields = () => $$("#editor [name=pair]");
const getOptions = () => $$("#completions [role=option]");
const getMarkedOption = () => $("#completions [aria-selected=true]");
let debounceTimer;
let latestPreviewRequestId = 0;
let latestCompletionRequestId = 0;

function readDraft(excludedField) {
  const form = $("#editor");
  const pairs = getPairFields()
    .filter((field) => field !== excludedField)
    .map((field) => field.value);
  return { scene: form.scene.value, pairs, original: form.dataset.original ?? null };
}

// A draft is kept for its tab, reviewer and URL until it is saved or discarded.
const getDraftName = () => `draft${location.search}`;
const storeDraft = () => saveTabValue(getDraftName(), readDraft());

function restoreDraft() {
  const draft = loadTabValue(getDraftName());
  if (!draft || JSON.stringify(draft) === JSON.stringify(readDraft())) return;
  const { scene, pairs } = draft;
  $("#editor").scene.value = scene;
  getPairFields().forEach((field, index) => (field.value = pairs[index] ?? ""));
  $("#restored").hidden = false;
}

const showError = (error) => showToast(error.message, { isError: true });
const parseFragment = async (response) => parseHtml(await response.text()).body.childNodes;

async function updatePreview() {
  const requestId = ++latestPreviewRequestId;
  const nodes = await parseFragment(await sendPost("/api/preview", readDraft()));
  if (requestId !== latestPreviewRequestId || !$("#preview")) return;
  $("#preview").replaceChildren(...nodes);
  $("#preview").ariaBusy = "false";
}

function createListItem(...texts) {
  const item = document.createElement("li");
  texts.forEach((text, index) => {
    item.appendChild(document.createElement(index ? "span" : "bdi")).textContent = text;
  });
  return item;
}

async function updateCompletions(field) {
  const requestId = ++latestCompletionRequestId;
  const completions = await (
    await sendPost("/api/complete", { ...readDraft(field), text: field.value })
  ).json();
  // A late response must not replace the list in which the writer has marked an option.
  if (requestId !== latestCompletionRequestId || document.activeElement !== field || getMarkedOption()) return;
  const list = $("#completions");
  const items = completions.map(({ text, products, confidence }, index) =>
    Object.assign(createListItem(text, products, confidence), { role: "option", id: `option-${index}` }),
  );
  list.replaceChildren(createListItem("", list.dataset.products, list.dataset.confidence), ...items);
  field.closest("label").after(list);
  list.hidden = !completions.length;
  field.ariaExpanded = String(!list.hidden);
}

function closeCompletions() {
  latestCompletionRequestId++;
  $("#completions").hidden = true;
  $("#completions").replaceChildren();
  getPairFields().forEach((field) => {
    field.ariaExpanded = "false";
    field.removeAttribute("aria-activedescendant");
  });
}

/** Shows the next empty field, and schedules the preview and the completions of `field`. */
function handleFieldChange(field) {
  const lastFilledIndex = getPairFields().findLastIndex((pairField) => pairField.value);
  getPairFields().forEach(
    (pairField, index) =>
      (pairField.closest("label").hidden = index > lastFilledIndex + 1 && pairField !== field),
  );
  $("#preview").ariaBusy = "true";
  latestPreviewRequestId++;
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => {
    if (!field.isConnected) return;
    updatePreview().catch(showError);
    if (field.name === "pair" && field === document.activeElement) updateCompletions(field).catch(showError);
  }, DEBOUNCE_DELAY_MS);
}

const getCompletedField = () => $("input", $("#completions").previousElementSibling);

/** Fills `field` with the completion `option`, if any, and focuses the next field. */
function acceptCompletion(field, option) {
  if (option) field.value = $("bdi", option).textContent;
  storeDraft();
  closeCompletions();
  handleFieldChange(field);
  getPairFields()[getPairFields().indexOf(field) + 1]?.focus();
}

function handleInput(field, event) {
  getOptions().forEach((option) => (option.ariaSelected = "false"));
  storeDraft();
  // Text that an input method is still composing, such as pinyin, is not a condition yet.
  if (event.isComposing) {
    clearTimeout(debounceTimer);
    closeCompletions();
  } else handleFieldChange(field);
}

addDelegatedListener("input", "#editor input", handleInput);
addDelegatedListener("compositionend", "#editor input", handleInput);
addDelegatedListener("click", "[data-discard-draft]", () => {
  saveTabValue(getDraftName(), null);
  $("#editor").reset();
  $("#restored").hidden = true;
  handleFieldChange($("#editor").scene);
});
addDelegatedListener("focusin", "#editor input", (field) => {
  closeCompletions();
  if (field.name === "pair") updateCompletions(field).catch(showError);
});
addDelegatedListener("mousedown", "#completions [role=option]", (option, event) => {
  event.preventDefault();
  acceptCompletion(getCompletedField(), option);
});
addDelegatedListener("submit", "#editor", (_form, event) => event.preventDefault());
addDelegatedListener("keydown", "#editor input", (field, event) => {
  if (isCompositionKey(event) || event.ctrlKey || event.metaKey) return;
  const selectedIndex = getOptions().findIndex((option) => option.ariaSelected === "true");
  const offset = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (offset && getOptions().length) {
    // With no selection, ArrowDown selects the first option and ArrowUp the last.
    const startIndex = selectedIndex < 0 && offset < 0 ? 0 : selectedIndex;
    const nextOption = getOptions().at((startIndex + offset) % getOptions().length);
    getOptions().forEach((option) => (option.ariaSelected = String(option === nextOption)));
    field.setAttribute("aria-activedescendant", nextOption.id);
  } else if (event.key === "Enter" || (event.key === "Tab" && !event.shiftKey && getMarkedOption())) {
    acceptCompletion(field, getMarkedOption());
  } else {
    if (event.key === "Escape") closeCompletions();
    return;
  }
  event.preventDefault();
});

async function saveDraft(approve) {
  if (getMarkedOption()) acceptCompletion(getCompletedField(), getMarkedOption());
  // The revision of an existing rule is sent only if a current preview has displayed its status.
  const existing = $("#preview[aria-busy=false] [data-existing-rule]")?.dataset;
  const { original, revision } = $("#editor").dataset;
  const revisions = {};
  if (existing) revisions[existing.existingRule] = Number(existing.revision);
  if (original) revisions[original] = Number(revision);
  const draftName = getDraftName();
  await submitAction("/api/save", { ...readDraft(), approve, revisions });
  saveTabValue(draftName, null);
}

addClickAction("[data-save]", (button) => saveDraft(button.dataset.save === "approve"));
document.addEventListener("keydown", (event) => {
  if (!$("#editor") || !(event.ctrlKey || event.metaKey) || !["Enter", "s"].includes(event.key)) return;
  if (isCompositionKey(event)) return;
  event.preventDefault();
  enqueueTask(() => saveDraft(event.key === "Enter"));
});
document.addEventListener("pagerendered", () => {
  if (!$("#editor")) return;
  restoreDraft();
  const field = document.activeElement;
  handleFieldChange(field.matches("#editor input") ? field : $("#editor").scene);
});

addDelegatedListener("change", "#import input, #imported select", ({ form }) =>
  enqueueTask(async () => {
    const upload = new FormData(form);
    $$("#imported > :not(:has(select))").forEach((element) => element.remove());
    $("#imported").replaceChildren(...(await parseFragment(await sendPost("/api/import/preview", upload))));
  }),
);
// Without this, selecting the same file after fixing it would fire no change event.
addDelegatedListener("click", "#import input", (input) => {
  input.value = "";
  $$("#imported .actions, #imported p:has(select)").forEach((element) => element.remove());
});
addClickAction("[data-import]", (button) => {
  const form = new FormData($("#import"));
  form.set("approve", button.dataset.import);
  return submitAction("/api/import", form);
});
