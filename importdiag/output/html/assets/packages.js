
// Sums imports by package. An import hook's time goes to the hook's package, as in the terminal.

// The outermost import of the package that `node` lies in, up to `top`. Undefined if there is none.
function entryOf(name, node, top) {
  let entry;
  for (let above = node; above.parent && above !== top.parent; above = above.parent) {
    if (packageOf(above.name) === name) entry = above;
  }
  return entry;
}

// A hook's time is not known by cause, so it takes the same share of each of the import's causes.
function addTime(sum, node, ms) {
  sum.self += ms;
  addCauses(sum.causes, node.causes.map(([cause, whole]) => [cause, node.self && (whole * ms) / node.self]));
}

const emptySum = (facts) => ({ ...facts, self: 0, causes: new Map() });
const withCausesSorted = (sum) => ({ ...sum, causes: costliestFirst(sum.causes).filter(([, ms]) => ms > 0) });

// A package's `entries` split its self time by the import that entered it. Its total counts each
// of those, and the time that its hook took outside them.
function packagesWithin(top) {
  if (top.packages) return top.packages;
  const sums = new Map();
  const add = (name, node, ms) => {
    if (!sums.has(name)) sums.set(name, emptySum({ name, total: 0, memory: null, entries: new Map() }));
    const [sum, entry] = [sums.get(name), entryOf(name, node, top)];
    const start = entry ?? node;
    if (!sum.entries.has(start)) {
      sum.entries.set(start, emptySum({ node: start, isHooked: !entry }));
      sum.total += entry ? entry.total : ms;
    }
    addTime(sum, node, ms);
    addTime(sum.entries.get(start), node, ms);
    return sum;
  };
  for (const node of importsWithin(top)) {
    const hookMs = Math.min(node.hookMs, node.self);
    const sum = add(packageOf(node.name), node, node.self - hookMs);
    if (node.memory !== null) sum.memory += node.memory;
    if (node.hook) add(node.hook, node, hookMs);
  }
  const finished = (sum) => ({ ...withCausesSorted(sum), entries: [...sum.entries.values()].map(withCausesSorted) });
  return (top.packages = [...sums.values()].map(finished));
}
