// The input queue. Tasks run one at a time, and keys pressed meanwhile are replayed in order.
//
// Inputs are numbered. An action compares its number with the input count at the time its item was
// displayed, so type-ahead never acts on something that the reviewer had not seen.

import { $$, addDelegatedListener, getMessage, isCompositionKey, isTextField, showToast } from "./dom.js";

const EDITING_KEYS = ["Backspace", "Delete"];
const COMMAND_KEYS = ["Enter", "Escape", "Tab", "ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"];
const CONTROL_SHORTCUT_KEYS = ["Enter", "s"];

const pendingTasks = [];
let currentTask = null;
let replayedKeyTasks = null;
let inputCount = 0;
let invalidatedInputCount = 0;

export const getInputCount = () => inputCount;

/** Makes every queued action stale, because the page is not what the reviewer expected. */
export function invalidateQueuedInput() {
  invalidatedInputCount = inputCount;
}

/** Returns whether the running task's input is still valid, and came after `priorInputCount` inputs. */
export const isInputValid = (priorInputCount = 0) =>
  currentTask.inputNumber > Math.max(priorInputCount, invalidatedInputCount);

/** Runs `callback` after all earlier input. `immediateKey` is a key that need not wait for it. */
export function enqueueTask(callback, { immediateKey, isKey = false } = {}) {
  const inputNumber = replayedKeyTasks ? currentTask.inputNumber : ++inputCount;
  (replayedKeyTasks ?? pendingTasks).push({ callback, inputNumber, immediateKey, isKey });
  if (!currentTask) runPendingTasks();
}

/** Enqueues `callback` on a click inside `selector`. A double click counts once. */
export function addClickAction(selector, callback) {
  addDelegatedListener("click", selector, (element, event) => {
    event.preventDefault();
    if (event.detail < 2) enqueueTask(() => callback(element));
  });
}

async function runPendingTasks() {
  document.body.ariaBusy = "true";
  while ((currentTask = pendingTasks.shift())) {
    try {
      await currentTask.callback();
    } catch (error) {
      invalidateQueuedInput();
      showToast(error instanceof TypeError ? getMessage("offline") : error.message, { isError: true });
    }
  }
  document.body.ariaBusy = "false";
}

const hasControlModifier = (event) =>
  (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
const isCharacterKey = (event) => [...event.key].length === 1 && !hasControlModifier(event);
const isTypingKey = (event) => isCharacterKey(event) || EDITING_KEYS.includes(event.key);

/** Returns whether the keydown `event` must wait for the running task. */
function shouldQueueKey(event) {
  if (!currentTask || replayedKeyTasks || isCompositionKey(event)) return false;
  if (hasControlModifier(event)) return CONTROL_SHORTCUT_KEYS.includes(event.key);
  if (!isTypingKey(event) && (event.altKey || !COMMAND_KEYS.includes(event.key))) return false;
  if (pendingTasks.some((task) => task.isKey)) return true;
  // An input method works only with real key events, so typing is not delayed without need.
  if (isTextField(event.target)) return !isTypingKey(event);
  return pendingTasks.length > 0 || event.key !== currentTask.immediateKey;
}

/** Dispatches a copy of the keydown `event`. The tasks that it starts precede the later input. */
function replayKey(event) {
  const { key, shiftKey, ctrlKey, metaKey, altKey } = event;
  const options = { key, shiftKey, ctrlKey, metaKey, altKey, bubbles: true, cancelable: true };
  const target = document.activeElement;
  replayedKeyTasks = [];
  if (target.dispatchEvent(new KeyboardEvent("keydown", options))) runDefaultAction(target, event);
  pendingTasks.unshift(...replayedKeyTasks);
  replayedKeyTasks = null;
}

/** Does to `target` what the browser does for a real keydown `event`, and omits for a synthetic one. */
function runDefaultAction(target, event) {
  if (event.key === "Tab") {
    const focusable = $$("a[href], button, input, select").filter((element) => element.checkVisibility());
    focusable[focusable.indexOf(target) + (event.shiftKey ? -1 : 1)]?.focus();
  } else if (!isTextField(target)) {
    if (event.key === "Enter" && target.matches("a, button")) target.click();
    if (event.key === " " && target.matches("input, button")) target.click();
  } else if (isCharacterKey(event)) document.execCommand("insertText", false, event.key);
  else if (event.key === "Backspace") document.execCommand("delete");
  else if (event.key === "Delete") document.execCommand("forwardDelete");
  else if (event.key === "ArrowLeft") getSelection().modify("move", "left", "character");
  else if (event.key === "ArrowRight") getSelection().modify("move", "right", "character");
  else if (event.key === "Enter") target.form?.requestSubmit();
}

addEventListener(
  "keydown",
  (event) => {
    if (!shouldQueueKey(event)) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (!event.repeat) enqueueTask(() => replayKey(event), { isKey: true });
  },
  { capture: true },
);
