
// What clicks, touches and keys do.

const search = byId("search");
const chooseProcess = (index) => change({ process: Number(index), ...(Number(index) !== state.process && { zoom: -1, moment: -1 }) });
const pickCause = (cause, changes) => change({ ...changes, cause, sort: "", reversed: false });
// What the summary leads to should not be dimmed or hidden by an earlier choice.
const UNFILTERED = { search: "", cause: "" };

// The selection is what a browser lets a page copy in a sandboxed frame or over plain HTTP.
function copy(button) {
  getSelection().selectAllChildren(button.parentNode.querySelector("code"));
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", JSON.parse(button.dataset.exact));
    event.preventDefault();
  };
  const isCopied = document.execCommand("copy");
  document.oncopy = null;
  if (isCopied) getSelection().removeAllRanges();
  button.textContent = isCopied ? "Copied" : "Not allowed";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

// What a click does, by the data attribute of the element that was clicked.
const ACTIONS = {
  exact: (_, button) => copy(button),
  sort: ({ sort }) => table.sortBy(sort),
  key: ({ key }) => timeline.press(key),
  cause({ cause }) {
    if (cause === state.cause) return pickCause("");
    // The ledger is of the whole process.
    pickCause(cause, { zoom: -1 });
    table.jumpTo();
  },
  import({ import: index, inProcess = state.process }) {
    const process = Number(inProcess);
    icicle.jumpTo(treeOf(processes[process]).nodes[index], { ...UNFILTERED, process });
  },
  moment: ({ moment, ms }) => timeline.jumpTo(1000 * moment, 1000 * ms, UNFILTERED),
  process({ process }) {
    chooseProcess(process);
    byId("chooser").scrollIntoView();
    byId("chooser").querySelector("select").focus();
  },
};

function listenToControls() {
  onclick = (event) => {
    for (const [name, act] of Object.entries(ACTIONS)) {
      const target = event.target.closest(`[data-${name}]`);
      if (target) act(target.dataset, target);
    }
  };
  for (const select of all("select.process")) {
    processes.forEach((process, index) => select.add(new Option(nameOf(process), index)));
    select.parentNode.hidden = false;
    select.onchange = () => {
      // What stands above the list changes its height, and the list should stay where it is.
      const { top } = select.getBoundingClientRect();
      chooseProcess(select.value);
      scrollBy(0, select.getBoundingClientRect().top - top);
    };
  }
  search.oninput = () => change({ search: search.value }, { continues: true });
  byId("cause").onchange = (event) => pickCause(event.target.value);
  byId("by-package").onchange = (event) => change({ packages: event.target.checked });
  byId("show-all").onclick = () => icicle.jumpTo(chosenTree().root);
  byId("more").onclick = () => table.showMore();
  byId("more-tracks").onclick = () => {
    timeline.limit += 24;
    timeline.draw();
    if (byId("more-tracks").hidden) timeline.area.focus({ preventScroll: true });
  };
  byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
}

function listenToCharts() {
  icicle.canvas.onclick = (event) => icicle.click(event);
  icicle.canvas.onpointermove = (event) => icicle.describe(event);
  timeline.area.onpointerdown = (event) => timeline.pointerDown(event);
  timeline.area.onpointermove = (event) => timeline.pointerMove(event);
  timeline.area.onpointerup = (event) => timeline.pointerUp(event);
  timeline.area.onpointercancel = () => timeline.endDrag();
  timeline.area.ondblclick = () => timeline.zoomOut();
  icicle.canvas.onpointerleave = timeline.area.onpointerleave = onscroll = (event) => showTip(event);
  new IntersectionObserver((entries) => timeline.setNear(entries.at(-1).isIntersecting), {
    root: document,
    rootMargin: "50% 0px",
  }).observe(timeline.area);
  onbeforeprint = () => timeline.setNear(true);
  // A phone's window changes its height at every scroll, and a scroll bar comes with no event.
  let width = byId("explorer").clientWidth;
  new ResizeObserver(() => {
    if (width !== (width = byId("explorer").clientWidth)) requestAnimationFrame(drawCharts);
  }).observe(byId("explorer"));
}

// True if the key was used.
function pressKey({ key, target }) {
  if (target === timeline.area && timeline.press(key)) return true;
  if (key === "Escape" && target.closest("#reader")) timeline.zoomOut();
  else if (key === "Escape" && target === search) change({ search: "", zoom: -1 });
  else if (key === "Escape" && icicle.focus.parent) icicle.zoom(icicle.focus.parent);
  else if (key === "Escape") change({ search: "", cause: "" });
  else if (key === "Enter" && target === search) icicle.reveal(table.bestMatch());
  else if (key === "/" && target !== search) search.focus();
  else return false;
  return true;
}
