// Memory and time by kind: a stacked bar over a table.

import { byId, fill, html, swatch, table } from "./dom.js";
import { activities, bytes, contents, duration, percent } from "./format.js";

const share = (part, whole) => `${(100 * part) / whole}%`;

/** `parts` are pairs of a kind and its amount. */
const stack = (parts, whole, ...marks) =>
  html(
    "div",
    { class: "stack", "aria-hidden": true },
    parts.map(([kind, amount]) => html("i", { class: `kind-${kind}`, style: { width: share(amount, whole) } })),
    marks,
  );

export function drawMemory(plan) {
  const device = plan.cluster.memory_bytes;
  const whole = Math.max(device, plan.peak_bytes);
  const parts = contents(plan).map((kind) => [kind, plan.memory[kind]]);
  const rank = plan.settings["parallel.pp"] > 1 ? `pipeline rank ${plan.fullest_stage}` : "each rank";
  fill(
    byId("memory"),
    html("p", { class: "note" }, `${bytes(plan.peak_bytes)} of the device's ${bytes(device)}, on ${rank}`),
    stack(parts, whole, !plan.fits && html("b", { class: "excess", style: { left: share(device, whole) } })),
    table(
      ["Kind", "Size", "Of the device"],
      parts.map(([kind, size]) => ({
        cells: [[swatch(kind), kind], bytes(size), percent(size / device)],
      })),
    ),
  );
}

export function drawTime({ time, traffic, step_s, micro_batches }) {
  const kinds = Object.keys(activities).filter((kind) => time[kind] > 0 || traffic[kind]?.seconds > 0);
  const sent = (flow) => (flow ? `${bytes(flow.sent_bytes)} in ${duration(flow.seconds)}` : "");
  fill(
    byId("time"),
    html(
      "p",
      { class: "note" },
      `${duration(step_s)} for ${micro_batches} micro-batch${micro_batches > 1 ? "es" : ""}; ` +
        "traffic counts where it is exposed",
    ),
    stack(
      kinds.map((kind) => [kind, time[kind]]),
      step_s,
    ),
    table(
      ["Kind", "Sent in all", "Time", "Share"],
      kinds.map((kind) => ({
        cells: [
          [swatch(kind), activities[kind]],
          sent(traffic[kind]),
          duration(time[kind]),
          percent(time[kind] / step_s),
        ],
      })),
    ),
  );
}
