// Conveniences only: every page and form works without this file.

const REFRESH_MILLISECONDS = 15000;
const all = (selector) => [...document.querySelectorAll(selector)];
const closeMenus = () => all(".menu[open]").forEach((menu) => (menu.open = false));
const revealTickAll = () => all(".tick-all").forEach((label) => (label.hidden = false));

addEventListener("keydown", (event) => {
  const [search] = all("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.select();
  } else if (event.key === "Escape") {
    all(".menu[open] summary")[0]?.focus();
    closeMenus();
  }
});
addEventListener("click", (event) => event.target.closest(".menu") || closeMenus());
addEventListener("change", ({ target }) => {
  if (target.closest(".tick-all")) all("input[name=id]").forEach((box) => (box.checked = target.checked));
});

// A page that someone is using is left as it is, and a queue never moves under the pointer.
const isInUse = () =>
  all("main details[open], main :checked:not(option), main :focus, form.card:hover").length > 0 ||
  all(".graph").some((graph) => graph.scrollLeft > 0) ||
  !getSelection().isCollapsed;

async function refresh() {
  if (document.hidden) return;
  const address = new URL(location);
  address.searchParams.delete("done");
  const response = await fetch(address, { signal: AbortSignal.timeout(REFRESH_MILLISECONDS) }).catch(() => null);
  all(".offline").forEach((banner) => banner.remove());
  if (response?.status === 401) return location.reload();
  if (!response || response.status >= 500) {
    const textContent = "dataforge is not answering, so this page may be out of date.";
    const banner = Object.assign(document.createElement("p"), { className: "banner failing offline", textContent });
    return all("main")[0].prepend(banner);
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of isInUse() ? [".pulse"] : [".pulse", "main"]) {
    const fresh = page.querySelector(part);
    if (fresh) all(part)[0].replaceWith(fresh);
  }
  revealTickAll();
}

revealTickAll();
setInterval(refresh, REFRESH_MILLISECONDS);
addEventListener("visibilitychange", refresh);
