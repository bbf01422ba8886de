"use strict";
// Text from a report reaches the page only as text nodes and canvas text.

const ROW = 22;
const processes = JSON.parse(document.getElementById("data").textContent);
const state = { tree: null, query: "", cause: null };
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function duration(ms) {
  if (ms >= 59950) {
    const seconds = Math.round(ms / 1000);
    return `${Math.floor(seconds / 60)}m ${String(seconds % 60).padStart(2, "0")}s`;
  }
  if (ms >= 999.5) return `${(ms / 1000).toFixed(ms < 9995 ? 2 : 1)} s`;
  return `${ms.toFixed(ms >= 9.95 ? 0 : ms >= 0.095 ? 1 : 2)} ms`;
}

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const packageOf = (name) => name.split(".", 1)[0];
const matches = (name) => name.toLowerCase().includes(state.query);
const costliestFirst = (causes) => [...causes].sort((a, b) => b[1] - a[1]);

function addCauses(totals, causes) {
  for (const [cause, ms] of causes) totals.set(cause, (totals.get(cause) || 0) + ms);
}

const colours = new Map();
function colourOf(name) {
  if (!colours.has(name)) {
    const style = getComputedStyle(document.documentElement);
    const value = style.getPropertyValue(`--${name}`) || style.getPropertyValue("--unattributed");
    colours.set(name, value.trim());
  }
  return colours.get(name);
}

// A log has no causes, so its colours only tell packages apart.
function packageColour(name) {
  let hash = 7;
  for (const letter of packageOf(name)) hash = (hash * 31 + letter.codePointAt(0)) % 3607;
  return `hsl(${(hash * 47) % 360} 58% 70%)`;
}

function swatch(cause) {
  const made = element("i", "swatch");
  made.style.background = colourOf(cause);
  return made;
}

// Parents come before their children, so neither pass needs recursion.
function treeOf(process) {
  const node = (name, self, total, causes, asker, error) => ({
    name, self, total, asker, error, children: [], size: self,
    causes: costliestFirst(Object.entries(causes)),
  });
  const outside = Object.values(process.outside).reduce((sum, ms) => sum + ms, 0);
  const root = node(process.role, outside, process.wall, process.outside, "", "");
  const nodes = [];
  for (const [name, parent, self, total, causes, asker, error] of process.imports) {
    const made = node(name, Math.max(0, self), total, causes, asker, error);
    made.parent = parent === null ? root : nodes[parent];
    made.parent.children.push(made);
    nodes.push(made);
  }
  for (const each of [...nodes].reverse().concat(root)) {
    each.children.sort((a, b) => b.size - a.size);
    const mix = new Map(each.causes);
    for (const child of each.children) addCauses(mix, child.mix);
    each.mix = costliestFirst(mix);
    // Waiting for a CPU says nothing about the module, and on a busy machine would tint them all.
    each.mainCause = (each.mix.find(([cause]) => cause !== "scheduler") ?? each.mix[0])?.[0];
    if (each.parent) each.parent.size += each.size;
  }
  return { root, nodes, hasCauses: root.mix.length > 0 };
}

function contextOf(canvas, height) {
  const scale = window.devicePixelRatio || 1;
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * scale;
  canvas.height = height * scale;
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

function fill(context, cell, colour, alpha) {
  context.globalAlpha = alpha;
  context.fillStyle = colour;
  context.fillRect(cell.x, cell.y, cell.width > 2 ? cell.width - 1 : cell.width, ROW - 1);
  context.globalAlpha = 1;
}

// Writes the first label that fits, or else as much of the last as does.
function label(context, cell, colour, labels) {
  const room = cell.width - 9;
  if (room < 18) return;
  const fits = (text) => context.measureText(text).width <= room;
  let text = labels.find(fits);
  if (!text) {
    text = labels.at(-1).slice(0, room / 5);
    while (text && !fits(`${text}…`)) text = text.slice(0, -1);
    text = text.length > 2 ? `${text}…` : "";
  }
  context.fillStyle = colour;
  context.fillText(text, cell.x + 4, cell.y + ROW / 2 - 0.5);
}

function cellAt(cells, { offsetX: x, offsetY: y }) {
  return cells.findLast((c) => x >= c.x && x < c.x + c.width && y >= c.y && y < c.y + ROW);
}

function showTip(event, title, ...lines) {
  const tip = byId("tip");
  tip.hidden = !title;
  if (!title) return;
  tip.replaceChildren(element("b", "", title), ...lines.filter(Boolean).map((line) => element("p", "", ...[line].flat())));
  const below = event.clientY + 16;
  const fitsBelow = below + tip.offsetHeight < innerHeight;
  tip.style.left = "0";
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${fitsBelow ? below : event.clientY - tip.offsetHeight - 10}px`;
}
