
function redraw() {
  if (byId("explorer").hidden) return;
  icicle.draw();
  table.draw();
  if (!byId("when").hidden) timeline.draw();
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  colours.clear();
  redraw();
}

function chooseProcess(index) {
  byId("process").value = index;
  state.tree = processes[index].tree ??= treeOf(processes[index]);
  if (!state.tree.hasCauses) {
    byId("icicle-help").textContent = "Width is time. Solid blocks are self time; a log has no causes, so colours are packages.";
  }
  icicle.zoom(state.tree.root);
  table.draw();
}

function filter(changes) {
  Object.assign(state, changes);
  table.limit = table.firstRows;
  for (const button of document.querySelectorAll("[data-cause]")) {
    button.setAttribute("aria-pressed", button.dataset.cause === state.cause);
  }
  redraw();
}

function revealCostliest(accepts) {
  const nodes = state.tree.nodes.filter(accepts).sort((a, b) => b.total - a.total);
  if (nodes.length) icicle.reveal(nodes[0]);
}

function onEach(selector, act) {
  for (const each of document.querySelectorAll(selector)) each.onclick = () => act(each.dataset);
}

function openExplorer() {
  byId("explorer").hidden = false;
  byId("when").hidden = !timeline.tracks.length;
  byId("process").hidden = processes.length < 2;
  processes.forEach(({ role, pid }, index) => byId("process").add(new Option(pid ? `${role} (${pid})` : role, index)));
  chooseProcess(0);
  if (timeline.tracks.length) timeline.reset();

  const search = byId("search");
  search.oninput = () => filter({ query: search.value.trim().toLowerCase() });
  search.onkeydown = (event) => {
    if (event.key === "Enter") revealCostliest((node) => matches(node.name));
  };
  byId("process").onchange = (event) => chooseProcess(Number(event.target.value));
  byId("by-package").onchange = () => table.draw();
  byId("more").onclick = () => {
    table.limit += 200;
    table.draw();
  };
  onEach("[data-sort]", ({ sort }) => table.sortBy(sort));
  onEach("[data-cause]", ({ cause }) => filter({ cause: cause === state.cause ? null : cause }));
  onEach("[data-module]", ({ module }) => {
    chooseProcess(0);
    revealCostliest((node) => node.name === module);
  });
  icicle.canvas.onclick = (event) => icicle.click(event);
  icicle.canvas.onpointermove = (event) => icicle.describe(event);
  timeline.canvas.onpointerdown = (event) => timeline.press(event);
  timeline.canvas.onpointermove = (event) => timeline.move(event);
  timeline.canvas.onpointerup = (event) => timeline.release(event);
  timeline.canvas.ondblclick = () => timeline.reset();
  icicle.canvas.onpointerleave = timeline.canvas.onpointerleave = (event) => showTip(event);
  onresize = redraw;
  onkeydown = (event) => {
    if (event.target === search) return;
    if (event.key === "Escape") icicle.zoom(icicle.focus.parent || icicle.focus);
    if (event.key === "/") {
      event.preventDefault();
      search.focus();
    }
  };
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
darkScheme.onchange = () => setTheme(darkScheme.matches);
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
setTheme(darkScheme.matches);
if (processes.some((process) => process.imports.length)) openExplorer();
document.body.dataset.ready = "true";
