
// Draws the parts of the timeline, for a range of time from `start` to `end`.

const xAt = (time, range, width) => (width * (time - range.start)) / (range.end - range.start);

// A band shows a few of its rows. Of those that fill the range, only the innermost is worth one.
// A nested slice that is thinner than a pixel is reached from the one around it.
function rowsShown(band, range, width, most, selected) {
  const thinnest = (0.6 * (range.end - range.start)) / width;
  const isShown = (slice) => overlap(slice, range) > (slice.depth && slice !== selected ? thinnest : 0);
  if (band.shownFor !== `${range.start} ${range.end}`) {
    band.shownFor = `${range.start} ${range.end}`;
    const fills = (row = []) => row.some((slice) => slice.start <= range.start && slice.end >= range.end);
    band.firstRow = 0;
    while (range.isZoomed && fills(band.rows[band.firstRow + 1])) band.firstRow += 1;
  }
  if (selected?.band === band) {
    band.firstRow = Math.max(selected.depth + 1 - most, Math.min(band.firstRow, selected.depth));
  }
  return band.rows.slice(band.firstRow, band.firstRow + most).map((row) => row.filter(isShown)).filter((row) => row.length);
}

// Slices that share a pixel are drawn once, so the cost depends on the screen.
function cellsOf(row, y, range, width, selected) {
  const cells = [];
  for (const slice of row) {
    const x = Math.min(width - 1, Math.max(0, xAt(slice.start, range, width)));
    const cell = { slice, x, y, width: Math.max(1, Math.min(width, xAt(slice.end, range, width)) - x) };
    if (cell.width > 1 || slice === selected || !(x < cells.at(-1)?.x + 2)) cells.push(cell);
  }
  return cells;
}

function tintOf({ name, band }) {
  const tree = treeOf(band.track.process);
  tree.mainCauses ??= new Map(tree.nodes.map((node) => [node.name, node.mainCause]));
  return tree.mainCauses.get(name) ?? "interpreter";
}

// A name is never cut. It goes in its slice, or else beside an event that is easy to see.
function labelSlice(context, cells, index, width, colour) {
  const { slice, x, y, width: own } = cells[index];
  cells[index].labelEnd = x + own;
  if (own < 8) return;
  const before = index ? cells[index - 1].labelEnd : 0;
  const after = cells[index + 1]?.x ?? width;
  const rooms = [[x, own, colour]];
  if (slice.band.isEvents) rooms.push([x + own, after - x - own, "ink"], [null, x - before, "ink"]);
  const names = [slice.name, slice.cause === "import" ? slice.name.split(".").at(-1) : slice.cause];
  for (const name of names) {
    const room = rooms.find(([, free]) => free > 20 && fits(context, name, free));
    if (!room) continue;
    const needed = context.measureText(name).width + 9;
    const left = room[0] ?? x - needed;
    cells[index].labelEnd = Math.max(x + own, left + needed);
    return write(context, name, left, y, room[2]);
  }
}

// Returns the rows of cells that it drew.
function drawTrack(canvas, track, range, width, importRows, selected) {
  const rows = bandsOf(track)
    .flatMap((band) => rowsShown(band, range, width, band.isEvents ? 3 : importRows, selected))
    .map((row, index) => cellsOf(row, ROW * index, range, width, selected));
  const context = contextOf(canvas, width, ROW * rows.length);
  for (const cells of rows) {
    cells.forEach((cell, index) => {
      const { name, cause, band } = cell.slice;
      const isPicked = matches(name) && (!state.cause || state.cause === cause);
      // It hides the axis's lines.
      if (cell.width > 4) fill(context, cell, colourOf("card"), 1);
      fill(context, cell, colourOf(band.isEvents ? cause : tintOf(cell.slice)), !isPicked ? 0.12 : band.isEvents ? 1 : 0.35);
      labelSlice(context, cells, index, width, !isPicked ? "quiet" : band.isEvents ? "on-colour" : "ink");
    });
  }
  const marked = rows.flat().find((cell) => cell.slice === selected);
  if (marked) {
    Object.assign(context, { strokeStyle: colourOf("ink"), lineWidth: 2 });
    context.strokeRect(marked.x + 1, marked.y + 1, Math.max(1, marked.width - 3), ROW - 3);
  }
  return rows;
}

function drawMemory(canvas, readings, peak, range, width) {
  const height = 1.5 * ROW;
  const context = contextOf(canvas, width, height);
  context.moveTo(xAt(readings[0][0], range, width), height);
  for (const [time, mb] of readings) context.lineTo(xAt(time, range, width), height * (1 - mb / peak));
  context.lineTo(xAt(readings.at(-1)[0], range, width), height);
  Object.assign(context, { fillStyle: colourOf("interpreter"), globalAlpha: 0.6 });
  context.fill();
}

function momentMark(time, range, width) {
  if (time < range.start || time > range.end) return [];
  const mark = element("span", "moment");
  mark.style.left = `${Math.round(xAt(time, range, width))}px`;
  return [mark];
}

function axisTicks(range, width) {
  const least = (90 * (range.end - range.start)) / width;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= least);
  const [unit, size] = step >= 1e5 ? ["s", 1e6] : ["ms", 1e3];
  const ticks = [];
  for (let count = Math.ceil(range.start / step); ticks.length < 100 && count * step < range.end; count += 1) {
    const x = xAt(count * step, range, width);
    ticks.push(element("span", "", x < width - 70 ? `${+((count * step) / size).toFixed(3)} ${unit}` : ""));
    ticks.at(-1).style.left = `${Math.round(x)}px`;
  }
  return ticks;
}
