
const icicle = {
  canvas: byId("icicle"),
  cells: [],
  deepest: 120,

  get focus() {
    return chosenTree().nodes[state.zoom] ?? chosenTree().root;
  },

  zoom(node) {
    change({ zoom: node.index });
  },

  // What a tooltip says of the import is written out too, as a touch screen has no tooltips.
  showFocus() {
    const chain = [];
    for (let node = this.focus; node; node = node.parent) chain.unshift(node);
    const crumbs = (chain.length > 14 ? [chain[0], null, ...chain.slice(-12)] : chain).map((node) => {
      if (!node) return "…";
      const button = element("button", "link", node.name);
      button.onclick = () => this.zoom(node);
      return button;
    });
    const hasKeyboard = byId("crumbs").contains(document.activeElement);
    byId("crumbs").replaceChildren(...crumbs.flatMap((crumb, index) => (index ? [" › ", crumb] : [crumb])));
    if (hasKeyboard) this.takeKeyboard();
    byId("zoomed").textContent = this.factsOf(this.focus).join(" · ");
    this.canvas.parentNode.scrollTop = 0;
  },

  factsOf(node) {
    const ownLine = chosenProcess().lines[node.line];
    return [
      `total ${duration(node.total)}, ${node.parent ? "self" : "outside any import"} ${duration(node.self)}`,
      node.parent && node.totalMemory !== null && `adds ${megabytes(node.totalMemory)} in all`,
      node.asker && `imported by ${node.asker}`,
      ownLine !== node.asker && ownLine && `brought in by ${ownLine}`,
      node.error === "unfinished" ? "not finished" : node.error && `ended with ${node.error}`,
    ].filter(Boolean);
  },

  // Only what is a pixel wide is visited, so the cost depends on the screen and not on the tree.
  layOut() {
    const scale = this.canvas.clientWidth / (this.focus.size || 1);
    const cells = [];
    const queue = [{ node: this.focus, x: 0, y: 0, width: this.canvas.clientWidth }];
    for (const cell of queue) {
      cells.push(cell);
      const { node } = cell;
      const y = cell.y + ROW;
      if (y >= ROW * this.deepest) continue;
      let x = cell.x;
      let drawn = 0;
      for (const child of node.children) {
        if (child.size * scale < 3) break;
        queue.push({ node: child, x, y, width: child.size * scale });
        x += child.size * scale;
        drawn += 1;
      }
      const width = cell.x + cell.width - node.self * scale - x;
      const small = node.children.length - drawn;
      if (small && width >= 1) cells.push({ node, x, y, width, small, ms: width / scale });
      x += width;
      for (const [cause, ms] of node.causes.length ? node.causes : [[null, node.self]]) {
        if (ms * scale >= 0.7) cells.push({ node, x, y, width: ms * scale, cause, ms, isSelf: true });
        x += ms * scale;
      }
    }
    return cells;
  },

  draw() {
    byId("imports").hidden = !chosenTree().nodes.length;
    if (byId("imports").hidden) return;
    byId("colours").textContent = chosenTree().hasCauses ? ", by cause" : "; a log has no causes, so colours are packages";
    this.cells = this.layOut();
    const height = this.cells.reduce((lowest, cell) => Math.max(lowest, cell.y), 0) + ROW;
    const context = contextOf(this.canvas, this.canvas.clientWidth, height);
    for (const cell of this.cells) {
      if (cell.isSelf) this.drawSelf(context, cell);
      else if (cell.small) this.drawSmall(context, cell);
      else this.drawImport(context, cell);
    }
    const causes = this.focus.mix.map(([cause, ms]) => element("span", "", swatch(cause), `${cause} ${duration(ms)}`));
    byId("legend").replaceChildren(...causes.slice(0, 8), this.focus.parent ? "" : overThreads());
  },

  // Writes the first name that fits, or else as much of the last as does.
  label(context, cell, colour, names) {
    if (cell.width < 27) return;
    let text = names.find((name) => fits(context, name, cell.width));
    if (!text) {
      text = names.at(-1).slice(0, cell.width / 5);
      while (text && !fits(context, `${text}…`, cell.width)) text = text.slice(0, -1);
      text = text.length > 2 ? `${text}…` : "";
    }
    write(context, text, cell.x, cell.y, colour);
  },

  drawSelf(context, cell) {
    const { node, cause } = cell;
    const isPicked = matches(node.name) && (!state.cause || state.cause === cause);
    fill(context, cell, cause ? colourOf(cause) : packageColour(node.name), isPicked ? 1 : 0.15);
    const time = duration(cell.ms);
    const names = cause ? [`${cause} ${time}`, cause] : [`self ${time}`, "self"];
    if (cause && node.parent) names.unshift(`self: ${cause} ${time}`);
    this.label(context, cell, isPicked ? "on-colour" : "quiet", names);
  },

  drawSmall(context, cell) {
    fill(context, cell, colourOf("line"), 0.7);
    const count = cell.small.toLocaleString("en");
    this.label(context, cell, "quiet", [`${count} smaller, ${duration(cell.ms)}`, `+${count}`]);
  },

  // Tinted by the main cause under it, and underlined with all of them.
  drawImport(context, cell) {
    const { node } = cell;
    const isPicked = matches(node.name);
    const tint = node.mainCause ? colourOf(node.mainCause) : packageColour(node.name);
    fill(context, cell, tint, isPicked ? 0.36 : 0.08);
    let x = cell.x;
    for (const [cause, ms] of isPicked ? node.mix : []) {
      const width = ((cell.width - 1) * ms) / (node.size || 1);
      context.globalAlpha = !state.cause || state.cause === cause ? 1 : 0.15;
      context.fillStyle = colourOf(cause);
      context.fillRect(x, cell.y + ROW - 4, width, 3);
      x += width;
    }
    context.globalAlpha = 1;
    if (query() && isPicked) {
      context.strokeStyle = colourOf("accent");
      context.strokeRect(cell.x + 0.5, cell.y + 0.5, cell.width - 2, ROW - 2);
    }
    const last = node.name.split(".").at(-1);
    const names = [`${node.name}  ${duration(node.size)}`, node.name, `${last}  ${duration(node.size)}`, last];
    if (!node.parent && node.size > 1.02 * node.total) names.unshift(`${names[0]} over all threads`);
    this.label(context, cell, node.error ? "bad" : isPicked ? "ink" : "quiet", names);
  },

  describe(event) {
    const cell = cellAt(this.cells, event);
    if (!cell) return showTip(event);
    const { node } = cell;
    if (cell.small) {
      return showTip(event, `${counted(cell.small, "smaller import")} of ${node.name}`, duration(cell.ms));
    }
    const causes = cell.isSelf ? node.causes : node.mix;
    showTip(
      event,
      cell.isSelf ? `${node.name}: ${node.parent ? "self time" : "outside any import"}` : node.name,
      ...this.factsOf(node),
      ...causes.slice(0, 6).map(([cause, ms]) => [swatch(cause), `${cause} ${duration(ms)}`]),
    );
  },

  click(event) {
    const node = cellAt(this.cells, event)?.node;
    if (node) this.zoom(node === this.focus && event.offsetY < ROW ? node.parent || node : node);
    showTip(event);
  },

  reveal(node, changes = {}) {
    if (!node) return;
    change({ ...changes, zoom: node.index });
    byId("imports").scrollIntoView({ block: "nearest" });
  },

  // The import's name takes it, so that it is seen and read out.
  takeKeyboard() {
    byId("crumbs").lastChild.focus({ preventScroll: true });
  },

  jumpTo(node, changes) {
    this.reveal(node, changes);
    this.takeKeyboard();
  },
};
