
const table = {
  key: "self",
  isDescending: true,
  firstRows: 15,
  limit: 15,
  keys: {
    name: (row) => row.name,
    self: (row) => (state.cause ? new Map(row.causes).get(state.cause) : row.self),
    total: (row) => row.total,
    cause: (row) => row.causes[0]?.[0] ?? "",
    asker: (row) => row.asker || row.parent.name,
  },

  sortBy(key) {
    this.isDescending = key === this.key ? !this.isDescending : key === "self" || key === "total";
    this.key = key;
    this.draw();
  },

  // A package's total counts each import that entered it, and none of those inside another.
  packages() {
    const sums = new Map();
    for (const node of state.tree.nodes) {
      const name = packageOf(node.name);
      if (!sums.has(name)) sums.set(name, { ...node, name, node, error: "", self: 0, total: 0, causes: new Map() });
      const sum = sums.get(name);
      sum.self += node.self;
      addCauses(sum.causes, node.causes);
      let above = node.parent;
      while (above.parent && packageOf(above.name) !== name) above = above.parent;
      if (!above.parent) sum.total += node.size;
    }
    return [...sums.values()].map((sum) => ({ ...sum, causes: costliestFirst(sum.causes) }));
  },

  draw() {
    const isSummed = byId("by-package").checked;
    const hasCause = (row) => !state.cause || row.causes.some(([cause]) => cause === state.cause);
    const rows = (isSummed ? this.packages() : state.tree.nodes).filter((row) => matches(row.name) && hasCause(row));
    const sign = this.isDescending ? -1 : 1;
    const keyed = rows.map((row) => [this.keys[this.key](row), row]);
    keyed.sort(([a], [b]) => (a < b ? -sign : a > b ? sign : 0));
    const longest = rows.reduce((most, row) => Math.max(most, row.self), 0) || 1;
    const shown = keyed.slice(0, this.limit).map(([, row]) => this.row(row, longest));
    document.querySelector("#modules tbody").replaceChildren(...shown);
    for (const heading of document.querySelectorAll("#modules th")) {
      const order = this.isDescending ? "descending" : "ascending";
      if (heading.dataset.sort === this.key) heading.setAttribute("aria-sort", order);
      else heading.removeAttribute("aria-sort");
    }
    byId("more").hidden = rows.length <= this.limit;
    byId("more").textContent = `Show more (${(rows.length - shown.length).toLocaleString("en")} left)`;
    const self = duration(rows.reduce((sum, row) => sum + this.keys.self(row), 0));
    const found = `${counted(rows.length, isSummed ? "package" : "import")}, ${self} of self time`;
    byId("matches").textContent = state.query || state.cause ? found + (state.cause ? ` in ${state.cause}` : "") : "";
  },

  row(row, longest) {
    const name = element("button", "link", row.name);
    name.onclick = () => icicle.reveal(row.node || row);
    const parts = (row.causes.length ? row.causes : [[null, row.self]]).map(([cause, ms]) => {
      const part = element("i");
      part.style.width = `${(100 * ms) / longest}%`;
      part.style.background = cause ? colourOf(cause) : packageColour(row.name);
      part.title = `${cause ?? "self"} ${duration(ms)}`;
      return part;
    });
    return element(
      "tr", "",
      element("td", "mono", name, row.error ? element("span", "failure", row.error) : ""),
      element("td", "figure", duration(row.self)),
      element("td", "figure", duration(row.total)),
      element("td", "", element("span", "bar", ...parts)),
      element("td", "quiet", this.keys.cause(row)),
      element("td", "mono quiet", row.asker || (row.parent.parent ? row.parent.name : "")),
    );
  },
};
