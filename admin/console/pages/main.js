// The frame around the views, and the choice of a view by the address.

import { address, here, subject } from "./address.js";
import { el, patch } from "./dom.js";
import { changes } from "./feed.js";
import { plural, total } from "./format.js";
import { groups, isMissing } from "./groups.js";
import { drawOpenMessage } from "./message.js";
import { isAdmin, pulse } from "./pulse.js";
import { auditView } from "./view-audit.js";
import { clusterView } from "./view-cluster.js";
import { consumerView, consumersView } from "./view-consumers.js";
import { messagesView } from "./view-messages.js";
import { topicView, topicsView } from "./view-topics.js";
import { transactionsView } from "./view-transactions.js";
import { badge, empty, problem } from "./widgets.js";

/** @typedef {import("./widgets.js").View} View */

/** @type {{name: string, tab: string, open: (query: Record<string, string>) => View}[]} */
const PAGES = [
  { name: "cluster", tab: "Cluster", open: clusterView },
  { name: "topics", tab: "Topics", open: topicsView },
  { name: "consumers", tab: "Consumers", open: consumersView },
  { name: "messages", tab: "Messages", open: messagesView },
  { name: "transactions", tab: "Transactions", open: transactionsView },
  { name: "audit", tab: "Audit", open: auditView },
  { name: "topic", tab: "Topics", open: topicView },
  { name: "consumer", tab: "Consumers", open: consumerView },
];
const TABS = PAGES.filter((page) => page.name === page.tab.toLowerCase());
const FOR_ADMINS = ["messages", "transactions", "audit"];

const NO_PAGE = {
  tab: "Not found",
  open: () => ({ draw: () => [empty("Not found", "The console has no page at this address.")] }),
};

/** A view stays open while this does not change. */
const viewKey = () => address(here().view, subject());

function openPage() {
  const page = PAGES.find(({ name }) => name === (here().view || "cluster")) ?? NO_PAGE;
  document.title = `${page.tab} · GantryMQ`;
  /** @type {View} */
  const view = page.open(subject());
  return { key: viewKey(), tab: page.tab, view };
}

let current = openPage();

// The groups' answer may wait a second for each group that has a silent node.
const STALE_MS = 15000;
const isStale = () => Boolean(pulse.error || groups.error) || groups.waitedMs > STALE_MS;

function drawWarning() {
  if (pulse.error) return !groups.error && problem(`${pulse.error}, so this page is out of date`);
  return pulse.value?.trouble && problem(`This nameserver has trouble: ${pulse.value.trouble}`);
}

function drawState() {
  const stuck = groups.value?.filter((group) => !group.writable) ?? [];
  const missing = total(groups.value ?? [], (group) => group.missing_nodes);
  if (isStale()) return badge("bad", "not live");
  if (stuck.length > 1) return badge("bad", `${stuck.length} groups cannot write`);
  if (stuck.length) {
    return badge("bad", `${stuck[0].group} ${isMissing(stuck[0]) ? "is missing" : "cannot write"}`);
  }
  if (missing) return badge("warn", `${plural(missing, "node")} missing`);
  return groups.value && badge("good", "live");
}

function drawUser() {
  if (!pulse.value) return null;
  const { user, admin } = pulse.value;
  return [el("b", {}, user || "No sign-in"), admin ? " · full access" : " · view only"];
}

function draw() {
  const tabs = TABS.filter(({ name }) => !FOR_ADMINS.includes(name) || isAdmin()).map(
    ({ name, tab }) =>
      el("a", { href: `#/${name}`, "aria-current": tab === current.tab && "page" }, tab),
  );
  const app = el(
    "div",
    { id: "app" },
    el(
      "header.top",
      {},
      el("a.brand", { href: "#/cluster" }, el("img", { src: "icon.svg", alt: "" }), "GantryMQ"),
      el("nav", {}, tabs),
      el("div.user.note", {}, drawUser()),
      el("div.state", { role: "status" }, drawState()),
    ),
    el(
      isStale() ? "main.stale" : "main",
      { "data-key": current.key },
      el("div.warning", {}, drawWarning()),
      ...current.view.draw(),
    ),
  );
  patch(/** @type {HTMLElement} */ (document.getElementById("app")), app);
  drawOpenMessage();
}

addEventListener("hashchange", () => {
  if (viewKey() !== current.key) {
    current.view.feeds?.forEach((feed) => feed.close());
    current = openPage();
  }
  draw();
});
changes.addEventListener("change", draw);
draw();
