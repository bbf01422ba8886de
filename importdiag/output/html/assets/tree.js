
// A process's imports as a tree, and questions about it.

const packageOf = (name) => name.split(".", 1)[0];
const isWithin = (name, parent) => `${name}.`.startsWith(`${parent}.`);
const costliestFirst = (causes) => [...causes].sort((a, b) => b[1] - a[1]);
const msIn = (causes, cause) => causes.find(([name]) => name === cause)?.[1] ?? 0;
const treeOf = (process) => (process.tree ??= buildTree(process));
const chosenTree = () => treeOf(chosenProcess());
// The ledger has only what the main thread did or waited for.
const overThreads = () => (chosenProcess().inThreads ? " over all threads" : "");

function addCauses(totals, causes) {
  for (const [cause, ms] of causes) totals.set(cause, (totals.get(cause) || 0) + ms);
}

function mixOf(node) {
  const mix = new Map(node.causes);
  for (const child of node.children) addCauses(mix, child.mix);
  return costliestFirst(mix);
}

// Parents come before their children, so neither pass needs recursion.
function buildTree(process) {
  const node = (index, name, self, total, causes, asker = "", error = "", memory = null, line = null, hook = "", hookMs = 0) => ({
    index, name, self, total, asker, error, memory, line, hook, hookMs, children: [], size: self, totalMemory: memory,
    parent: null, mix: null, mainCause: undefined,
    causes: costliestFirst(Object.entries(causes)),
  });
  const outside = Object.values(process.outside).reduce((sum, ms) => sum + ms, 0);
  const root = node(-1, process.role, outside, process.wall, process.outside);
  const nodes = [];
  for (const [name, parent, self, total, causes, ...facts] of process.imports) {
    const made = node(nodes.length, name, Math.max(0, self), total, causes, ...facts);
    made.parent = parent === null ? root : nodes[parent];
    made.parent.children.push(made);
    nodes.push(made);
  }
  for (const each of [...nodes].reverse().concat(root)) {
    each.children.sort((a, b) => b.size - a.size);
    each.mix = each.children.length ? mixOf(each) : each.causes;
    // Waiting for a CPU says nothing about the module, and on a busy machine would tint them all.
    each.mainCause = (each.mix.find(([cause]) => cause !== "scheduler") ?? each.mix[0])?.[0];
    if (each.parent) each.parent.size += each.size;
    if (each.parent && each.totalMemory !== null) each.parent.totalMemory += each.totalMemory;
  }
  return { root, nodes, hasCauses: root.mix.length > 0, hasMemory: root.totalMemory !== null };
}

// The import itself and all those beneath it, parents first.
function importsWithin(top) {
  const nodes = [top];
  for (const node of nodes) for (const child of node.children) nodes.push(child);
  return top.parent ? nodes : nodes.slice(1);
}
