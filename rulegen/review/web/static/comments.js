// The comment field. Its draft belongs to an item or to the selection, and lasts as long as the tab.

import { $, addDelegatedListener } from "./dom.js";
import { getCurrentItem, getItemId, getSelectedItems } from "./items.js";
import { getCurrentUrl, loadTabValue, saveTabValue } from "./page.js";

const loadDrafts = () => loadTabValue("comments") ?? {};

function getDraftKey() {
  if (getSelectedItems().length > 1) return `selection ${getCurrentUrl()}`;
  const item = getSelectedItems()[0] ?? getCurrentItem();
  return item && getItemId(item);
}

const saveDraft = (key, text) => saveTabValue("comments", { ...loadDrafts(), [key]: text || undefined });

function showDraft() {
  const text = loadDrafts()[getDraftKey()] ?? "";
  // An assignment would end a composition, even of the same text.
  if ($("#comment") && $("#comment").value !== text) $("#comment").value = text;
}

/** Removes and returns the current draft, with a function that puts it back if it was not saved. */
export function takeCommentDraft() {
  const key = getDraftKey();
  const comment = loadDrafts()[key] ?? "";
  saveDraft(key, "");
  showDraft();
  const restoreDraft = () => {
    saveDraft(key, [comment, loadDrafts()[key]].filter(Boolean).join(" "));
    showDraft();
  };
  return { comment, restoreDraft };
}

addDelegatedListener("input", "#comment", (field) => saveDraft(getDraftKey(), field.value));
document.addEventListener("targetchanged", showDraft);
