// The nameserver's answers, and the two ways to ask for them.

/**
 * @typedef {object} Member a node, as `gantry status --json` tells it
 * @property {string} address
 * @property {string} role
 * @property {boolean} in_sync
 * @property {string} problem
 * @property {number} [end]
 * @property {number} [lag]
 * @property {boolean} [following]
 *
 * @typedef {object} Group
 * @property {string} group
 * @property {boolean} writable
 * @property {string} problem
 * @property {boolean} [controller_mode]
 * @property {string} [master]
 * @property {number} [epoch]
 * @property {number} [copies]
 * @property {number} missing_nodes
 * @property {Member[]} nodes
 *
 * @typedef {object} Summary a node's counts since it started
 * @property {string} group
 * @property {boolean} master
 * @property {number} started
 * @property {number} clock
 * @property {[topic: string, messages: number, bytes: number][]} in
 * @property {[topic: string, group: string, messages: number][]} out
 * @property {[topic: string, group: string, messages: number, ageMs: number][]} lag
 * @property {string[]} [topics] all that it has
 * @property {[group: string, clients: number][]} consumers
 * @property {string[]} [broadcasting] groups whose consumers keep their own offsets
 *
 * @typedef {{name: string, queues: number, groups: string[], missing: string[], builtIn: boolean}} Topic
 * @typedef {{topic: string, broker: string, queue: number, first: number, end: number}} Queue
 * @typedef {{localBytes: number, archivedBytes: number, oldestStored: number}} Size
 * @typedef {Size & {broker: string, keepMs: number, keepBytes: number}} TopicStorage
 * @typedef {Queue & {lastStoredMs: number}} TopicQueue
 * @typedef {Queue & {committed: number, lag: number, inFlight: number, waitingSinceMs: number}} ReadQueue
 * @typedef {Queue & {from: number, to: number, lagAdded?: number}} MovedQueue
 *
 * @typedef {object} Message
 * @property {string} id
 * @property {string} offsetId
 * @property {string} topic
 * @property {string} broker
 * @property {number} queue
 * @property {number} offset
 * @property {number} storedMs
 * @property {number} bornMs
 * @property {string} bornHost
 * @property {number} retries
 * @property {Record<string, string>} properties
 * @property {number} [size]
 * @property {string} [body]
 * @property {string} [bodyBase64]
 * @property {string} [bodyError]
 *
 * @typedef {object} Transaction
 * @property {"undecided" | "given up"} state
 * @property {string} topic
 * @property {string} producerGroup
 * @property {number} [checks]
 * @property {Message} message
 *
 * @typedef {object} Story
 * @property {{timeMs: number, event: string, group: string, detail: string}[]} events
 * @property {{group: string, topic: string, state: string}[]} groups
 *
 * @typedef {{clientId: string, clientAddr: string, language: string, sdkVersion?: string}} Client
 * @typedef {{topic: string, subString: string}} Subscription
 *
 * @typedef {object} AuditEntry
 * @property {number} timeMs
 * @property {string} [account]
 * @property {string} from
 * @property {string} operation
 * @property {Record<string, string>} arguments
 * @property {"done" | "refused" | "failed" | "unknown"} outcome
 * @property {string} [why]
 * @property {number} [omitted]
 * @property {number} [others]
 *
 * @typedef {object} Answers
 * @property {{entry: AuditEntry, lines: string[]}[]} audit newest first
 * @property {{connectionSet?: Client[], subscriptionTable?: Record<string, Subscription>}} clients
 * @property {Client[]} producers of a topic, by gRPC
 * @property {{undecided: number, givenUp: number, oldest: Transaction[]}} transactions
 * @property {{}} settle
 * @property {Story} trace
 * @property {{trouble: string, user: string, admin: boolean}} pulse
 * @property {Group[]} groups
 * @property {Record<string, Summary>} traffic by node
 * @property {Topic[]} topics
 * @property {TopicQueue[]} queues
 * @property {TopicStorage[]} storage
 * @property {ReadQueue[]} progress
 * @property {{name: string, paused: boolean, builtIn: boolean}[]} consumer-groups
 * @property {{messages: Message[], next?: string}} messages oldest first
 * @property {Message} message
 * @property {{waiting: number}} dead-letters
 * @property {{resent: number}} resend
 * @property {{cancelled: boolean}} cancel
 * @property {{groups: number}} create-topic
 * @property {MovedQueue[]} reset
 * @property {{warnings: string[]}} hand-over
 */

const READ_TIMEOUT_MS = 60000;

/** @type {WeakMap<object, string>} For an answer that lacks a part: which, and why. */
export const gaps = new WeakMap();

export class NotFound extends Error {}

/**
 * An address that was opened with a name and secret in it is no base for fetch.
 * @param {string} name
 * @param {Record<string, string>} query
 */
export const urlOf = (name, query) =>
  new URL(`api/${name}?${new URLSearchParams(query)}`, location.origin + location.pathname);

/**
 * @param {URL} url
 * @param {RequestInit} options
 */
async function call(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("the nameserver does not answer");
  });
  if (!response.ok) {
    const text = (await response.text()).trim() || response.statusText;
    throw response.status === 404 ? new NotFound(text) : new Error(text);
  }
  const body = await response.json();
  if (!body.incomplete) return body;
  gaps.set(body.answer, body.incomplete);
  return body.answer;
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {Record<string, string>} query
 * @returns {Promise<Answers[Name]>}
 */
export const get = (name, query = {}, timeoutMs = READ_TIMEOUT_MS) =>
  call(urlOf(name, query), { signal: AbortSignal.timeout(timeoutMs) });

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {Record<string, string>} values
 * @param {string} ticket by which "cancel" finds the change
 * @returns {Promise<Answers[Name]>}
 */
export const post = (name, values, ticket) =>
  call(urlOf(name, { ticket }), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(values),
  });

/**
 * @param {unknown} error
 */
export const textOf = (error) => (error instanceof Error ? error.message : String(error));
