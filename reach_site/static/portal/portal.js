// The portal's menus, and the part of a page that keeps itself up to date.
(() => {
  // A page that shows a secret is the reply to a POST. Reloading it must not make another secret.
  const { address } = document.getElementById("content").dataset;
  if (address) history.replaceState(null, "", address);

  const tab = document.querySelector(".masthead .tabs [aria-current]");
  tab.parentElement.scrollLeft = tab.offsetLeft - innerWidth / 2 + tab.offsetWidth / 2;

  const openMenus = () => document.querySelectorAll(".menu[open]");
  document.addEventListener("click", ({ target }) => {
    for (const menu of openMenus()) menu.open = menu.contains(target);
  });
  document.addEventListener("keydown", ({ key }) => {
    for (const menu of key === "Escape" ? openMenus() : []) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  });

  const all = (root, selector) => [...root.querySelectorAll(selector)];
  const FOCUSABLE = "a, button, [tabindex]", SCROLLABLE = ".scroll, .code";
  const identity = (element) => element.href ?? element.form?.action ?? element.className;

  function swap(old, fresh) {
    const focused = old.contains(document.activeElement) && document.activeElement;
    const alike = (root) => all(root, FOCUSABLE).filter((element) => identity(element) === identity(focused));
    const place = focused ? alike(old).indexOf(focused) : -1;
    const offsets = all(old, SCROLLABLE).map((box) => [box.scrollLeft, box.scrollTop]);
    old.replaceWith(fresh);
    all(fresh, SCROLLABLE).forEach((box, index) => box.scrollTo(...(offsets[index] ?? [0, 0])));
    if (focused) alike(fresh)[place]?.focus({ preventScroll: true });
  }

  let pressing = false; // A link that is replaced between press and release would lose its click.
  for (const type of ["pointerdown", "pointerup", "pointercancel"]) {
    document.addEventListener(type, () => { pressing = type === "pointerdown"; });
  }
  const busy = () => document.hidden || pressing || !getSelection().isCollapsed;

  async function keepFresh() {
    for (let live; (live = document.getElementById("live"))?.dataset.every; ) {
      await new Promise((resume) => setTimeout(resume, live.dataset.every * 1000));
      if (busy()) continue;
      const reply = await fetch(location.href, { headers: { "X-Refresh": "1" } }).catch(() => null);
      if (reply?.redirected) return location.reload(); // The session has ended.
      const html = (await reply?.text().catch(() => "")) ?? "";
      const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live");
      document.getElementById("stale").hidden = Boolean(fresh);
      if (fresh && !busy()) swap(live, fresh);
    }
  }
  keepFresh();
})();
