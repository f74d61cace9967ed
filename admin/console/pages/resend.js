// Delivering dead letters to their consumer group again.

import { ask, show } from "./dialog.js";
import { el } from "./dom.js";
import { count, plural } from "./format.js";

export const DEAD_LETTERS = "%DLQ%";

/** @param {import("./api.js").Message} letter */
export function resendOne({ topic, offsetId }) {
  const group = topic.slice(DEAD_LETTERS.length);
  const text = `${group} gets this message again, and no other group does. It stays on the list.`;
  ask("Resend a dead letter", [el("p", {}, text)], "Resend", async (_, work) => {
    await work.post("resend", { topic, id: offsetId });
    show("Resent", el("p", {}, `${group} will get the message again.`));
  });
}

/**
 * @param {string} group
 * @param {number} waiting no more are resent, since a letter may die again meanwhile
 * @param {() => void} changed
 */
export function resendAll(group, waiting, changed) {
  const topic = DEAD_LETTERS + group;
  const text = `${group} gets ${plural(waiting, "message")} again, each with all its retries, and they leave the list. No other group gets them.`;
  let done = 0;
  ask("Resend dead letters", [el("p", {}, text)], "Resend", async (_, work) => {
    try {
      while (done < waiting) {
        const { resent } = await work.post("resend", { topic, count: `${waiting - done}` });
        if (!resent) break;
        done += resent;
        work.tell(`Resent ${count(done)} of ${count(waiting)}`);
      }
    } finally {
      changed();
    }
  });
}
