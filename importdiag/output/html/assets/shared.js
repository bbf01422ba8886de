"use strict";
// Text from a report reaches the page only as text nodes and canvas text.

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const { focus: focusedProcess, processes } = JSON.parse(byId("data").textContent);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// As in units.py, but finer: a slice of the timeline can be a few microseconds long.
function duration(ms) {
  if (ms >= 59950) {
    const seconds = Math.round(ms / 1000);
    return `${Math.floor(seconds / 60)}m ${String(seconds % 60).padStart(2, "0")}s`;
  }
  if (ms >= 999.5) return `${(ms / 1000).toFixed(ms < 9995 ? 2 : 1)} s`;
  return `${ms.toFixed(ms >= 9.95 ? 0 : ms >= 0.095 ? 1 : 2)} ms`;
}

function megabytes(mb) {
  if (Math.abs(mb) >= 999.5) return `${(mb / 1024).toFixed(1)} GB`;
  return `${Math.abs(mb) >= 9.95 ? mb.toFixed(0) : (Math.round(10 * mb) / 10 || 0).toFixed(1)} MB`;
}

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const nameOf = ({ role, pid }) => (pid ? `${role} (pid ${pid})` : role);

// The first of those with the highest score, or undefined if there are none.
function highest(items, score) {
  let [best, bestScore] = [undefined, -Infinity];
  for (const item of items) {
    const its = score(item);
    if (its > bestScore) [best, bestScore] = [item, its];
  }
  return best;
}
