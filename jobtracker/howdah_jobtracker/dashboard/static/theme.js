// Runs before the first paint, so that a chosen theme never flashes the other.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

addEventListener("click", ({ target }) => {
  if (!target.closest("#theme")) return;
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("theme", dataset.theme);
});
