
// All that the reader has chosen. The charts and the controls are drawn from it alone, and the
// address holds it, so that Back, a reload and a shared link all give the same page.

const DEFAULTS = {
  process: focusedProcess,
  // The position of the import that the chart is zoomed to.
  zoom: -1,
  search: "",
  cause: "",
  packages: false,
  // Empty for the default: the picked cause, or else self time.
  sort: "",
  reversed: false,
  // The timeline's range in microseconds, if `to` is the later.
  from: 0,
  to: 0,
  // The moment that a row led to, in microseconds.
  moment: -1,
};
// In a frame, such as a notebook's, Back belongs to the page around it.
const keepsHistory = window === top;
let state = stateInAddress();

const chosenProcess = () => processes[state.process];
const query = () => state.search.trim().toLowerCase();
const matches = (name) => name.toLowerCase().includes(query());

function stateInAddress() {
  const found = { ...DEFAULTS };
  for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
    const kind = Object.hasOwn(DEFAULTS, key) && typeof DEFAULTS[key];
    if (kind === "string") found[key] = text;
    if (kind === "boolean") found[key] = text === "true";
    if (kind === "number" && /^\d{1,15}$/.test(text)) found[key] = Number(text);
  }
  // The address may have been kept from another report.
  return processes[found.process] ? found : { ...DEFAULTS };
}

let openStep = false;

function adopt(next) {
  const changed = Object.keys(next).filter((key) => next[key] !== state[key]);
  [state, openStep] = [next, false];
  if (changed.length) render(changed);
}

// With `continues`, a run of changes to the same keys, such as the letters of a search, is one step.
function change(changes, { continues = false } = {}) {
  const next = { ...state, ...changes };
  if (Object.keys(changes).every((key) => next[key] === state[key])) return;
  const chosen = Object.entries(next).filter(([key, value]) => value !== DEFAULTS[key]);
  // Before the page moves, so that Back returns to where the reader was.
  const step = continues && openStep === Object.keys(changes).join() ? "replaceState" : "pushState";
  if (keepsHistory) history[step](null, "", `#${new URLSearchParams(chosen)}`);
  adopt(next);
  openStep = continues && Object.keys(changes).join();
}
