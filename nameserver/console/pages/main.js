// The frame around the views, and the choice of a view by the address.

import { el, patch } from "./dom.js";
import { changes } from "./feed.js";
import { groups } from "./groups.js";
import { clusterView } from "./view-cluster.js";
import { consumerView, consumersView } from "./view-consumers.js";
import { messagesView } from "./view-messages.js";
import { topicView, topicsView } from "./view-topics.js";
import { badge } from "./widgets.js";

/** @typedef {import("./widgets.js").View} View */

/** @type {{name: string, tab: string, open: (query: URLSearchParams) => View}[]} */
const PAGES = [
  { name: "cluster", tab: "Cluster", open: clusterView },
  { name: "topics", tab: "Topics", open: topicsView },
  { name: "consumers", tab: "Consumers", open: consumersView },
  { name: "messages", tab: "Messages", open: messagesView },
  { name: "topic", tab: "Topics", open: topicView },
  { name: "consumer", tab: "Consumers", open: consumerView },
];
const TABS = PAGES.filter((page) => page.name === page.tab.toLowerCase());

function openPage() {
  const [name, query] = location.hash.slice("#/".length).split("?");
  const page = PAGES.find((other) => other.name === name) ?? PAGES[0];
  document.title = `${page.tab} · GantryMQ`;
  return { key: location.hash, tab: page.tab, view: page.open(new URLSearchParams(query)) };
}

let current = openPage();

function drawState() {
  const stuck = groups.value?.filter((group) => !group.writable) ?? [];
  if (groups.error) return badge("bad", "not live");
  if (stuck.length > 1) return badge("bad", `${stuck.length} groups cannot write`);
  if (stuck.length) return badge("bad", `${stuck[0].group} cannot write`);
  return groups.value && badge("good", "live");
}

function draw() {
  const tabs = TABS.map(({ name, tab }) =>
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
      el("div.state", { role: "status" }, drawState()),
    ),
    el(groups.error ? "main.stale" : "main", { "data-key": current.key }, ...current.view.draw()),
  );
  patch(/** @type {HTMLElement} */ (document.getElementById("app")), app);
}

addEventListener("hashchange", () => {
  current.view.feeds?.forEach((feed) => feed.close());
  current = openPage();
  draw();
});
changes.addEventListener("change", draw);
draw();
