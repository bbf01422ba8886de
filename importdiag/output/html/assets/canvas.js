
// What the charts share: colours, cells and the tooltip.

const ROW = 22;

const colours = new Map();
function colourOf(name) {
  if (!colours.has(name)) {
    const style = getComputedStyle(document.documentElement);
    const value = style.getPropertyValue(`--${name}`) || style.getPropertyValue("--unattributed");
    colours.set(name, value.trim());
  }
  return colours.get(name);
}

// A log has no causes, so its colours only tell packages apart.
function packageColour(name) {
  let hash = 7;
  for (const letter of packageOf(name)) hash = (hash * 31 + letter.codePointAt(0)) % 3607;
  return `hsl(${(hash * 47) % 360} 58% 70%)`;
}

function swatch(cause) {
  const made = element("i", "swatch");
  made.style.background = colourOf(cause);
  return made;
}

function contextOf(canvas, width, height) {
  const scale = window.devicePixelRatio || 1;
  canvas.style.height = `${height}px`;
  canvas.width = width * scale;
  canvas.height = height * scale;
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

function fill(context, cell, colour, alpha) {
  context.globalAlpha = alpha;
  context.fillStyle = colour;
  context.fillRect(cell.x, cell.y, cell.width > 2 ? cell.width - 1 : cell.width, ROW - 1);
  context.globalAlpha = 1;
}

const fits = (context, text, width) => context.measureText(text).width <= width - 9;

function write(context, text, x, y, colour) {
  context.fillStyle = colourOf(colour);
  context.fillText(text, x + 4, y + ROW / 2 - 0.5);
}

function cellAt(cells, { offsetX: x, offsetY: y }) {
  return cells.findLast((c) => x >= c.x && x < c.x + c.width && y >= c.y && y < c.y + ROW);
}

function showTip(event, title, ...lines) {
  const tip = byId("tip");
  // A finger never moves away, so its tooltip would stay.
  tip.hidden = !title || event.pointerType === "touch";
  if (tip.hidden) return;
  tip.replaceChildren(element("b", "", title), ...lines.filter(Boolean).map((line) => element("p", "", ...[line].flat())));
  const below = event.clientY + 16;
  const fitsBelow = below + tip.offsetHeight < innerHeight;
  tip.style.left = "0";
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${fitsBelow ? below : event.clientY - tip.offsetHeight - 10}px`;
}
