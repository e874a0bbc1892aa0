// The state of a page of items, all by id: order, cursor, selection, and what the reviewer saw.
//
// Markup:
//   [data-list=URL]    Contains a list of items. URL is its canonical address.
//   [data-parent=URL]  Instead, on the page of one item: the list that it was opened from.
//   [data-queue]       On either, optional: the ids of all pages of the list, space-separated.
//   [data-item=ID]     An item. In a list, it has a checkbox.
//   [data-seen=JSON]   On an item: by key, `revision` and any other values that an action sends back.

import { $, $$, addDelegatedListener } from "./dom.js";
import { enqueueTask, getInputCount, invalidateQueuedInput, isInputValid } from "./input.js";
import { getCurrentUrl, loadPage } from "./page.js";

// Proxies refuse a header of more than 8 KB.
const MAX_PINNED_HEADER_LENGTH = 6000;

const createListState = () => ({
  /** The ids in the order of their first display. Decisions do not reorder a list during a visit. */
  order: [],
  cursorId: null,
  selectedIds: new Set(),
  /** The items that stay on the page although they no longer pass its filters. */
  pinnedIds: new Set(),
  /** The items whose own page was displayed. Previous and Next return to them. */
  visitedIds: new Set(),
});

const listStatesByUrl = new Map();
let listState = createListState();
/** By key, the `data-seen` value that the reviewer is known to have seen. A refresh keeps it. */
const seenValues = new Map();
/** By displayed item id, the input count at the time when the item appeared. */
let displayInputCounts = new Map();

export const getItemId = (item) => item.dataset.item;
export const getItems = () => $$("main [data-item]");
export const getCurrentItem = () => getItems().find((item) => getItemId(item) === listState.cursorId);
export const getSelectedItems = () =>
  $$("[data-list] [data-item]").filter((item) => listState.selectedIds.has(getItemId(item)));
export const getPosition = () => ({ cursorId: listState.cursorId, selectedIds: [...listState.selectedIds] });
const getCheckbox = (item) => $("input[type=checkbox]", item);
const parseSeen = (item) => Object.entries(JSON.parse(item.dataset.seen ?? "{}"));
export const getSeenKeys = (items) => items.flatMap(parseSeen).map(([key]) => key);

/** Returns the items that an action applies to: the selected ones, or else the one at the cursor. */
export function getTargetItems() {
  const selectedItems = getSelectedItems();
  return selectedItems.length ? selectedItems : [getCurrentItem()].filter(Boolean);
}

/** Returns, by key, the values of `items` that the reviewer saw. */
export const getSeenValues = (items) =>
  Object.fromEntries(getSeenKeys(items).map((key) => [key, seenValues.get(key)]));

/** Returns whether all `items` were displayed when the running task's key was pressed. */
export const wereDisplayedAtInput = (items) =>
  items.every((item) => isInputValid(displayInputCounts.get(getItemId(item))));

/** Records `revisions`, by key, which the reviewer's own action has created. */
export function acceptRevisions(revisions) {
  for (const [key, revision] of Object.entries(revisions)) {
    if (seenValues.has(key)) seenValues.set(key, { ...seenValues.get(key), revision });
  }
}

/** Lets the next refresh replace the seen values of `items`. The reviewer must be told of the change. */
export const forgetSeenValues = (items) => getSeenKeys(items).forEach((key) => seenValues.delete(key));

export const pinItems = (items) => items.forEach((item) => listState.pinnedIds.add(getItemId(item)));

/** Deselects and unpins `items`, which are decided. */
export function releaseItems(items) {
  for (const id of items.map(getItemId)) {
    listState.selectedIds.delete(id);
    listState.pinnedIds.delete(id);
  }
}

/** Loads `url` with the list state of its last visit. `position` sets and pins cursor and selection. */
export function restorePage(url, { position, isRefresh = false, releasedIds = [], ...options } = {}) {
  const pins = listStatesByUrl.get(url)?.pinnedIds ?? new Set();
  if (position) [...position.selectedIds, position.cursorId].forEach((id) => pins.add(id));
  const pinnedIds = [...pins].reverse().map(encodeURIComponent);
  const headers = { "x-pinned-items": pinnedIds.join(" ").slice(0, MAX_PINNED_HEADER_LENGTH) };
  const detail = { restoresState: true, isRefresh, position, releasedIds };
  return loadPage(url, { ...options, keepsFocus: isRefresh, headers, detail });
}

/** Reloads the page, and keeps what the reviewer saw. `releasedIds` are expected to leave the list. */
export const refreshPage = (options) => restorePage(getCurrentUrl(), { ...options, isRefresh: true });

function notifyTargetChange() {
  if ($("[data-list]")) {
    for (const item of getItems()) {
      item.ariaCurrent = getItemId(item) === listState.cursorId ? "true" : null;
      getCheckbox(item).checked = listState.selectedIds.has(getItemId(item));
    }
  }
  const { size } = listState.selectedIds;
  $$("[data-select-all]").forEach((checkbox) => (checkbox.checked = size > 0 && size === getItems().length));
  if ($("#selected")) {
    $("#selected").hidden = !size;
    $("#selected b").textContent = size;
  }
  document.dispatchEvent(new CustomEvent("targetchanged"));
}

function moveCursor(id) {
  if (getItems().some((item) => getItemId(item) === id)) listState.cursorId = id;
  notifyTargetChange();
}

function setSelected(ids, isSelected) {
  for (const id of ids.filter((id) => displayInputCounts.has(id))) {
    listState.selectedIds[isSelected ? "add" : "delete"](id);
  }
  notifyTargetChange();
}

/** Returns the cursor movement of `key`, in items. In a grid, up and down move by one row. */
function getCursorOffset(key) {
  const items = getItems();
  const rowLength = items.filter((item) => item.offsetTop === items[0].offsetTop).length;
  const gridOffsets = rowLength > 1 ? { ArrowRight: 1, ArrowLeft: -1 } : {};
  return { j: 1, k: -1, ArrowDown: rowLength, ArrowUp: -rowLength, ...gridOffsets }[key];
}

/** Handles the keydown `event` if it is a list shortcut, and returns whether it was. */
export function handleListKey(event) {
  const item = $("[data-list]") && getCurrentItem();
  if (!item) return false;
  const offset = getCursorOffset(event.key);
  if (offset) {
    const items = getItems();
    moveCursor(getItemId(items[items.indexOf(item) + offset] ?? item));
    getCurrentItem().scrollIntoView({ block: "nearest" });
    document.activeElement.blur();
  } else if (event.key === "x") getCheckbox(item).click();
  else if (event.key === "e") $("[data-edit]", item)?.click();
  else if (event.key === "Enter" && !event.target.matches("a, button")) $("a", item)?.click();
  else return false;
  event.preventDefault();
  return true;
}

addDelegatedListener("click", "[data-list] [data-item]", (item, event) => {
  const { checked } = event.target;
  const isCheckbox = event.target === getCheckbox(item);
  enqueueTask(() => {
    moveCursor(getItemId(item));
    if (isCheckbox) setSelected([getItemId(item)], checked);
  });
});
addDelegatedListener("click", "[data-select-all]", ({ checked }) => {
  const ids = getItems().map(getItemId);
  enqueueTask(() => setSelected(ids, checked));
});

/** Records what the new page displays. A refresh adds only what was not displayed before. */
function recordDisplayedItems({ isRefresh, releasedIds = [] }) {
  const previousCounts = isRefresh ? displayInputCounts : new Map();
  displayInputCounts = new Map(
    getItems().map((item) => [getItemId(item), previousCounts.get(getItemId(item)) ?? getInputCount()]),
  );
  const removedIds = [...previousCounts.keys()].filter((id) => !displayInputCounts.has(id));
  if (removedIds.some((id) => !releasedIds.includes(id))) invalidateQueuedInput();
  for (const item of getItems()) {
    for (const [key, value] of parseSeen(item)) {
      if (!previousCounts.has(getItemId(item)) || !seenValues.has(key)) seenValues.set(key, value);
    }
  }
}

/** Sorts the displayed list, and moves a cursor whose item has left to the next one that remains. */
function restoreList() {
  const itemsById = new Map(getItems().map((item) => [getItemId(item), item]));
  const { order, cursorId, selectedIds } = listState;
  const displayedIds = order.filter((id) => itemsById.has(id));
  displayedIds.forEach((id) => itemsById.get(id).parentNode.append(itemsById.get(id)));
  const followingIds = order.slice(Math.max(order.indexOf(cursorId), 0));
  listState.cursorId = followingIds.find((id) => itemsById.has(id)) ?? displayedIds.at(-1);
  listState.selectedIds = selectedIds.intersection(itemsById);
  if (cursorId) getCurrentItem()?.scrollIntoView({ block: "nearest" });
}

/** Sets the position and the Previous and Next links on the page of one item of the list `queuedIds`. */
function linkAdjacentItems(queuedIds) {
  const id = getItemId(getItems()[0]);
  listState.cursorId = id;
  listState.visitedIds.add(id);
  const reachableIds = listState.visitedIds.union(new Set(queuedIds));
  const ids = listState.order.filter((otherId) => reachableIds.has(otherId));
  const index = ids.indexOf(id);
  for (const link of $$("[data-adjacent]")) {
    const adjacentId = ids[index + Number(link.dataset.adjacent)];
    link.toggleAttribute("data-restore", !adjacentId);
    if (adjacentId) link.setAttribute("href", link.dataset.urlTemplate.replace("ID", adjacentId));
  }
  const label = $("[data-position]");
  label.textContent = index < 0 ? "" : label.dataset.position.replace("#1", index + 1).replace("#2", ids.length);
}

document.addEventListener("pagerendered", ({ detail }) => {
  const { list, parent, queue } = $("[data-list], [data-parent]")?.dataset ?? {};
  const url = list ?? parent;
  const isContinued = parent || detail.restoresState;
  const previousState = detail.isRefresh ? listState : isContinued && listStatesByUrl.get(url);
  listState = previousState || createListState();
  if (url) listStatesByUrl.set(url, listState);
  const queuedIds = queue ? queue.split(" ") : [];
  const listedIds = list ? getItems().map(getItemId) : [];
  listState.order = [...new Set([...listState.order, ...queuedIds, ...listedIds])];
  recordDisplayedItems(detail);
  if (list) {
    history.replaceState(null, "", list);
    if (detail.position) {
      listState.cursorId = detail.position.cursorId;
      listState.selectedIds = new Set(detail.position.selectedIds);
    }
    restoreList();
  } else if (parent) linkAdjacentItems(queuedIds);
  notifyTargetChange();
});
