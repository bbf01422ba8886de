
const timeline = {
  canvas: byId("timeline"),
  gutter: 130,
  // A canvas cannot be of any height, so many processes get fewer rows each.
  mostTracks: 200,
  tracks: processes.flatMap((process) =>
    process.tracks.map((track, index) => ({
      process,
      name: index ? `  ${track.name}` : process.role,
      bars: track.bars.filter((bar) => bar[1] !== "process" || processes.length > 1),
    })),
  ),
  cells: [],
  from: 0,
  to: 1,
  dragFrom: null,

  reset() {
    const end = (latest, track) => track.bars.reduce((most, bar) => Math.max(most, bar[3]), latest);
    this.show(0, this.tracks.reduce(end, 1));
  },

  show(from, to) {
    Object.assign(this, { from, to });
    byId("range").textContent = `${from ? duration(from / 1000) : 0} to ${duration(to / 1000)}`;
    this.draw();
  },

  timeAt(x) {
    const share = (x - this.gutter) / (this.canvas.clientWidth - this.gutter);
    return this.from + Math.max(0, Math.min(1, share)) * (this.to - this.from);
  },

  // Imports nest from the top. Under them is what the thread was doing or waiting for.
  layOut() {
    const scale = (this.canvas.clientWidth - this.gutter) / (this.to - this.from);
    const importRows = this.tracks.length > 8 ? 2 : this.tracks.length > 2 ? 3 : 5;
    const [cells, headings] = [[], []];
    let top = ROW + 2;
    for (const track of this.tracks.slice(0, this.mostTracks)) {
      const [enclosing, events] = [[], []];
      let [rows, lanes] = [0, 0];
      for (const [name, cause, start, end] of track.bars) {
        const x = this.gutter + (Math.max(start, this.from) - this.from) * scale;
        const width = this.gutter + (Math.min(end, this.to) - this.from) * scale - x;
        if (width < 0.6) continue;
        const cell = { name, cause, start, end, x, width, process: track.process };
        if (!["import", "process", "phase"].includes(cause)) {
          events.push(cell);
          continue;
        }
        while (enclosing.length && enclosing.at(-1).end <= start) enclosing.pop();
        // Of the imports that fill the view, only the innermost is worth a row.
        if (this.from > 0 && enclosing.length === 2 && end >= this.to && start <= this.from) {
          enclosing.pop().width = 0;
        }
        if (enclosing.length < importRows) {
          cells.push(Object.assign(cell, { y: top + ROW * enclosing.length }));
          rows = Math.max(rows, enclosing.length + 1);
        }
        enclosing.push(cell);
      }
      const laneEnds = [];
      for (const cell of events) {
        while (laneEnds.length && laneEnds.at(-1) <= cell.start) laneEnds.pop();
        const lane = Math.min(laneEnds.length, 2);
        laneEnds.push(cell.end);
        cells.push(Object.assign(cell, { y: top + ROW * (rows + lane), isEvent: true }));
        lanes = Math.max(lanes, lane + 1);
      }
      if (!rows && !lanes && track.name !== track.process.role) continue;
      headings.push({ name: track.name, x: -4, y: top, width: this.gutter });
      top += ROW * Math.max(1, rows + lanes) + 8;
    }
    if (this.tracks.length > this.mostTracks) {
      const name = `${this.tracks.length - this.mostTracks} more`;
      headings.push({ name, x: -4, y: top, width: this.gutter });
      top += ROW;
    }
    return { cells, headings, height: top, scale };
  },

  draw() {
    const { cells, headings, height, scale } = this.layOut();
    const context = contextOf(this.canvas, height);
    this.cells = cells;
    this.drawAxis(context, height, scale);
    for (const heading of headings) label(context, heading, colourOf("ink"), [heading.name]);
    for (const cell of cells) {
      const isPicked = matches(cell.name) && (!state.cause || state.cause === cell.cause);
      const colour = colourOf(cell.isEvent ? cell.cause : this.mainCause(cell));
      const names = cell.cause === "import" ? [cell.name, cell.name.split(".").at(-1)] : [cell.name];
      fill(context, cell, colourOf("card"), 1);
      fill(context, cell, colour, !isPicked ? 0.12 : cell.isEvent ? 1 : 0.35);
      label(context, cell, colourOf(!isPicked ? "quiet" : cell.isEvent ? "on-colour" : "ink"), names);
    }
    return context;
  },

  mainCause({ process, name }) {
    process.tree ??= treeOf(process);
    process.mainCauses ??= new Map(process.tree.nodes.map((node) => [node.name, node.mainCause]));
    return process.mainCauses.get(name) ?? "interpreter";
  },

  drawAxis(context, height, scale) {
    const least = 90 / scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= least);
    const [unit, size] = step >= 1e5 ? ["s", 1e6] : ["ms", 1e3];
    const first = Math.ceil(this.from / step);
    for (let tick = 0; tick < 100 && (first + tick) * step < this.to; tick += 1) {
      const time = (first + tick) * step;
      const x = Math.round(this.gutter + (time - this.from) * scale);
      context.fillStyle = colourOf("line");
      context.fillRect(x, 4, 1, height);
      context.fillStyle = colourOf("quiet");
      if (x < this.canvas.clientWidth - 40) context.fillText(`${+(time / size).toFixed(3)} ${unit}`, x + 4, ROW / 2);
    }
  },

  move(event) {
    if (this.dragFrom !== null) {
      const context = this.draw();
      context.globalAlpha = 0.2;
      context.fillStyle = colourOf("accent");
      context.fillRect(this.dragFrom, 0, event.offsetX - this.dragFrom, this.canvas.clientHeight);
      return showTip(event);
    }
    const cell = cellAt(this.cells, event);
    if (!cell) return showTip(event);
    const when = `${duration((cell.end - cell.start) / 1000)}, from ${duration(cell.start / 1000)}`;
    showTip(event, cell.name, when, cell.isEvent && [swatch(cell.cause), cell.cause]);
  },

  press(event) {
    this.dragFrom = event.offsetX;
    this.canvas.setPointerCapture(event.pointerId);
  },

  release(event) {
    if (this.dragFrom === null) return;
    const [from, to] = [this.dragFrom, event.offsetX].map((x) => this.timeAt(x)).sort((a, b) => a - b);
    const isDrag = Math.abs(event.offsetX - this.dragFrom) > 4 && to - from > 20;
    this.dragFrom = null;
    if (isDrag) this.show(from, to);
    else this.draw();
  },
};
