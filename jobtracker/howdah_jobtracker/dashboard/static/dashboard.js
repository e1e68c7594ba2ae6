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

function ask({ post, question, consequence }) {
  const proceed = document.getElementById("proceed");
  const refusal = document.getElementById("refusal");
  document.getElementById("question").textContent = question;
  document.getElementById("consequence").textContent = consequence;
  refusal.textContent = "";
  proceed.onclick = async () => {
    proceed.disabled = true;
    try {
      const response = await fetch(post, { method: "POST" });
      if (response.ok) dialog.close();
      else refusal.textContent = (await response.json()).error.message;
    } catch {
      refusal.textContent = "The JobTracker did not answer. Try again.";
    }
    proceed.disabled = false;
    refresh();
  };
  dialog.showModal();
}

page.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-post]");
  if (button) ask(button.dataset);
});
document.addEventListener("visibilitychange", () => Number(page.dataset.refreshS) && refresh());
followLog();
schedule();
