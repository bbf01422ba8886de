
const table = {
  firstRows: 15,
  limit: 15,
  keys: {
    name: (row) => row.name,
    picked: (row) => msIn(row.causes, state.cause),
    self: (row) => row.self,
    total: (row) => row.total,
    memory: (row) => row.memory ?? -Infinity,
    cause: (row) => row.causes[0]?.[0] ?? "",
    asker: (row) => table.askerOf(row),
  },
  figures: ["picked", "self", "total", "memory"],

  isShown(key) {
    if (key === "picked") return state.cause !== "";
    return key === "memory" ? chosenTree().hasMemory : Object.hasOwn(this.keys, key);
  },

  // With no causes, their column has self time, to scale.
  columnOf: (key) => (key === "cause" && !chosenTree().hasCauses ? "self" : key),

  // Always one whose column can be seen.
  get key() {
    return [this.columnOf(state.sort), "picked", "self"].find((key) => this.isShown(key));
  },

  sortBy(heading) {
    const key = this.columnOf(heading);
    change({ sort: key, reversed: key === this.key && !state.reversed });
  },

  rows(top) {
    const rows = state.packages ? packagesWithin(top) : importsWithin(top);
    return rows.filter((row) => matches(row.name) && (!state.cause || this.keys.picked(row) > 0));
  },

  // With a cause picked, only its time counts.
  ownMs(row) {
    return this.keys[state.cause ? "picked" : "self"](row);
  },

  // A package's row describes, and opens, the import that has most of its time.
  mainEntryOf(row) {
    return row.entries ? highest(row.entries, (entry) => this.ownMs(entry)) : { node: row };
  },

  askerOf(row) {
    const { node, isHooked } = this.mainEntryOf(row);
    if (isHooked) return `its hook, in ${node.name}`;
    return node.asker || (node.parent.parent ? node.parent.name : "");
  },

  // Of the whole process, so that one search can follow another. A search for `re` means that
  // package, and not every name with those letters in it.
  bestMatch() {
    const rows = this.rows(chosenTree().root);
    const named = rows.filter((row) => isWithin(row.name.toLowerCase(), query()));
    const best = highest(named.length ? named : rows, this.keys[state.cause ? "picked" : "total"]);
    return best && this.mainEntryOf(best).node;
  },

  // Empty while the chart shows the whole process.
  get scope() {
    return icicle.focus.parent ? ` within ${icicle.focus.name}` : "";
  },

  draw() {
    const [rows, key] = [this.rows(icicle.focus), this.key];
    const isDescending = this.figures.includes(key) !== state.reversed;
    const sign = isDescending ? -1 : 1;
    const keyed = rows.map((row) => [this.keys[key](row), row]);
    keyed.sort(([a], [b]) => (a < b ? -sign : a > b ? sign : 0));
    const longest = highest(rows, this.keys.self)?.self || 1;
    const shown = keyed.slice(0, this.limit).map(([, row]) => this.row(row, longest));
    document.querySelector("#modules tbody").replaceChildren(...shown);
    for (const heading of all("#modules th")) {
      const { sort } = heading.dataset;
      heading.hidden = !this.isShown(sort);
      if (sort === "picked") heading.firstChild.textContent = `In ${state.cause}`;
      if (sort === "cause") heading.firstChild.textContent = chosenTree().hasCauses ? "Mostly" : "Self, to scale";
      if (sort === key) heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
      else heading.removeAttribute("aria-sort");
    }
    document.querySelector("#modules table").hidden = !rows.length;
    byId("modules").classList.toggle("has-cause", state.cause !== "");
    byId("no-rows").textContent = rows.length ? "" : this.whyEmpty();
    byId("more").hidden = rows.length <= this.limit;
    byId("more").textContent = `Show more (${(rows.length - shown.length).toLocaleString("en")} left)`;
    const ms = rows.reduce((sum, row) => sum + this.ownMs(row), 0);
    const found = `${counted(rows.length, state.packages ? "package" : "import")}, ${duration(ms)} of self time`;
    byId("matches").textContent = query() || state.cause ? found + (state.cause ? ` in ${state.cause}` : "") + this.scope + overThreads() : "";
    byId("scope").textContent = this.scope;
    byId("show-all").hidden = !this.scope;
  },

  // The keyboard follows, to the heading of the column that gives the order.
  jumpTo() {
    byId("modules").scrollIntoView({ block: "nearest" });
    const heading = document.querySelector("#modules table:not([hidden]) th[aria-sort] button");
    (heading ?? byId("no-rows")).focus({ preventScroll: true });
  },

  showMore() {
    const first = this.limit;
    this.limit += 200;
    this.draw();
    all("#modules tbody button")[first].focus();
  },

  whyEmpty() {
    const { root, nodes } = chosenTree();
    const [cause, role, noun] = [state.cause, chosenProcess().role, state.packages ? "package" : "module"];
    if (!nodes.length) return `No import was seen in ${role}.`;
    if (cause && !nodes.some(this.keys.picked)) {
      const ms = msIn(root.causes, cause);
      if (!ms) return `No time went to ${cause} in ${role}.`;
      return `No module has time in ${cause}: all ${duration(ms)} of it came while nothing was being imported.`;
    }
    if (!query()) return `No ${noun}${this.scope} has time in ${cause}.`;
    return `No ${noun}${this.scope}${cause ? ` with time in ${cause}` : ""} has “${state.search.trim()}” in its name.`;
  },

  row(row, longest) {
    const name = element("button", "link", row.name);
    name.onclick = () => icicle.jumpTo(this.mainEntryOf(row).node);
    const parts = (row.causes.length ? row.causes : [[null, row.self]]).map(([cause, ms]) => {
      const part = element("i");
      part.style.width = `${(100 * ms) / longest}%`;
      part.style.background = cause ? colourOf(cause) : packageColour(row.name);
      part.title = `${cause ?? "self"} ${duration(ms)}`;
      return part;
    });
    const figures = this.figures.filter((key) => this.isShown(key)).map((key) => {
      if (key !== "memory") return duration(this.keys[key](row));
      return row.memory === null ? "?" : megabytes(row.memory);
    });
    return element(
      "tr", "",
      element("td", "mono", name, row.error ? element("span", "failure", row.error) : ""),
      ...figures.map((figure) => element("td", "figure", figure)),
      element("td", "quiet causes", element("span", "bar", ...parts), this.keys.cause(row)),
      element("td", "mono quiet asker", this.keys.asker(row)),
    );
  },
};
