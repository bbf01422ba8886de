
// Each thread on one clock. One slice is selected at a time, by pointer or by key, and read out.

const timeline = {
  area: byId("timeline"),
  limit: 12,
  // In microseconds.
  shortestRange: 20,
  everyTrack: processes.flatMap((process) =>
    process.tracks
      .map(({ name, bars }) => ({ process, name, bars: bars.filter((bar) => bar[1] !== "process" || processes.length > 1) }))
      .filter((track) => track.bars.length),
  ),
  selected: null,
  dragFrom: null,
  isNear: false,
  isStale: true,

  // The chosen process comes first.
  get tracks() {
    const isOther = (track) => track.process !== chosenProcess();
    return this.everyTrack.toSorted((a, b) => isOther(a) - isOther(b));
  },

  get range() {
    if (state.to > state.from) return { start: state.from, end: state.to, isZoomed: true };
    const latest = (end, track) => track.bars.reduce((most, bar) => Math.max(most, bar[3]), end);
    return (this.whole ??= { start: 0, end: this.everyTrack.reduce(latest, 1) });
  },

  rangeOf(start, end) {
    const from = Math.max(0, Math.floor(start));
    return { from, to: Math.max(Math.ceil(end), from + this.shortestRange) };
  },

  zoom(start, end, options) {
    change(this.rangeOf(start, end), options);
  },

  // Marks the moment, and selects what the chosen process began then, if anything.
  jumpTo(time, length, changes) {
    const moment = Math.max(0, Math.round(time));
    this.selected = sliceFrom(moment, this.tracks.filter((track) => track.process === chosenProcess())) ?? null;
    change({ ...changes, ...this.rangeOf(moment - 0.1 * length, moment + 1.1 * length), moment });
    this.draw();
    byId("when").scrollIntoView();
    this.area.focus({ preventScroll: true });
  },

  zoomOut() {
    change({ from: 0, to: 0 });
  },

  trackName: ({ process, name }) => (processes.length > 1 ? `${nameOf(process)}: ${name}` : name),

  // It is far down the page, so neither opening the page nor a search waits for it.
  refresh() {
    const { start, end } = this.range;
    byId("range").textContent = `${start ? duration(start / 1000) : 0} to ${duration(end / 1000)}`;
    this.isStale = true;
    this.setNear(this.isNear);
  },

  setNear(isNear) {
    this.isNear = isNear;
    if (isNear && this.isStale) this.draw();
  },

  draw() {
    this.isStale = false;
    const { range, tracks } = this;
    const width = this.area.clientWidth;
    if (this.selected && overlap(this.selected, range) <= 0) this.selected = null;
    if (this.selected) this.limit = Math.max(this.limit, tracks.indexOf(this.selected.band.track) + 1);
    const lanes = tracks.slice(0, this.limit).map((track) => {
      const canvas = element("canvas");
      const isChosen = track.process === chosenProcess();
      canvas.rows = drawTrack(canvas, track, range, width, isChosen ? 5 : 2, this.selected);
      track.lane = element("div", isChosen ? "lane chosen" : "lane", element("h3", "", this.trackName(track)), canvas);
      return track.lane;
    });
    byId("tracks").replaceChildren(...this.memoryLane(range, width), ...lanes);
    byId("axis").replaceChildren(...axisTicks(range, width), ...momentMark(state.moment, range, width));
    byId("more-tracks").hidden = tracks.length <= this.limit;
    byId("more-tracks").textContent = `Show more threads (${(tracks.length - lanes.length).toLocaleString("en")} left)`;
    this.readOut();
  },

  memoryLane(range, width) {
    const readings = chosenProcess().memory;
    const [time, peak] = highest(readings, ([, mb]) => mb) ?? [];
    if (readings.length < 2 || !peak) return [];
    const canvas = element("canvas");
    drawMemory(canvas, readings, peak, range, width);
    const name = this.trackName({ process: chosenProcess(), name: "resident memory" });
    const heading = element("h3", "", `${name}, at most ${megabytes(peak)} at ${duration(time / 1000)}`);
    return [element("div", "lane", heading, canvas)];
  },

  factsOf(slice) {
    const when = `${duration((slice.end - slice.start) / 1000)}, from ${duration(slice.start / 1000)}`;
    return [when, slice.band.isEvents ? [swatch(slice.cause), slice.cause] : slice.cause, this.trackName(slice.band.track)];
  },

  readOut() {
    const slice = this.selected;
    const facts = slice ? this.factsOf(slice).flatMap((fact, index) => (index ? [" · ", fact].flat() : fact)) : [];
    byId("slice").replaceChildren(element("b", "", slice?.name ?? ""), element("span", "quiet", ...facts));
    byId("reader").classList.toggle("is-reading", Boolean(slice));
  },

  select(slice) {
    this.selected = slice;
    const { range } = this;
    if (overlap(slice, range) > 0) return this.draw();
    const length = range.end - range.start;
    this.zoom(slice.start - length / 4, slice.start + (3 * length) / 4, { continues: true });
  },

  // False for a key that means nothing here.
  press(key) {
    // A key can come before the observer has told of the scroll.
    this.setNear(true);
    const slice = this.selected;
    if (key === "Escape") this.zoomOut();
    else if (key === "Enter" && slice) this.zoom(1.05 * slice.start - 0.05 * slice.end, 1.05 * slice.end - 0.05 * slice.start);
    else if (key === "Enter") this.zoom(0.75 * this.range.start + 0.25 * this.range.end, 0.25 * this.range.start + 0.75 * this.range.end);
    else if (/^(Arrow|Page)(Left|Right|Up|Down)$/.test(key)) {
      const { tracks } = this;
      this.select(slice ? (neighbour(slice, key, tracks) ?? slice) : closest(bandsOf(tracks[0])[0].rows[0], this.range));
      this.selected.band.track.lane.scrollIntoView({ block: "nearest" });
    } else return false;
    return true;
  },

  xOf(event) {
    const { left, width } = this.area.getBoundingClientRect();
    return Math.max(0, Math.min(width, event.clientX - left));
  },

  // A finger is wider than most slices, so the nearest in the row will do.
  sliceNear(event, reach) {
    const canvas = document.elementFromPoint(event.clientX, event.clientY);
    const row = canvas?.rows?.[Math.floor((event.clientY - canvas.getBoundingClientRect().top) / ROW)] ?? [];
    const x = this.xOf(event);
    const distance = (cell) => Math.max(0, cell.x - x, x - cell.x - cell.width);
    return highest(row.filter((cell) => distance(cell) <= reach), (cell) => -distance(cell))?.slice;
  },

  isDrag(event) {
    return this.dragFrom !== null && Math.abs(this.xOf(event) - this.dragFrom) > 8;
  },

  pointerDown(event) {
    if (event.button !== 0) return;
    this.dragFrom = this.xOf(event);
    this.area.setPointerCapture(event.pointerId);
  },

  pointerMove(event) {
    const slice = this.dragFrom === null && this.sliceNear(event, 2);
    showTip(event, ...(slice ? [slice.name, ...this.factsOf(slice)] : []));
    byId("brush").hidden = !this.isDrag(event);
    byId("brush").style.left = `${Math.min(this.dragFrom, this.xOf(event))}px`;
    byId("brush").style.width = `${Math.abs(this.dragFrom - this.xOf(event))}px`;
  },

  pointerUp(event) {
    if (this.isDrag(event)) {
      const { start, end } = this.range;
      const times = [this.dragFrom, this.xOf(event)].map((x) => start + ((end - start) * x) / this.area.clientWidth);
      this.zoom(Math.min(...times), Math.max(...times));
    } else if (this.dragFrom !== null) {
      this.selected = this.sliceNear(event, 30) ?? null;
      this.draw();
    }
    this.endDrag();
  },

  endDrag() {
    this.dragFrom = null;
    byId("brush").hidden = true;
  },
};
