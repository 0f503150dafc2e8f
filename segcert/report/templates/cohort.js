// Plots of the cases that pass the filters.

const PLOT_COLOURS = { ok: "#0072b2", review: "#e69f00" };
const MOST_HISTOGRAMS = 13;
let points = [];

function extent(values) {
  if (!values.length) return [0, 1];
  const low = values.reduce((a, b) => Math.min(a, b)), high = values.reduce((a, b) => Math.max(a, b));
  const margin = (high - low || Math.abs(low) || 1) * 0.04;
  return [low - margin, high + margin];
}

function ticks([low, high], most, leastStep = 0) {
  const rough = Math.max((high - low) / most, leastStep), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => Number(((first + n) * step).toPrecision(10)));
}

// Draws the axes, and gives the pen and the scales from values to pixels.
function frame(canvas, [width, height], xRange, yRange, xTitle, { leastYStep } = {}) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d"), [left, right, top, bottom] = [46, width - 14, 8, height - 38];
  const scale = ([low, high], from, to) => (value) => from + (value - low) / (high - low) * (to - from);
  const x = scale(xRange, left, right), y = scale(yRange, bottom, top);
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "right", textBaseline: "middle" });
  for (const tick of ticks(yRange, height / 40, leastYStep)) {
    pen.fillStyle = "#e3e6ea";
    pen.fillRect(left, y(tick), right - left, 1);
    pen.fillStyle = "#5b6570";
    pen.fillText(tick, left - 6, y(tick));
  }
  pen.textAlign = "center";
  pen.fillRect(left, bottom, right - left, 1);
  for (const tick of ticks(xRange, width / 55)) {
    pen.fillRect(x(tick), bottom, 1, 4);
    pen.fillText(tick, x(tick), bottom + 13);
  }
  pen.fillStyle = "#1b1f24";
  pen.fillText(xTitle, (left + right) / 2, height - 8, width - left);
  return { pen, x, y };
}

function histogram(cases, measure) {
  const known = cases.filter((one) => measure.of(one) != null), range = extent(known.map(measure.of));
  const count = Math.min(40, Math.max(10, Math.round(Math.sqrt(known.length)))), step = (range[1] - range[0]) / count;
  const bins = Array.from({ length: count }, () => ({ ok: 0, review: 0 }));
  for (const one of known) bins[Math.floor((measure.of(one) - range[0]) / step)][one.status] += 1;
  const canvas = element("canvas", { role: "img", ariaLabel: `Histogram of ${measure.title}` });
  const tallest = Math.max(1, ...bins.map(({ ok, review }) => ok + review));
  const { pen, x, y } = frame(canvas, [300, 180], range, [0, tallest], measure.title, { leastYStep: 1 });
  bins.forEach(({ ok, review }, place) => {
    const left = x(range[0] + place * step), width = x(range[0] + step) - x(range[0]) - 1;
    for (const [status, from, to] of [["review", 0, review], ["ok", review, review + ok]]) {
      pen.fillStyle = PLOT_COLOURS[status];
      pen.fillRect(left, y(to), width, y(from) - y(to));
    }
  });
  return canvas;
}

function scatter(cases) {
  const across = measures[byId("scatter-x").selectedIndex], up = measures[byId("scatter-y").selectedIndex];
  if (!across) return;
  const known = cases.filter((one) => across.of(one) != null && up.of(one) != null);
  const { pen, x, y } = frame(byId("scatter"), [600, 380], extent(known.map(across.of)), extent(known.map(up.of)), across.title);
  // The least trustworthy are drawn last, on top.
  points = known.map((one) => ({ one, x: x(across.of(one)), y: y(up.of(one)) })).reverse();
  pen.globalAlpha = 0.7;
  for (const point of points) {
    pen.fillStyle = PLOT_COLOURS[point.one.status];
    pen.beginPath();
    pen.arc(point.x, point.y, points.length > 500 ? 2 : 4, 0, 2 * Math.PI);
    pen.fill();
  }
  describePoint(null);
}

function pointAt({ offsetX, offsetY }) {
  const distance = (point) => Math.hypot(point.x - offsetX, point.y - offsetY);
  return points.filter((point) => distance(point) < 10).sort((a, b) => distance(a) - distance(b))[0]?.one;
}

function describePoint(one) {
  const key = Object.entries(PLOT_COLOURS).flatMap(([status, colour]) =>
    [element("i", { className: "swatch", style: `background: ${colour}` }), `${status}\u2003`]);
  byId("pointed").replaceChildren(...key, one ? one.name : "Click a point to open its case.");
  byId("scatter").style.cursor = one ? "pointer" : "";
}

// Each flag's code with the number of cases that have it, commonest first.
function countFlags(cases) {
  const counts = new Map();
  for (const one of cases) {
    for (const code of new Set(one.flags.map(([code]) => code))) counts.set(code, (counts.get(code) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]);
}

function showCohort(cases) {
  scatter(cases);
  byId("histograms").replaceChildren(...measures.slice(0, MOST_HISTOGRAMS).map((measure) => histogram(cases, measure)));
  const statuses = ["ok", "review", "failed"].map((status) => [status, cases.filter((one) => one.status === status).length]);
  const part = (title, counts) => counts.length ? [tableRow("th", [title, "Cases"]), ...counts.map((cells) => tableRow("td", cells))] : [];
  byId("flag-counts").replaceChildren(...part("Status", statuses), ...part("Flag", countFlags(cases)));
}

for (const [id, preferred] of [["scatter-x", "muscle.area_cm2"], ["scatter-y", "muscle.mean_hu"]]) {
  byId(id).append(...measures.map(({ key, title }) => new Option(title, key, false, key === preferred)));
}
byId("scatter").onpointermove = (event) => describePoint(pointAt(event));
