// Keeps the page up to date by fetching it again, and carries out its buttons.

import { morph } from "./morph.js";

const REPLY_TIMEOUT_MS = 10_000;
const RETRY_MS = 2000;
// A slow server is asked less often, so that open pages never take most of its time.
const REST_FACTOR = 4;
const MAX_REST_MS = 3000;

const page = document.getElementById("page");
const connection = document.getElementById("connection");
const dialog = document.getElementById("confirm");
let timer;
let isRefreshing = false;
let updatedAt = new Date();

function schedule(atLeastMs = 0) {
  const everyMs = page.dataset.refreshS * 1000;
  clearTimeout(timer);
  if (everyMs) timer = setTimeout(refresh, Math.max(everyMs, atLeastMs));
}

async function refresh() {
  if (document.hidden || isRefreshing) return;
  isRefreshing = true;
  const start = performance.now();
  try {
    const response = await fetch(location.href, {
      headers: { Accept: "text/html" },
      signal: AbortSignal.timeout(REPLY_TIMEOUT_MS),
    });
    if (response.status === 401) return location.reload();
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
    schedule(Math.min((performance.now() - start) * REST_FACTOR, MAX_REST_MS));
  } catch {
    tell(`Disconnected since ${updatedAt.toLocaleTimeString()}. ${connection.dataset.lost}`);
    clearTimeout(timer);
    timer = setTimeout(refresh, RETRY_MS);
  } finally {
    isRefreshing = false;
  }
}

function show(fresh) {
  const isScrolledBack = [...page.querySelectorAll("[data-follow]")].some(
    (log) => log.scrollHeight - log.scrollTop - log.clientHeight > 8,
  );
  morph(page, fresh.getElementById("page"));
  // Once a reader has used a control, it no longer follows its attributes.
  for (const option of page.querySelectorAll("#priority [selected]")) {
    if (!option.selected) option.selected = true;
  }
  document.title = fresh.title;
  if (!isScrolledBack) followLog();
  updatedAt = new Date();
  tell("");
}

function followLog() {
  for (const log of page.querySelectorAll("[data-follow]")) log.scrollTop = log.scrollHeight;
}

function tell(problem) {
  if (connection.textContent !== problem) connection.textContent = problem;
}

// Returns the reply, or throws an error that is fit to show.
async function post(path, fields) {
  let response, reply;
  try {
    response = await fetch(path, { method: "POST", body: JSON.stringify(fields) });
    reply = await response.json();
  } catch {
    throw new Error("The JobTracker did not answer. Try again.");
  } finally {
    refresh();
  }
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

function ask({ post: path, what, question, consequence }) {
  const proceed = document.getElementById("proceed");
  const refusal = document.getElementById("refusal");
  document.getElementById("question").textContent = question;
  document.getElementById("consequence").textContent = consequence;
  refusal.textContent = "";
  proceed.onclick = async () => {
    proceed.disabled = true;
    try {
      const { state } = await post(path);
      dialog.close();
      if (state === "SUCCEEDED" || state === "FAILED") {
        refuse(`It was too late: the ${what} had already ${state.toLowerCase()}.`);
      }
    } catch (error) {
      refusal.textContent = error.message;
    }
    proceed.disabled = false;
  };
  dialog.showModal();
}

function refuse(reason) {
  document.getElementById("reason").textContent = reason;
  document.getElementById("refused").showModal();
}

async function copy(button) {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  // Browsers offer the clipboard only over TLS and on localhost.
  if (navigator.clipboard) await navigator.clipboard.writeText(text.textContent);
  else document.execCommand("copy");
  button.textContent = "Copied";
}

page.addEventListener("click", ({ target }) => {
  if (target.matches("[data-post]")) ask(target.dataset);
  if (target.matches("[data-copy]")) copy(target);
});
page.addEventListener("change", ({ target }) => {
  if (!target.dataset.priorityOf) return;
  const path = `/api/v1/jobs/${target.dataset.priorityOf}/priority`;
  post(path, { priority: target.value }).catch((error) => refuse(error.message));
});
document.addEventListener("visibilitychange", () => Number(page.dataset.refreshS) && refresh());
followLog();
schedule();
