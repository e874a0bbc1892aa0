// Keyboard shortcuts and navigation. An element's data-key is the key that clicks or focuses it.

import "./editor.js";
import "./labels.js";
import "./new_scene.js";
import "./queue.js";
import "./review.js";
import { $, $$, addDelegatedListener, isCompositionKey, isTextField } from "./dom.js";
import { enqueueTask } from "./input.js";
import { handleListKey, restorePage } from "./items.js";
import { getCurrentUrl, loadPage } from "./page.js";

document.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || isCompositionKey(event)) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (isTextField(event.target) || event.target.matches("select")) {
    if (event.key === "Escape") {
      event.preventDefault();
      event.target.blur();
    }
    return;
  }
  if ($("#shortcuts").matches(":popover-open") && event.key !== "?") return;
  const dialog = $("dialog[open]");
  if (!dialog && handleListKey(event)) return;
  // Key repeat must not approve one rule after another.
  if (event.repeat && !"jk".includes(event.key)) return;
  const target = $$("[data-key]", dialog ?? document).find(
    (element) => element.dataset.key === event.key && element.closest("dialog") === dialog,
  );
  if (!target) return;
  event.preventDefault();
  if (isTextField(target)) {
    target.focus();
    // A search replaces the last one. A comment continues its draft.
    target.setSelectionRange(target.type === "search" ? 0 : target.value.length, target.value.length);
  } else target.click();
});

addDelegatedListener("click", 'a[href^="/"]:not([target])', (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const load = link.matches("[data-restore]") ? restorePage : loadPage;
  enqueueTask(() => load(link.getAttribute("href")));
});

addDelegatedListener("click", "[data-language]", (button) => {
  document.cookie = `rulegen_language=${button.dataset.language}; path=/; max-age=31536000; samesite=lax`;
  location.reload();
});

addEventListener("popstate", () => enqueueTask(() => restorePage(getCurrentUrl(), { pushHistory: false })));

document.addEventListener("pagerendered", () => {
  $("#confirmation").close();
  const formatOptions = { dateStyle: "medium", timeStyle: "short" };
  for (const time of $$("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString(document.documentElement.lang, formatOptions);
  }
});

document.dispatchEvent(new CustomEvent("pagerendered", { detail: { hasNavigated: true } }));
document.body.ariaBusy = "false";
