// One step on one axis of time: the fullest rank's memory and streams, and the whole pipeline.

import { across, inBytes, inSeconds, label, legend, linear, rectangle } from "./chart.js";
import { byId, fill, html, radios, svg, swatch, tipAtPointer } from "./dom.js";
import { activities, bytes, contents, duration, phases } from "./format.js";

const gutter = 104;
let zoom = 1;

/** Its title and the names of its rows stay in place while the picture scrolls. */
function panel({ id, title, key, height, time, names, linesAt }, ...marks) {
  return html(
    "div",
    { id, class: "panel", style: { width: `${gutter + time.width}px` } },
    html("h3", {}, title, legend(key)),
    html(
      "div",
      {},
      svg("svg", { class: "gutter", width: gutter, height, "aria-hidden": true }, names),
      svg(
        "svg",
        { class: "picture", width: time.width, height, role: "img", "aria-label": title, ...tipAtPointer(linesAt) },
        marks,
      ),
    ),
  );
}

function memoryPanel(plan, time, rank) {
  const height = 150;
  const device = plan.cluster.memory_bytes;
  // A device far above the peak would flatten the picture.
  const showsDevice = device < 4 * plan.peak_bytes;
  const top = 1.14 * Math.max(plan.peak_bytes, showsDevice ? device : 0);
  const size = linear([0, top], [height - 5, 0], 6, inBytes);
  const { libraries, snapshot } = plan.memory;
  const points = plan.timeline.memory.map((point) => ({ ...point, libraries, snapshot }));
  const order = ["libraries", "snapshot", "optimizer", "weights", "gradients", "activations", "buffers"];
  const tops = points.map(() => 0);
  const areas = order.map((kind) => {
    const edge = points.map(
      (point, index) => `H${time(point.time_s).toFixed(2)}V${size((tops[index] += point[kind])).toFixed(2)}`,
    );
    return svg("path", { class: `kind-${kind}`, d: `M0 ${size(0)}${edge.join("")}H${time.width}V${size(0)}z` });
  });
  const kinds = contents(plan);
  const linesAt = (x) => {
    const point = points.findLast(({ time_s }) => time(time_s) <= x) ?? points[0];
    return [`At ${duration(point.time_s)}`, ...kinds.map((kind) => [swatch(kind), `${kind} ${bytes(point[kind])}`])];
  };
  return panel(
    {
      id: "memory-over-step",
      title: `Memory${rank}`,
      height,
      time,
      linesAt,
      key: [...kinds.map((kind) => [kind, kind]), ["unused", "unused part of the arena"]],
      names: size.ticks.map((tick) => label(gutter - 8, size(tick) + 4, size.text(tick), "end")),
    },
    svg("rect", {
      class: "arena",
      y: size(plan.peak_bytes),
      width: time.width,
      height: size(0) - size(plan.peak_bytes),
    }),
    svg(
      "g",
      { class: "axis upward" },
      size.ticks.map((tick) => svg("line", { x2: time.width, y1: size(tick), y2: size(tick) })),
    ),
    areas.reverse(),
    showsDevice && [
      svg("line", { class: "limit", x2: time.width, y1: size(device), y2: size(device) }),
      label(time.width - 4, size(device) - 5, `the device: ${bytes(device)}`, "end", "limit"),
    ],
  );
}

/** `rows` have a name and bars, and `words` name the kinds of bar. */
function rowsPanel({ id, title, rows, words, time, hasAxis }) {
  const pitch = Math.max(3, Math.min(22, Math.floor(340 / rows.length)));
  const thickness = pitch - Math.ceil(pitch / 8);
  const bottom = rows.length * pitch;
  const kinds = Object.keys(words).filter((kind) => rows.some(({ bars }) => bars.some((bar) => bar.kind === kind)));
  const widthOf = (bar) => time(bar.end_s) - time(bar.start_s);
  const shape = (bar, y) =>
    rectangle(time(bar.start_s), y, widthOf(bar) - (bar.stage >= 0 && widthOf(bar) > 4 ? 0.8 : 0), thickness);
  const digits = String(Math.max(...rows[0].bars.map((bar) => bar.micro_batch ?? 0))).length;
  // Bars of one kind are numbered together or not at all.
  const numbered = kinds.filter((kind) => {
    const alike = rows.flatMap(({ bars }) => bars.filter((bar) => bar.kind === kind));
    return alike.filter((bar) => widthOf(bar) > 2 + 6 * digits).length > alike.length / 2;
  });
  const hasRoom = (bar) => bar.stage >= 0 && pitch > 13 && numbered.includes(bar.kind) && widthOf(bar) > 5 * digits;
  const drawRow = ({ bars }, row) =>
    svg(
      "g",
      { class: "row" },
      svg("rect", { class: "track", y: row * pitch, width: time.width, height: thickness }),
      kinds.map((kind) =>
        svg("path", {
          class: `kind-${kind}`,
          d: bars
            .filter((bar) => bar.kind === kind)
            .map((bar) => shape(bar, row * pitch))
            .join(""),
        }),
      ),
      bars
        .filter(hasRoom)
        .map((bar) =>
          label(
            time((bar.start_s + bar.end_s) / 2),
            row * pitch + thickness / 2 + 3.5,
            bar.micro_batch,
            "middle",
            "on-bar",
          ),
        ),
    );
  const linesAt = (x, y) => {
    const row = rows[Math.floor(y / pitch)];
    const bar = row?.bars.find(({ start_s, end_s }) => time(start_s) - 0.5 <= x && x <= time(end_s) + 0.5);
    return (
      bar && [
        [swatch(bar.kind), words[bar.kind]],
        bar.stage >= 0 ? `${row.name}, stage ${bar.stage}, micro-batch ${bar.micro_batch}` : row.name,
        `${duration(bar.end_s - bar.start_s)} from ${duration(bar.start_s)}`,
      ]
    );
  };
  const namedEvery = 2 ** Math.ceil(Math.log2(Math.max(1, 13 / pitch)));
  return panel(
    {
      id,
      title,
      key: kinds.map((kind) => [kind, words[kind]]),
      height: bottom + (hasAxis ? 22 : 0),
      time,
      linesAt,
      names: rows.map(
        ({ name }, row) =>
          row % namedEvery === 0 && label(gutter - 8, row * pitch + Math.max(9, thickness / 2 + 4), name, "end"),
      ),
    },
    hasAxis && across(time, bottom - 2, bottom + 3),
    rows.map(drawRow),
  );
}

export function drawStep(plan) {
  const view = byId("step");
  const width = Math.max(200, view.clientWidth - gutter) * zoom;
  const time = Object.assign(linear([0, plan.step_s], [0, width], width / 90, inSeconds), { width });
  time.ticks = time.ticks.filter((tick) => time(tick) < width - 24);
  const { streams, pipeline } = plan.timeline;
  const rank = pipeline.length > 1 ? ` of pipeline rank ${plan.fullest_stage}` : "";
  const scrolled = view.scrollLeft / view.scrollWidth;
  fill(
    view,
    memoryPanel(plan, time, rank),
    rowsPanel({ id: "streams", title: `Streams${rank}`, rows: streams, words: activities, time }),
    rowsPanel({
      id: "pipeline",
      title: "Pipeline",
      words: phases,
      time,
      hasAxis: true,
      rows: pipeline.map((bars, index) => ({ name: `rank ${index}`, bars })),
    }),
  );
  view.scrollLeft = scrolled * view.scrollWidth;
  fill(
    byId("zoom"),
    radios(
      "zoom",
      "Zoom",
      [1, 2, 4, 8].map((factor) => [factor, `${factor}×`]),
      zoom,
      (factor) => {
        zoom = factor;
        drawStep(plan);
      },
    ),
  );
}
