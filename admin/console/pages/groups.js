// Follows the replica groups, and notes what changes in them.

import { get } from "./api.js";
import { Feed } from "./feed.js";
import { History } from "./history.js";

/** @typedef {import("./api.js").Group} Group */
/** @typedef {import("./api.js").Member} Member */

const EVENTS_KEPT = 50;

/** @type {{at: number, tone: string, text: string}[]} Newest first. */
export const events = [];
/** In bytes, by address. */
export const replicaLag = new History();

/** @type {Group[]} */
let known = [];

/**
 * @param {string} tone
 * @param {string} text
 */
function note(tone, text) {
  events.unshift({ at: Date.now(), tone, text });
  events.splice(EVENTS_KEPT);
}

/**
 * @param {Group} old
 * @param {Group} group
 */
function noteChanges(old, group) {
  const name = group.group;
  /** @param {Member} node */
  const before = (node) => old.nodes.find((other) => other.address === node.address);
  /** @param {string} role */
  const became = (role) =>
    group.nodes.filter((node) => node.role === role && before(node)?.role !== role);
  for (const node of became("down")) note("bad", `${name}: ${node.address} is down`);
  if (old.writable && !group.writable) note("bad", `${name} cannot write: ${group.problem}`);
  for (const node of became("master")) note("good", `${name}: ${node.address} is master`);
  for (const node of group.nodes) {
    if (node.role !== "slave" || node.in_sync === before(node)?.in_sync) continue;
    if (node.in_sync) note("good", `${name}: ${node.address} is in sync`);
    else note("warn", `${name}: ${node.address} is out of sync`);
  }
  if (!old.writable && group.writable) note("good", `${name} can write`);
}

/** @param {Group} group */
export const isMissing = (group) => group.missing_nodes === group.nodes.length;

async function ask() {
  const fresh = await get("groups");
  const nodes = fresh.flatMap((group) => group.nodes);
  for (const group of fresh) {
    if (group.master) group.problem = group.problem.replace(/^this node/, group.master);
  }
  replicaLag.add(new Map(nodes.map((node) => [node.address, node.lag ?? 0])));
  for (const old of known) {
    const group = fresh.find((other) => other.group === old.group);
    if (group) noteChanges(old, group);
  }
  for (const group of fresh) group.nodes.sort((a, b) => a.address.localeCompare(b.address));
  known = fresh.sort((a, b) => a.group.localeCompare(b.group));
  return known;
}

export const groups = new Feed(ask, 1000);
