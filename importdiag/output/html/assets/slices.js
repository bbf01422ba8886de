
// The timeline's slices, and the way from each to its neighbours. A thread has up to two bands:
// its imports, and what it did or waited for. A band's rows hold slices that do not overlap.

const NESTING = ["import", "process", "phase"];

function bandsOf(track) {
  if (track.bands) return track.bands;
  const bands = [false, true].map((isEvents) => ({ track, isEvents, rows: [], open: [], firstRow: 0 }));
  for (const [name, cause, start, end] of track.bars) {
    const band = bands[Number(!NESTING.includes(cause))];
    const { open, rows } = band;
    while (open.length && open.at(-1).end <= start) open.pop();
    const row = (rows[open.length] ??= []);
    const slice = { name, cause, start, end, band, depth: open.length, position: row.length };
    row.push(slice);
    open.push(slice);
  }
  return (track.bands = bands.filter((band) => band.rows.length));
}

// Negative for slices that are apart.
const overlap = (a, b) => Math.min(a.end, b.end) - Math.max(a.start, b.start);
const closest = (row, span) => highest(row, (slice) => overlap(slice, span));

// Of the slices under way at that time, the one that began last. An event comes before an import.
function sliceFrom(time, tracks) {
  // In microseconds. A row's start and its slice's are rounded apart.
  const soon = time + 2;
  const slices = tracks.flatMap(bandsOf).flatMap((band) => band.rows.flat());
  const underWay = slices.filter((slice) => slice.start <= soon && soon < slice.end);
  return highest(underWay, (slice) => slice.start + (slice.band.isEvents ? 0.5 : 0));
}

// Undefined at an edge. Every slice can be reached with the four arrows alone.
function neighbour(slice, key, tracks) {
  const { band, depth, position } = slice;
  const inNextBand = (step) => {
    const sameThread = bandsOf(band.track)[bandsOf(band.track).indexOf(band) + step];
    const track = tracks[tracks.indexOf(band.track) + step];
    const next = sameThread ?? (track && bandsOf(track).at(step > 0 ? 0 : -1));
    return next && closest(next.rows[0], slice);
  };
  const inner = closest(band.rows[depth + 1] ?? [], slice);
  return {
    ArrowLeft: () => band.rows[depth][position - 1],
    ArrowRight: () => band.rows[depth][position + 1],
    ArrowUp: () => (depth ? closest(band.rows[depth - 1], slice) : inNextBand(-1)),
    ArrowDown: () => (inner && overlap(inner, slice) > 0 ? inner : inNextBand(1)),
    PageUp: () => inNextBand(-1),
    PageDown: () => inNextBand(1),
  }[key]();
}
