// Conveniences only: every page and form works without this file.

const REFRESH_MILLISECONDS = 15000;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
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

// A notice is true of one moment, so neither Back nor a reload shows it again.
const address = new URL(location);
["done", "about"].forEach((name) => address.searchParams.delete(name));
history.replaceState(null, "", address);

// What a person is deciding on or reading never moves under them. The page says that it is paused.
const isInUse = () =>
  all("main .menu[open], main :checked:not(option), form.card:hover, .decided").length > 0 ||
  (!getSelection().isCollapsed && !document.activeElement.matches("input"));

// Tells an element from its neighbours, on this page and on a fresh copy of it.
const identity = (element) =>
  element.getAttribute("href") ??
  element.getAttribute("name") ??
  (element.querySelector("summary") ?? element).textContent.trim().split(/\s/)[0];

// Replaces the content, and keeps what is open, scrolled, typed and focused.
function replaceContent(fresh) {
  const [old] = all("main");
  const twin = (element) => {
    const alike = (root) => all(element.localName, root).filter((other) => identity(other) === identity(element));
    return alike(fresh)[alike(old).indexOf(element)];
  };
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const refocused = focused && twin(focused);
  const caret = focused?.matches("input[type=search]") && [focused.selectionStart, focused.selectionEnd];
  const scrolls = all(".graph", old).map((graph) => graph.scrollLeft);
  all("details[open]", old).forEach((details) => twin(details)?.setAttribute("open", ""));
  all("input[type=search]", old).forEach((input) => Object.assign(twin(input) ?? {}, { value: input.value }));
  old.replaceWith(fresh);
  all(".graph", fresh).forEach((graph, index) => (graph.scrollLeft = scrolls[index] ?? 0));
  refocused?.focus({ preventScroll: true });
  if (caret) refocused?.setSelectionRange(...caret);
  revealTickAll();
}

// Stands in for the time of the last pass, which no longer describes the content.
function pause(pulse, warning) {
  all(".pulse")[0].textContent = pulse;
  all(".paused").forEach((banner) => banner.remove());
  if (!warning) return;
  const banner = Object.assign(document.createElement("p"), { className: "banner failing paused", role: "alert" });
  banner.textContent = warning;
  all(".alerts")[0].prepend(banner);
}

const statuses = (root) => all(".pill, .verdict, .node .note", root).map((status) => status.textContent).join();

async function refresh() {
  if (document.hidden) return;
  const response = await fetch(address, { signal: AbortSignal.timeout(REFRESH_MILLISECONDS) }).catch(() => null);
  if (response?.status === 401) return location.reload();
  const html = response?.status < 500 && (await response.text().catch(() => null));
  if (!html) return pause("Not answering", "dataforge is not answering, so this page may be out of date.");
  const page = new DOMParser().parseFromString(html, "text/html");
  const content = page.querySelector("main");
  if (!page.querySelector(".pulse")) return isInUse() ? pause("Paused", "This page is gone.") : location.reload();
  const hasChanged = statuses(content) !== statuses(all("main")[0]);
  all(".top nav a").forEach((link, index) => link.replaceChildren(...all(".top nav a", page)[index].childNodes));
  for (const part of [".pulse", ".alerts"]) all(part)[0].replaceWith(page.querySelector(part));
  if (!isInUse()) return replaceContent(content);
  pause("Paused while you use this page", hasChanged && "A status on this page has changed. Reload to see it.");
}

// A graph that is too wide opens on its first root cause, or else on the model.
for (const graph of all(".graph")) {
  const overshoot = all(".strong", graph)[0].getBoundingClientRect().right - graph.getBoundingClientRect().right;
  if (overshoot > 0) graph.scrollLeft = overshoot + graph.clientWidth / 8;
}

revealTickAll();
setInterval(refresh, REFRESH_MILLISECONDS);
addEventListener("visibilitychange", refresh);
addEventListener("pageshow", (event) => event.persisted && refresh());
