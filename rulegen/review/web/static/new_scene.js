// The form that starts a new scene, and the panel with the rules that its answers support.

import { submitAction } from "./actions.js";
import { $, $$, addDelegatedListener, parseHtml, showToast } from "./dom.js";
import { addClickAction, enqueueTask } from "./input.js";
import { loadTabValue, saveTabValue, sendPost } from "./page.js";

const FIELD_NAMES = ["name", "keywords", "rule"];

/**
 * Returns a function that POSTs a body to `path` and passes the HTML to `render`, outside the input queue.
 * One request runs at a time, and only the response to the latest body is rendered.
 */
function createFragmentLoader(path, render) {
  let pendingBody = null;
  let isLoading = false;
  return async (body) => {
    pendingBody = body;
    if (isLoading) return;
    isLoading = true;
    while (pendingBody) {
      const requestedBody = pendingBody;
      pendingBody = null;
      try {
        const html = await (await sendPost(path, requestedBody)).text();
        if (!pendingBody) render(html, requestedBody);
      } catch (error) {
        if (!pendingBody) showToast(error.message, { isError: true });
      }
    }
    isLoading = false;
  };
}

const setContent = (element, html) => element?.replaceChildren(...parseHtml(html).body.childNodes);

// The draft has the form's fields, and `examples`, a list of [product id, title].
const getDraftName = () => `scene ${$("#scene-form").dataset.scene}`;
const loadDraft = () => loadTabValue(getDraftName()) ?? { examples: [] };
const updateDraft = (values) => saveTabValue(getDraftName(), { ...loadDraft(), ...values });
const readFields = () =>
  Object.fromEntries(FIELD_NAMES.map((name) => [name, $("#scene-form").elements[name].value]));

function showExamples() {
  if (!$("#scene-form")) return;
  const titlesById = new Map(loadDraft().examples);
  const entries = [...titlesById].map(([id, title]) => {
    const entry = $("#picked-example").content.cloneNode(true);
    $("bdi", entry).textContent = title;
    $("button", entry).value = id;
    return entry;
  });
  $("#picked-examples").replaceChildren(...entries);
  $("#example-count").textContent = titlesById.size;
  $$("#example-results input").forEach((checkbox) => (checkbox.checked = titlesById.has(checkbox.value)));
}

/** Adds the example `id` with `title`, or removes it if `title` is null. */
function setExample(id, title) {
  const otherExamples = loadDraft().examples.filter(([otherId]) => otherId !== id);
  updateDraft({ examples: title === null ? otherExamples : [...otherExamples, [id, title]] });
  showExamples();
}

const searchExamples = createFragmentLoader("/api/scenes/examples", (html) => {
  setContent($("#example-results"), html);
  showExamples();
});

addDelegatedListener("input", "#scene-form input", () => updateDraft(readFields()));
addDelegatedListener("input", "#example-search", ({ value }) => searchExamples({ text: value }));
addDelegatedListener("change", "#example-results input", ({ value, checked, dataset }) =>
  setExample(value, checked ? dataset.title : null),
);
addDelegatedListener("click", "#picked-examples button", ({ value }, event) => {
  if (event.detail < 2) setExample(value, null);
});

addDelegatedListener("submit", "#scene-form", (form, event) => {
  event.preventDefault();
  enqueueTask(async () => {
    // An earlier submission has left the page.
    if (!form.isConnected) return;
    const draftName = getDraftName();
    await submitAction("/api/scenes", { ...readFields(), examples: loadDraft().examples.map(([id]) => id) });
    saveTabValue(draftName, null);
  });
});

/** The latest progress, which stays on display while the next one is computed. */
let progress = {};
const getPanelScene = () => $("#scene-panel")?.dataset.scene;

const loadProgress = createFragmentLoader("/api/scenes/progress", (html, { scene }) => {
  progress = { scene, html };
  if (scene !== getPanelScene()) return;
  setContent($("#scene-progress"), html);
  $("#scene-progress").ariaBusy = "false";
});

addClickAction("[data-propose]", ({ dataset }) =>
  submitAction("/api/scenes/propose", { scene: getPanelScene(), rules: dataset.propose.split(" ") }),
);
addClickAction("[data-close-scene]", (button) =>
  submitAction("/api/scenes/close", { scene: button.closest("[data-scene]").dataset.scene }),
);

document.addEventListener("pagerendered", () => {
  const scene = getPanelScene();
  if (scene) {
    if (progress.scene === scene) setContent($("#scene-progress"), progress.html);
    loadProgress({ scene });
  } else if ($("#scene-form")) {
    const { elements } = $("#scene-form");
    const draft = loadDraft();
    FIELD_NAMES.forEach((name) => (elements[name].value = draft[name] ?? elements[name].value));
    showExamples();
  }
});
