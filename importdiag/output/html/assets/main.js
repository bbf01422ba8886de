
// Brings the page into line with the state, and starts it.

function showProcess() {
  const isChosen = (view) => Number(view.dataset.view) === state.process;
  for (const view of all("[data-view]")) view.hidden = !isChosen(view);
  if (byId("no-view")) byId("no-view").hidden = all("[data-view]").some(isChosen);
  search.hidden = byId("by-package").parentNode.hidden = !chosenTree().nodes.length;
  for (const select of all("select.process")) select.value = state.process;
  for (const button of all("[data-process]")) {
    button.setAttribute("aria-current", Number(button.dataset.process) === state.process);
  }
}

function showFilters() {
  if (search.value !== state.search) search.value = state.search;
  byId("by-package").checked = state.packages;
  for (const button of all("[data-cause]")) button.setAttribute("aria-pressed", button.dataset.cause === state.cause);
  const causes = new Set(["", ...chosenTree().root.mix.map(([cause]) => cause), state.cause]);
  byId("cause").replaceChildren(...[...causes].map((cause) => new Option(cause || "All causes", cause)));
  byId("cause").value = state.cause;
  byId("cause").hidden = causes.size < 2;
}

// `changed` has keys of the state. A part is left alone unless it depends on one of them.
function render(changed = Object.keys(state)) {
  const touches = (...keys) => ["process", ...keys].some((key) => changed.includes(key));
  if (touches()) showProcess();
  if (touches("search", "cause", "packages")) showFilters();
  if (touches("zoom")) icicle.showFocus();
  if (touches("zoom", "search", "cause")) icicle.draw();
  if (touches("zoom", "search", "cause", "packages", "sort", "reversed")) {
    table.limit = table.firstRows;
    table.draw();
  }
  if (touches("search", "cause", "from", "to", "moment")) timeline.refresh();
}

function drawCharts() {
  icicle.draw();
  timeline.refresh();
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  colours.clear();
  render();
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
darkScheme.onchange = () => setTheme(darkScheme.matches);
onpopstate = () => adopt(stateInAddress());
onkeydown = (event) => {
  const isTheBrowsers = event.altKey || event.ctrlKey || event.metaKey || event.isComposing;
  if (!isTheBrowsers && pressKey(event)) event.preventDefault();
};
byId("explorer").hidden = false;
byId("when").hidden = !timeline.everyTrack.length;
listenToControls();
setTheme(darkScheme.matches);
listenToCharts();
document.body.dataset.ready = "true";
