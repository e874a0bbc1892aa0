// Requests: client-side navigation and POSTs, and the storage of this tab.

import { $, isTextField, parseHtml } from "./dom.js";

export const getCurrentUrl = () => location.pathname + location.search;
const getReviewer = () => $(".reviewer-name")?.textContent ?? "";

/** Returns the value `name` that this tab has stored for the displayed reviewer, or null. */
export const loadTabValue = (name) => JSON.parse(sessionStorage.getItem(`${name}:${getReviewer()}`));
export const saveTabValue = (name, value) =>
  sessionStorage.setItem(`${name}:${getReviewer()}`, JSON.stringify(value));

/**
 * Fetches and displays `url`, then dispatches `pagerendered` with `detail` and `hasNavigated`.
 * With `keepsFocus`, the focused text field is not replaced, so typing continues.
 */
export async function loadPage(url, { pushHistory = true, keepsFocus = false, headers, detail } = {}) {
  const previousUrl = location.href;
  const response = await fetch(url, { headers });
  const page = parseHtml(await response.text());
  if (!$("main", page)) throw new TypeError(`${url} is not a page`);
  // The browser's Back or Forward came first, and its task is next.
  if (location.href !== previousUrl) return;
  const hasNavigated = response.url !== location.href;
  history[hasNavigated && pushHistory ? "pushState" : "replaceState"](null, "", response.url);
  document.title = page.title;
  $("header").replaceWith($("header", page));
  const field = document.activeElement;
  const newField = keepsFocus && isTextField(field) && page.getElementById(field.id);
  if (newField) replaceAround(field, newField);
  else {
    $("main").replaceWith($("main", page));
    $("main [autofocus]")?.focus();
  }
  if (hasNavigated) scrollTo(0, 0);
  document.dispatchEvent(new CustomEvent("pagerendered", { detail: { hasNavigated, ...detail } }));
}

/** Replaces the content of `main`, except `node` and its ancestors, with what surrounds `newNode`. */
function replaceAround(node, newNode) {
  if (node.matches("main")) return;
  const newSiblings = [...newNode.parentNode.childNodes];
  const index = newSiblings.indexOf(newNode);
  [...node.parentNode.childNodes].filter((sibling) => sibling !== node).forEach((sibling) => sibling.remove());
  node.before(...newSiblings.slice(0, index));
  node.after(...newSiblings.slice(index + 1));
  replaceAround(node.parentNode, newNode.parentNode);
}

/**
 * POSTs `body` as JSON or form data to `path`, as the displayed reviewer.
 * Throws an Error with `status` unless the response is OK.
 */
export async function sendPost(path, body) {
  const headers = { "x-displayed-reviewer": encodeURIComponent(getReviewer()) };
  const isForm = body instanceof FormData;
  if (!isForm) headers["content-type"] = "application/json";
  const response = await fetch(path, { method: "POST", headers, body: isForm ? body : JSON.stringify(body) });
  if (response.ok) return response;
  const isJson = response.headers.get("content-type") === "application/json";
  const message = isJson ? (await response.json()).message : await response.text();
  throw Object.assign(new Error(message), { status: response.status });
}
