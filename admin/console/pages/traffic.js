// Turns the nodes' counts into rates, and adds up the consumer groups' lag.

import { get } from "./api.js";
import { Feed } from "./feed.js";
import { groups } from "./groups.js";
import { History } from "./history.js";

/** @typedef {import("./api.js").Summary} Summary */
/** @typedef {{topic: string, lag: number, ageMs: number}} Reading */
/** @typedef {{name: string, clients: number, broadcast: boolean, readings: Reading[]}} Consumer */

/** The name under which a history holds the sum of all its series. No topic or group has it. */
export const ALL = "*";

/** Each second, by topic. */
export const messagesIn = new History();
export const bytesIn = new History();
export const messagesOut = new History();
/** By consumer group. */
export const messagesRead = new History();
export const backlog = new History();

/** @type {Map<string, Summary>} */
const previous = new Map();
/** @type {Set<string>} The replica groups whose master gave its lag the last time. */
let heard = new Set();

/** @param {string[]} [names] the replica groups that count, or else all */
export const lagIsKnown = (names = groups.value?.map(({ group }) => group)) =>
  names?.every((name) => heard.has(name)) ?? false;

/**
 * @param {Map<string, number>} sums
 * @param {string} name
 * @param {number} amount
 */
function addTo(sums, name, amount) {
  for (const key of [name, ALL]) sums.set(key, (sums.get(key) ?? 0) + amount);
}

/** @type {[History, (summary: Summary) => [key: string, name: string, count: number][]][]} */
const COUNTERS = [
  [messagesIn, (summary) => summary.in.map(([topic, messages]) => [topic, topic, messages])],
  [bytesIn, (summary) => summary.in.map(([topic, , bytes]) => [topic, topic, bytes])],
  [messagesOut, (summary) => summary.out.map(([t, group, count]) => [`${t}@${group}`, t, count])],
  [
    messagesRead,
    (summary) => summary.out.map(([t, group, count]) => [`${t}@${group}`, group, count]),
  ],
];

/** @param {[string, Summary][]} nodes */
function recordRates(nodes) {
  for (const [history, countsOf] of COUNTERS) {
    const rates = new Map();
    for (const [address, now] of nodes) {
      const then = previous.get(address);
      if (then?.started !== now.started || then.clock === now.clock) continue;
      const before = new Map(countsOf(then).map(([key, , count]) => [key, count]));
      for (const [key, name, count] of countsOf(now)) {
        const growth = Math.max(count - (before.get(key) ?? 0), 0);
        addTo(rates, name, (growth * 1000) / (now.clock - then.clock));
      }
    }
    history.add(rates);
  }
}

/** @param {Summary[]} summaries */
function consumersOf(summaries) {
  /** @type {Map<string, Consumer>} */
  const consumers = new Map();
  /** @param {string} name */
  const named = (name) => {
    const consumer = consumers.get(name) ?? { name, clients: 0, broadcast: false, readings: [] };
    consumers.set(name, consumer);
    return consumer;
  };
  const lags = new Map();
  /** @type {Map<string, Summary["lag"]>} */
  const mastersLag = new Map();
  for (const summary of summaries) {
    // A client talks to every node, so the counts are not added.
    for (const [group, clients] of summary.consumers) {
      named(group).clients = Math.max(named(group).clients, clients);
    }
    for (const group of summary.broadcasting ?? []) named(group).broadcast = true;
    if (summary.master) mastersLag.set(summary.group, summary.lag);
  }
  heard = new Set(mastersLag.keys());
  for (const rows of mastersLag.values()) {
    for (const [topic, group, lag, ageMs] of rows) {
      const { readings, broadcast } = named(group);
      // Such consumers keep their own offsets, so those on the node say nothing of them.
      if (broadcast) continue;
      const reading = readings.find((other) => other.topic === topic);
      if (reading)
        Object.assign(reading, { lag: reading.lag + lag, ageMs: Math.max(reading.ageMs, ageMs) });
      else readings.push({ topic, lag, ageMs });
      addTo(lags, group, lag);
    }
  }
  // A part of the sum would look like consumers catching up.
  if (!groups.value || lagIsKnown()) backlog.add(lags);
  return [...consumers.values()];
}

/**
 * A master reports no lag for a group that has read a topic only in other replica groups.
 * @param {Summary[]} masters
 */
async function addUnvisited(masters) {
  const rows = masters.flatMap(({ lag }) => lag);
  for (const master of masters) {
    const topics = new Set(master.topics);
    const counted = new Set(master.lag.map(([topic, group]) => `${topic} ${group}`));
    /** @type {Map<string, [number, number]>} By topic, as it is the same for every such group. */
    const unread = new Map();
    for (const [topic, group] of rows) {
      if (!topics.has(topic) || counted.has(`${topic} ${group}`)) continue;
      counted.add(`${topic} ${group}`);
      const figures = unread.get(topic) ?? (await lagIn(master.group, topic, group));
      unread.set(topic, figures);
      master.lag.push([topic, group, ...figures]);
    }
  }
}

/**
 * @param {string} broker
 * @param {string} topic
 * @param {string} group
 * @returns {Promise<[messages: number, ageMs: number]>}
 */
async function lagIn(broker, topic, group) {
  let messages = 0;
  let ageMs = 0;
  for (const queue of await get("progress", { group, topic, broker })) {
    messages += queue.lag;
    if (queue.waitingSinceMs) ageMs = Math.max(ageMs, Date.now() - queue.waitingSinceMs);
  }
  return [messages, ageMs];
}

async function ask() {
  const nodes = Object.entries(await get("traffic"));
  if (previous.size) recordRates(nodes);
  for (const [address, summary] of nodes) previous.set(address, summary);
  const summaries = nodes.map(([, summary]) => summary);
  await addUnvisited(summaries.filter(({ master }) => master));
  return consumersOf(summaries);
}

export const consumers = new Feed(ask, 2000);
