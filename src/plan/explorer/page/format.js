// Figures and names, as `lockstep plan` words them.

const threeDigits = (value) => value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step - 0.5 && unit + 1 < units.length; ++unit) value /= step;
  return (unit === 0 && Number.isInteger(value) ? value : threeDigits(value)) + units[unit];
}

export const bytes = (value) => scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"]);
export const count = (value) => scaled(value, 1000, ["", "K", "M", "B", "T"]);
export const whole = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 1 });
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const rate = (bytesPerSecond) => scaled(bytesPerSecond, 1000, [" B/s", " KB/s", " MB/s", " GB/s", " TB/s"]);
export const plural = (number, one, many = `${one}s`) => `${whole(number)} ${number === 1 ? one : many}`;

export function duration(seconds) {
  if (seconds === 0) return "0 s";
  const units = [
    [86400, "days"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
    [1e-3, "ms"],
    [1e-6, "µs"],
  ];
  const [size, name] = units.find(([size]) => seconds >= (size > 1 ? 2 : 0.9995) * size) ?? units.at(-1);
  return `${threeDigits(seconds / size)} ${name}`;
}

/** What a device's memory holds. An accelerator's snapshot is in the host's. */
export function contents(plan) {
  const snapshot = plan.memory.snapshot > 0 ? ["snapshot"] : [];
  return ["weights", "gradients", "optimizer", "activations", "buffers", ...snapshot, "libraries"];
}

export const activities = {
  compute: "compute",
  recomputation: "recomputation",
  optimizer: "optimizer",
  tp: "tensor traffic",
  cp: "context traffic",
  ep: "expert traffic",
  dp: "data traffic",
  pp: "pipeline traffic",
  bubble: "bubble",
};

export const phases = { F: "forward", B: "backward", W: "weight gradients" };

/** Hidden traffic is not enough: a pipeline that mostly waits has little else to show. */
export const boundBy = (plan) => (plan.bottleneck === "bubble" ? "bubble" : plan.compute_bound ? "compute" : "traffic");

/** A value of the plan's `settings`, as a control holds it. */
export const settingText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
