// Moving a consumer group's offsets, after a preview.

import { ask } from "./dialog.js";
import { el } from "./dom.js";
import { plural, total } from "./format.js";
import { field } from "./widgets.js";

/** @typedef {(reset: Record<string, string>, plan: import("./api.js").MovedQueue[]) => Node} Effect */

/** @param {number} amount */
const messages = (amount) => el("b", {}, plural(amount, "message"));

/** @type {Effect} */
const sharedEffect = ({ group, topic }, plan) =>
  el(
    "p",
    {},
    `${group} will read `,
    messages(total(plan, ({ lagAdded = 0 }) => Math.max(lagAdded, 0))),
    ` of ${topic} again, and skip `,
    messages(total(plan, ({ lagAdded = 0 }) => Math.max(-lagAdded, 0))),
    ". Running consumers move at once.",
  );

/** @type {Effect} */
const broadcastEffect = ({ group, topic }, plan) =>
  el(
    "p",
    {},
    `One consumer of ${group}, the first to pull each queue, will read the last `,
    messages(total(plan, ({ end, to }) => end - to)),
    ` of ${topic}. Each keeps its own offsets, so how many of those it has already read is unknown.`,
  );

/**
 * @param {{name: string, broadcast: boolean}} group
 * @param {string[]} topics
 * @param {() => void} done
 */
export function resetOffsets(group, topics, done) {
  const time = /** @type {HTMLInputElement} */ (
    el("input", { type: "datetime-local", name: "at", step: 1, required: true, disabled: true })
  );
  const places = [
    ["start", "The oldest message"],
    ["end", "The end, skipping all that wait"],
    ["time", "A time"],
  ];
  /** @param {Event} event */
  const onchange = (event) => {
    time.disabled = /** @type {HTMLSelectElement} */ (event.target).value !== "time";
  };
  const fields = [
    field(
      "Topic",
      el(
        "select",
        { name: "topic" },
        topics.map((name) => el("option", {}, name)),
      ),
    ),
    field(
      "Move to",
      el(
        "select",
        { name: "to", onchange },
        places.map(([value, text]) => el("option", { value }, text)),
      ),
    ),
    field("Local time", time),
  ];
  /** @type {Parameters<typeof ask>[3]} */
  const preview = async ({ topic, to, at }, work) => {
    const reset = { group: group.name, topic, to: to === "time" ? String(Date.parse(at)) : to };
    const plan = await work.post("reset", { ...reset, dryRun: "true" });
    if (work.cancelled) return;
    const effect = (group.broadcast ? broadcastEffect : sharedEffect)(reset, plan);
    ask("Confirm the reset", [effect], "Reset", async (_, change) => {
      await change.post("reset", reset);
      done();
    });
  };
  ask(`Reset the offsets of ${group.name}`, fields, "Preview", preview, false);
}
