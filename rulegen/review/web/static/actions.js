// Actions: POSTs that change the store, with their confirmation, their conflicts and their undo.

import { takeCommentDraft } from "./comments.js";
import { $, addDelegatedListener, addToastNote, getMessage, showToast } from "./dom.js";
import { addClickAction, enqueueTask, invalidateQueuedInput, isInputValid } from "./input.js";
import {
  acceptRevisions,
  forgetSeenValues,
  getItemId,
  getPosition,
  getSeenValues,
  getTargetItems,
  pinItems,
  refreshPage,
  releaseItems,
  restorePage,
  wereDisplayedAtInput,
} from "./items.js";
import { getCurrentUrl, loadPage, loadTabValue, saveTabValue, sendPost } from "./page.js";

const MAX_UNDO_DEPTH = 50;
const BAD_REQUEST = 400;
const UNAUTHORISED = 401;
const CONFLICT = 409;

/** Resubmits the action that the confirmation dialog asks about. */
let submitConfirmedAction;

const loadUndoStack = () => loadTabValue("undo") ?? [];
const saveUndoStack = (stack) => saveTabValue("undo", stack.slice(-MAX_UNDO_DEPTH));

function reportStaleInput() {
  invalidateQueuedInput();
  addToastNote(getMessage("staleInput"));
}

/** POSTs `body` to `path`, and returns the result. After a refusal, the page shows the current state. */
async function postAction(path, body, { items = [], onFailure } = {}) {
  try {
    const result = await (await sendPost(path, body)).json();
    acceptRevisions(result.revisions);
    return result;
  } catch (error) {
    onFailure?.();
    if (error.status === CONFLICT) {
      pinItems(items);
      forgetSeenValues(items);
    }
    // A refresh would discard the content of a form.
    const hasForm = $("#editor, #import");
    if (error.status === UNAUTHORISED || (error.status === CONFLICT && !hasForm)) await refreshPage();
    throw error;
  }
}

/** Pushes an action's result on the undo stack, even without `undo`: `u` must not skip over it. */
function recordUndo({ undo, message }) {
  const original = $("#editor")?.dataset.original;
  const url = original ? `/rules/${original}` : $("#editor, #import") ? "/" : getCurrentUrl();
  saveUndoStack([...loadUndoStack(), { request: undo, message, url, position: getPosition() }]);
}

const showResult = (result) =>
  showToast(result.message, { canUndo: Boolean(result.undo), removalRuleIds: result.removal_rule_ids });

/** POSTs `body` to `path`, loads the result's `redirect_url` or refreshes, and shows the result. */
export async function submitAction(path, body) {
  const result = await postAction(path, body);
  recordUndo(result);
  await (result.redirect_url ? loadPage(result.redirect_url) : refreshPage());
  showResult(result);
  return result;
}

/** Submits the request of `buildRequest` for the target items. See `enqueueItemAction`. */
async function submitItemAction(buildRequest, isDecision, isConfirmed = false) {
  const items = getTargetItems();
  if (!items.length) return;
  if (!wereDisplayedAtInput(items)) return reportStaleInput();
  const { comment, restoreDraft } = takeCommentDraft();
  const ids = items.map(getItemId);
  const request = buildRequest({ items, ids, seen: getSeenValues(items), comment });
  if (!request) return;
  const [path, body] = request;
  const fullBody = { ...body, comment, is_confirmed: isConfirmed };
  const result = await postAction(path, fullBody, { items, onFailure: restoreDraft });
  if (result.needs_confirmation) {
    restoreDraft();
    submitConfirmedAction = () => submitItemAction(buildRequest, isDecision, true);
    invalidateQueuedInput();
    $("#confirmation p").textContent = result.message;
    return $("#confirmation").showModal();
  }
  recordUndo(result);
  (isDecision ? releaseItems : pinItems)(items);
  const nextLink = isDecision && $("[data-advances] [data-adjacent='1']");
  if (nextLink) await restorePage(nextLink.getAttribute("href"));
  else await refreshPage({ releasedIds: isDecision ? ids : [] });
  showResult(result);
}

/**
 * Enqueues an action on the selected items, or else on the item at the cursor.
 *
 * `buildRequest({items, ids, seen, comment})` returns the path and the body, to which the comment is
 * added. A decision (`isDecision`) moves on to the next item. After any other action, the items stay.
 */
export function enqueueItemAction(buildRequest, { isDecision = false } = {}) {
  enqueueTask(() => submitItemAction(buildRequest, isDecision), { immediateKey: isDecision ? null : "c" });
}

/** Calls `enqueueItemAction` on a click inside `selector`. `buildRequest` gets the button first. */
export function addItemAction(selector, buildRequest, options) {
  addDelegatedListener("click", selector, (button, event) => {
    // The second click of a double click would act on the next item.
    if (event.detail < 2) enqueueItemAction((target) => buildRequest(button, target), options);
  });
}

/** Undoes the displayed reviewer's last action in this tab, and returns to its page and items. */
async function undoLastAction() {
  if (!isInputValid()) return reportStaleInput();
  const stack = loadUndoStack();
  const entry = stack.pop();
  if (!entry) return showToast(getMessage("nothingToUndo"));
  const formatMessage = (name) => getMessage(name).replace("#1", () => entry.message);
  if (!entry.request) {
    saveUndoStack(stack);
    invalidateQueuedInput();
    return showToast(formatMessage("cannotUndo"));
  }
  try {
    await postAction(...entry.request);
  } catch (error) {
    if (error.status === CONFLICT || error.status === BAD_REQUEST) saveUndoStack(stack);
    throw error;
  }
  saveUndoStack(stack);
  await restorePage(entry.url, { position: entry.position, isRefresh: entry.url === getCurrentUrl() });
  showToast(formatMessage("undone"));
}

addClickAction("[data-undo]", undoLastAction);
addClickAction("#confirmation [data-confirm]", () => {
  if (!isInputValid()) return;
  $("#confirmation").close();
  return submitConfirmedAction();
});
