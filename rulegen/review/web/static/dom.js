// DOM queries, event delegation and the toast.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
export const isTextField = (element) =>
  element.matches("textarea, input:not([type=checkbox], [type=radio], [type=file])");

/** Returns whether the keydown `event` belongs to an input method. Safari's last one has only the code. */
export const isCompositionKey = (event) => event.isComposing || event.keyCode === 229;

/** Parses `html` into an inert document, in which no script runs. */
export const parseHtml = (html) => new DOMParser().parseFromString(html, "text/html");

/** Returns the translated message `name`, from the `data-*-message` attributes of the body. */
export const getMessage = (name) => document.body.dataset[`${name}Message`];

/** Calls `handler` for each event of `type` inside an element that matches `selector` (event delegation). */
export function addDelegatedListener(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  });
}

const TOAST_TIMEOUT_MS = 6000;
const IMPORTANT_TOAST_TIMEOUT_MS = 30000;
let toastTimer;

function revealToast(timeout) {
  $("#toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), timeout);
}

/** Shows `message`. With `removalRuleIds`, it offers the download of those rules' links. */
export function showToast(message, { isError = false, canUndo = false, removalRuleIds = [] } = {}) {
  $("#toast span").textContent = message;
  $("#toast small").textContent = "";
  $("#toast [data-undo]").hidden = !canUndo;
  $("#toast [data-removals]").hidden = !removalRuleIds.length;
  $("#toast [data-removals]").dataset.removals = removalRuleIds.join(" ");
  $("#toast").className = isError ? "error" : "";
  revealToast(isError || removalRuleIds.length ? IMPORTANT_TOAST_TIMEOUT_MS : TOAST_TIMEOUT_MS);
}

/** Shows `note` below the message of the current toast, which stays. */
export function addToastNote(note) {
  if ($("#toast").hidden) showToast("");
  $("#toast small").textContent = note;
  revealToast(IMPORTANT_TOAST_TIMEOUT_MS);
}
