// Behaviour shared by every page. Markup asks for it with data attributes, since no inline script may run.
(() => {
  const root = document.documentElement;

  // Pages without Alpine follow the theme that unfold's switch stores.
  const stored = () => JSON.parse(localStorage.getItem("adminTheme") || '"auto"');
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const paint = () => root.classList.toggle("dark", stored() === "auto" ? prefersDark.matches : stored() === "dark");
  if (!root.hasAttribute("x-data")) {
    paint();
    prefersDark.addEventListener("change", paint);
  }

  document.addEventListener("click", async ({ target }) => {
    if (target.closest("[data-switch-theme]")) {
      localStorage.setItem("adminTheme", JSON.stringify(root.classList.contains("dark") ? "light" : "dark"));
      paint();
    }
    const copy = target.closest("[data-copy]");
    if (copy) {
      const source = document.getElementById(copy.dataset.copy);
      getSelection().selectAllChildren(source); // All that a page on plain HTTP can do.
      if (navigator.clipboard) {
        await navigator.clipboard.writeText(source.textContent);
        copy.textContent = "Copied";
      }
    }
    const all = target.closest("[data-check-all]");
    for (const box of all ? all.form.querySelectorAll(`[name="${all.dataset.checkAll}"]`) : []) box.checked = all.checked;
  });

  document.addEventListener("submit", (event) => {
    const question = event.submitter?.dataset.confirm || event.target.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  });

  document.addEventListener("change", ({ target }) => {
    if (target.matches("form[data-submit-on-change] select")) target.form.requestSubmit();
  });

  // Unfold would write the file's name into the nearest text box.
  document.addEventListener("change", (event) => {
    if (event.target.matches(".form [type=file]")) event.stopPropagation();
  }, { capture: true });

  document.addEventListener("keydown", (event) => {
    const search = document.getElementById("find");
    const typing = event.target.matches("input, textarea, select");
    if (search && ((event.key === "/" && !typing) || (event.key === "k" && (event.metaKey || event.ctrlKey)))) {
      event.preventDefault();
      event.stopPropagation(); // Unfold binds the same key to a list's own search.
      search.select();
    }
  }, { capture: true });
})();

// While a slow form is on its way, show how far the server has got.
document.addEventListener("submit", (event) => {
  const url = event.target.dataset.progress, box = document.getElementById("progress");
  if (!url || event.defaultPrevented) return;
  box.hidden = false;
  const timer = setInterval(async () => {
    const { stage, done, total } = await fetch(url).then((reply) => reply.json()).catch(() => ({}));
    if (!stage) return;
    box.querySelector("p").textContent = `${stage}: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}`;
    Object.assign(box.querySelector("progress"), { max: total, value: done });
  }, 500);
  addEventListener("pagehide", () => { clearInterval(timer); box.hidden = true; }, { once: true });
});
