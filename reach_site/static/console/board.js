// Draws the snapshots that the board's socket sends. All text goes in through textContent.
(() => {
  const STALE_MS = 12000, DEAD_MS = 20000, LINGER_MS = 4000, SIGNED_OUT = 4401;
  const $ = (selector, within = document) => within.querySelector(selector);
  const filters = $("#filters"), panel = $("#followed");
  const calm = matchMedia("(prefers-reduced-motion: reduce)");
  const cards = new Map(), agentRows = new Map();
  let socket, retry, failures = 0, heardAt = 0, openedAt = 0, clockAhead = 0, paused = false;
  let followed = null, chosen = false, followedAt = 0, latest = null;

  const write = (element, text) => { if (element.textContent !== text) element.textContent = text; };
  const make = (template) => $(template).content.firstElementChild.cloneNode(true);
  const span = (seconds) =>
    seconds < 1 ? `${Math.max(0, Math.round(seconds * 1000))} ms` : seconds < 10 ? `${seconds.toFixed(1)} s`
    : seconds < 120 ? `${Math.round(seconds)} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;

  // Moves only what is out of place, so that focus stays where it is.
  function arrange(list, items) {
    for (const child of [...list.children]) if (!items.includes(child)) child.remove();
    items.forEach((item, n) => { if (list.children[n] !== item) list.insertBefore(item, list.children[n] ?? null); });
  }

  function card(task) {
    if (!cards.has(task.id)) cards.set(task.id, make("#task-card"));
    const item = cards.get(task.id), button = item.firstElementChild;
    item.task = task;
    item.dataset.task = task.id;
    button.className = `ticket ${task.tone}`;
    button.setAttribute("aria-pressed", task.id === followed);
    write($("b", item), task.title);
    write($(".note", item), task.note || (task.state === "cancelled" ? "Cancelled" : ""));
    write($(".who", item), task.who);
    write($("code", item), task.id.slice(-8) + (task.attempt > 1 ? ` · try ${task.attempt}` : ""));
    return item;
  }

  function drawColumns({ columns, counts }) {
    const before = new Map([...cards].map(([id, item]) => [id, item.getBoundingClientRect()]));
    for (const [name, tasks] of Object.entries(columns)) {
      arrange($(`#${name} ol`), tasks.map(card));
      write($(`#${name} .count`), counts[name] == null ? "" : Math.max(counts[name], tasks.length).toLocaleString("en"));
    }
    for (const [id, item] of cards) if (!item.isConnected) cards.delete(id);
    // When most cards are new, movement would only be flicker.
    if (calm.matches || [...cards.keys()].filter((id) => !before.has(id)).length > 8) return;
    const after = new Map([...cards].map(([id, item]) => [id, item.getBoundingClientRect()]));
    for (const [id, item] of cards) {
      const from = before.get(id), to = after.get(id);
      if (!from) item.animate({ opacity: [0, 1] }, 200);
      else if (from.x !== to.x || from.y !== to.y)
        item.animate({ translate: [`${from.x - to.x}px ${from.y - to.y}px`, "0 0"] }, { duration: 220, easing: "ease-out" });
    }
  }

  function drawAgents(agents) {
    arrange($("#agents"), agents.map((agent) => {
      if (!agentRows.has(agent.id)) agentRows.set(agent.id, make("#agent-row"));
      const row = agentRows.get(agent.id), [name, figure] = row.children, online = agent.state === "online";
      name.href = `/admin/registry/agent/${agent.id}/`;
      write(name, agent.name);
      figure.className = online ? "subtle" : `toned ${agent.tone}`;
      write(figure, online ? `${agent.held} of ${agent.slots}` : agent.state.replace("_", " "));
      $("i", row).style.width = `${agent.slots ? Math.min(100, (100 * agent.held) / agent.slots) : 0}%`;
      return row;
    }));
  }

  function drawFollowed(task) {
    $(".about", panel).hidden = $("a", panel).hidden = false;
    $("a", panel).href = `/admin/dispatch/task/${task.id}/`;
    write($("p", panel), task.title);
    $(".pill", panel).className = `pill ${task.tone}`;
    write($(".pill", panel), task.state);
    write($(".small", panel), task.note);
    const output = $("pre", panel), atEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 30;
    output.dataset.empty = task.until ? "It streamed no output." : "No output yet.";
    write(output, task.output);
    if (atEnd) output.scrollTop = output.scrollHeight;
    if (!task.until) followedAt = Date.now();
  }

  function follow(id) {
    followed = id;
    followedAt = Date.now();
    ask();
  }

  function ask() {
    const { tenant, agent, text } = Object.fromEntries(new FormData(filters));
    if (socket?.readyState === WebSocket.OPEN)
      socket.send(JSON.stringify({ tenant: Number(tenant), agent, text: text.trim(), task: followed }));
  }

  function connect() {
    clearTimeout(retry);
    if (socket) { socket.onclose = socket.onmessage = null; socket.close(); socket = null; }
    if (document.hidden) return; // A tab that nobody looks at costs the server nothing.
    openedAt = Date.now();
    socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/board`);
    socket.onopen = ask;
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      failures = 0;
      heardAt = Date.now();
      clockAhead = message.now - heardAt / 1000;
      if (message.columns) { latest = message; draw(); }
      tick();
    };
    socket.onclose = ({ code }) => {
      if (code === SIGNED_OUT) return location.reload();
      retry = setTimeout(connect, Math.min(5000, 300 * 2 ** failures++) * (0.5 + Math.random() / 2));
      tick();
    };
  }

  function draw() {
    if (!latest) return;
    if (latest.followed?.id === followed) drawFollowed(latest.followed);
    if (paused) return;
    drawColumns(latest);
    drawAgents(latest.agents);
    // Until the viewer picks a task, the panel follows a running one.
    const next = latest.columns.running[0];
    const free = !followed || (latest.followed?.until && Date.now() - followedAt > LINGER_MS);
    if (!chosen && next && free) follow(next.id);
  }

  function tick() {
    const silence = Date.now() - heardAt, open = socket?.readyState === WebSocket.OPEN;
    const stale = heardAt ? !open || silence > STALE_MS : failures > 0;
    const [tone, words] = stale ? ["warn", heardAt ? `Stale since ${new Date(heardAt).toLocaleTimeString()}, reconnecting` : "Cannot connect, retrying"]
      : paused ? ["plain", "Paused"] : heardAt ? ["good", "Live"] : ["plain", "Connecting"];
    $("#status").className = `pill ${tone}`;
    write($("#status"), words);
    $("#board").classList.toggle("stale", stale);
    if (socket && Date.now() - Math.max(heardAt, openedAt) > DEAD_MS) connect();
    const now = Date.now() / 1000 + clockAhead;
    if (!paused) for (const item of cards.values()) write($("time", item), span((item.task.until ?? now) - item.task.since));
  }

  for (const [name, value] of new URLSearchParams(location.search)) {
    const field = filters.elements.namedItem(name);
    if (field) field.value = value;
    if (field?.selectedIndex === -1) field.selectedIndex = 0;
  }
  filters.addEventListener("submit", (event) => event.preventDefault());
  filters.addEventListener("input", () => {
    history.replaceState(null, "", `?${new URLSearchParams([...new FormData(filters)].filter(([, value]) => value))}`);
    ask();
  });
  $("#pause").addEventListener("click", ({ target }) => {
    paused = !paused;
    write(target, paused ? "Resume" : "Pause");
    draw();
    tick();
  });
  $(".lanes").addEventListener("click", ({ target }) => {
    const item = target.closest("[data-task]");
    if (!item) return;
    chosen = true;
    follow(item.task.id);
    for (const each of cards.values()) card(each.task);
    drawFollowed({ ...item.task, output: "" });
    panel.scrollIntoView({ block: "nearest" });
  });
  document.addEventListener("visibilitychange", connect);
  setInterval(tick, 1000);
  connect();
})();
