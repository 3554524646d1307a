// A zoomable view of long readings. Only what is in view is drawn, averaged to fit the screen.
const HOUR_MS = 3600e3;
const GAP = 65535;
const DATES = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });
const TIMES = new Intl.DateTimeFormat("en-GB", { timeStyle: "short", timeZone: "UTC" });
const SECONDS = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium", timeZone: "UTC" });
const TICK_HOURS = [0.25, 0.5, 1, 2, 3, 6, 12];

function decodeCodes({ bdata }) {
  const text = atob(bdata);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Uint16Array(bytes.buffer);
}

// Means of `width` readings from `first` to `last`, and null where all of them are gaps.
function computeMeans({ codes, low, unit }, first, last, width) {
  const values = [];
  for (let start = first; start <= last; start += width) {
    let sum = 0, count = 0;
    const from = Math.min(start, codes.length - 1);
    for (let i = from; i < Math.min(from + width, codes.length); i++) {
      if (codes[i] !== GAP) { sum += codes[i]; count++; }
    }
    values.push(count ? low + (unit * sum) / count : null);
  }
  return values;
}

async function drawSeries(figure, data, layout, series, config) {
  const plot = figure.querySelector(".plot");
  const slider = figure.querySelector("input");
  const lines = series.lines.map((line) => ({ ...line, codes: decodeCodes(line.codes) }));
  const count = lines[0].codes.length;
  // A position is the time since the first reading, which never runs backwards. The axis adds the
  // clock offset at the view's start, and gives the result to Plotly as if it were UTC.
  const getOffset = (ms) => series.clocks.findLast(([row]) => row * series.step_ms <= ms)[1];
  const toClock = (ms) => ms + getOffset(ms);
  const fromClock = (ms) =>
    ms - (series.clocks.findLast(([row, zero]) => zero + row * series.step_ms <= ms) ?? series.clocks[0])[1];
  const parseDate = (date) => Date.parse(`${date.slice(0, 10)}T${date.slice(11) || "00:00"}Z`);
  const end = count * series.step_ms;
  const openingView = series.view_ms.map(fromClock);
  let view;
  const toAxis = (ms) => new Date(ms + getOffset(view[0])).toISOString().slice(0, -1);

  // Plotly's own ticks would be an hour out after a clock change.
  function buildTicks([from, to]) {
    const hours = TICK_HOURS.find((size) => (to - from) / (size * HOUR_MS) <= plot.clientWidth / 90);
    if (getOffset(from) === getOffset(to) || !hours) return { tickmode: "auto" };
    const quarter = HOUR_MS / 4, ticks = [];
    for (let ms = from - (toClock(from) % quarter) + quarter; ms <= to; ms += quarter) {
      if (toClock(ms) % (hours * HOUR_MS) === 0) ticks.push(ms);
    }
    const ticktext = ticks.map((ms) => TIMES.format(toClock(ms)));
    return { tickmode: "array", tickvals: ticks.map(toAxis), ticktext };
  }

  function showRange(from, to) {
    const span = Math.min(Math.max(to - from, 4 * series.step_ms), end);
    from = Math.max(0, Math.min(from, end - span));
    view = [from, from + span];
    const width = Math.ceil(span / series.step_ms / Math.max(2 * plot.clientWidth, 1440));
    const length = width * series.step_ms;
    const first = Math.floor(from / length) * width;
    const last = Math.min(count, Math.ceil(view[1] / length) * width);
    const starts = [];
    for (let i = first; i <= last; i += width) starts.push(i * series.step_ms);
    const x = starts.map(toAxis), centres = starts.map((ms) => toAxis(ms + length / 2));
    const format = length % 60e3 ? SECONDS : TIMES;
    const labels = starts.map(toClock).map(
      (ms) => `${DATES.format(ms)}, ${format.format(ms)} to ${format.format(ms + length)}`,
    );
    const visible = [], hovered = [];
    data.forEach((trace, n) => {
      const y = computeMeans(lines[n], first, last, width), filled = y.map((value) => value ?? 0);
      const invisible = { ...trace, line: { ...trace.line, width: 0 }, y: filled };
      // Plotly would fill straight across a gap, so the shading is a trace of its own.
      visible.push({ ...invisible, x, fill: "tozeroy", hoverinfo: "skip" });
      visible.push({ ...trace, x, y, hoverinfo: "skip" });
      // Plotly labels the nearest point, so each reading has one in the middle of its interval.
      const text = y.map(
        (value, i) => `${labels[i]}<br>${value === null ? "no reading" : `${value.toFixed(2)} ${trace.meta}`}`,
      );
      hovered.push({ ...invisible, x: centres, text, hoverinfo: "text" });
    });
    const traces = [...visible, ...hovered];
    layout.xaxis = { ...layout.xaxis, ...buildTicks(view), range: view.map(toAxis), autorange: false };
    figure.querySelector("output").textContent = DATES.formatRange(toClock(from), toClock(view[1] - 1));
    slider.value = from / (end - span || 1);
    for (const button of figure.querySelectorAll("[data-hours]")) {
      const requestedSpan = Math.min(button.dataset.hours * HOUR_MS, end);
      button.setAttribute("aria-pressed", Math.abs(requestedSpan - span) < 1000);
    }
    return Plotly.react(plot, traces, structuredClone(layout), { ...config, doubleClick: false });
  }

  // On a touch screen a drag scrolls the page, and the buttons do the zooming.
  layout.dragmode = matchMedia("(pointer: fine)").matches && "zoom";
  await showRange(...openingView);
  plot.on("plotly_relayout", (change) => {
    if (!("xaxis.range[0]" in change)) return;
    showRange(...plot.layout.xaxis.range.map((date) => parseDate(date) - getOffset(view[0])));
  });
  plot.on("plotly_doubleclick", () => showRange(...openingView));
  slider.addEventListener("input", () => {
    const span = view[1] - view[0];
    const from = slider.value * (end - span);
    showRange(from, from + span);
  });
  for (const button of figure.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      const [from, to] = view;
      if (button.dataset.move) return showRange(...view.map((ms) => ms + button.dataset.move * (to - from)));
      const half = Math.min(button.dataset.hours * HOUR_MS, end) / 2;
      return showRange((from + to) / 2 - half, (from + to) / 2 + half);
    });
  }
}
