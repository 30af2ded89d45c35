// MQTT's sessions that outlive their connections, and its retained messages.
/** @import { MQTTSession, MQTTSubscription, Retained } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { h, html } from "../third_party/preact.min.js";
import { at, inVhost } from "../core/api.js";
import { bytes, count, duration, visible } from "../core/format.js";
import { href, param } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { lacks } from "../core/rights.js";
import { button } from "../ui/controls.js";
import { askToDelete } from "../ui/dialog.js";
import { unknownBadge, whileKnown } from "../ui/doubt.js";
import { badge, card, empty, facts, loaded, muted, pageHead, tabs } from "../ui/parts.js";
import { useVhostFilter } from "../ui/pickers.js";
import { table, useList } from "../ui/table.js";
import { code, countCell, link, linkTo, moment, name, nodeLink, twoLines } from "../ui/text.js";

/** MQTT's Session Expiry Interval for a session that does not expire. */
const never = 0xffff_ffff;
const previewLength = 60;

export function MQTTPage() {
  const showsRetained = param("list") === "retained";
  return [
    pageHead({
      title: "MQTT",
      about: "What the cluster keeps for MQTT clients, on every node. Their connections are under Connections.",
    }),
    tabs([
      { label: "Sessions", href: href("mqtt"), current: !showsRetained },
      { label: "Retained messages", href: `${href("mqtt")}?list=retained`, current: showsRetained },
    ]),
    h(showsRetained ? RetainedList : SessionList, null),
  ];
}

/** @param {MQTTSession} session */
function sessionState({ connected, node, disconnected_at }) {
  if (connected) return twoLines(whileKnown(badge("good", "Connected"), unknownBadge(), node), node && nodeLink(node));
  return twoLines(badge("plain", "Away"), disconnected_at ? ["Left ", moment(disconnected_at)] : null);
}

/** @param {MQTTSession} session */
function expiry({ session_expiry_interval: seconds, expires_at }) {
  if (seconds === never) return muted("Never");
  if (expires_at) return moment(expires_at);
  return muted(seconds ? `${duration(seconds * 1000)} after it leaves` : "When it leaves");
}

/** @param {MQTTSession} session */
const deleteSessionButton = ({ vhost, client_id, connected, queues }) =>
  button({
    label: "Delete",
    icon: "trash",
    kind: "danger",
    forbidden: queues
      .map((queue) => (queue.startsWith("amq.") ? undefined : lacks("configure", { vhost, name: queue })))
      .find(Boolean),
    onClick: () =>
      askToDelete({
        kind: "session",
        name: client_id,
        path: at`mqtt/sessions/${vhost}/${client_id}`,
        loses: `Its subscriptions and its queues go, with their messages.${connected ? " Its client is disconnected." : ""}`,
        then: href("mqtt"),
      }),
  });

function SessionList() {
  const { vhost, column, filter } = useVhostFilter();
  /** @type {import("../ui/table.js").List<MQTTSession>} */
  const list = {
    path: inVhost("mqtt/sessions", vhost),
    noun: "sessions",
    identify: (s) => [s.vhost, s.client_id],
    tools: filter,
    columns: [
      {
        label: "Client ID",
        sort: "client_id",
        cell: (s) => twoLines(link(href("mqtt", s.vhost, s.client_id), s.client_id), name(s.user)),
      },
      column,
      { label: "State", sort: "connected", cell: sessionState },
      {
        label: "Subscriptions",
        sort: "subscription_count",
        number: true,
        minor: true,
        cell: (s) => countCell(s.subscription_count),
      },
      { label: "Expires", sort: "expires_at", cell: expiry },
    ],
    none: empty("cable", "No sessions", "A session shows here if its client asks for it to outlive the connection."),
  };
  return useList(list);
}

/** @param {Retained} message */
function preview({ payload, payload_encoding, truncated }) {
  if (payload_encoding === "base64") return muted("Binary");
  const start = [...payload].slice(0, previewLength).join("");
  return html`<code title=${visible(payload)}>${visible(start)}${(truncated || start !== payload) && "…"}</code>`;
}

/** @param {Retained} message */
const deleteRetainedButton = ({ vhost, topic }) =>
  button({
    label: "Delete",
    icon: "trash",
    kind: "bare",
    onClick: () =>
      askToDelete({
        kind: "retained message",
        name: topic,
        path: at`mqtt/retained/${vhost}/${topic}`,
        loses: "New subscribers will no longer get it. The present ones are not told.",
      }),
  });

function RetainedList() {
  const { vhost, column, filter } = useVhostFilter();
  /** @type {import("../ui/table.js").List<Retained>} */
  const list = {
    path: inVhost("mqtt/retained", vhost),
    noun: "topics",
    identify: (m) => [m.vhost, m.topic],
    tools: filter,
    columns: [
      { label: "Topic", sort: "topic", cell: (m) => twoLines(name(m.topic), `QoS ${m.qos}`) },
      column,
      { label: "Payload", cell: preview },
      { label: "Size", sort: "payload_bytes", number: true, minor: true, cell: (m) => bytes(m.payload_bytes) },
      {
        label: "Stored",
        sort: "stored_at",
        minor: "folded",
        cell: (m) => twoLines(moment(m.stored_at), m.expires_at ? ["Expires ", moment(m.expires_at)] : null),
      },
      { label: "", cell: deleteRetainedButton },
    ],
    none: empty("inbox", "No retained messages", "You see those of the topics that you may read."),
  };
  return useList(list);
}

/** @param {MQTTSubscription} subscription */
const options = ({ no_local, retain_as_published, retain_handling, id }) =>
  [
    no_local && "No local",
    retain_as_published && "Retain as published",
    ["", "Retained messages only if new", "No retained messages"][retain_handling],
    id && `ID ${id}`,
  ]
    .filter(Boolean)
    .join(", ");

/** @param {MQTTSession} session */
function subscriptionCard({ vhost, subscriptions = [] }) {
  /** @type {import("../ui/table.js").Column<MQTTSubscription>[]} */
  const columns = [
    {
      label: "Filter",
      cell: (s) => twoLines(code(s.filter), s.shared_queue && linkTo("queue", vhost, s.shared_queue)),
    },
    { label: "QoS", number: true, cell: (s) => count(s.qos) },
    { label: "Options", minor: "folded", cell: options },
  ];
  return card(
    { title: "Subscriptions", flush: true },
    subscriptions.length ? table(columns, subscriptions, (s) => s.filter) : empty("link", "No subscriptions"),
  );
}

/** @param {MQTTSession} session */
const sessionFacts = (session) =>
  facts([
    ["State", sessionState(session)],
    ["User", name(session.user)],
    ["Vhost", name(session.vhost)],
    ["Expires", expiry(session)],
    [
      "Queues",
      session.queues.length
        ? session.queues.map((queue) => html`<div>${linkTo("queue", session.vhost, queue)}</div>`)
        : muted("None"),
    ],
    [
      "Will",
      session.will &&
        twoLines(code(session.will.topic), session.will.due_at ? ["Due ", moment(session.will.due_at)] : null),
    ],
  ]);

/** @param {{ vhost: string, name: string }} props */
export function MQTTSessionPage({ vhost, name: clientID }) {
  /** @type {Polled<MQTTSession>} */
  const polled = usePoll(at`mqtt/sessions/${vhost}/${clientID}`);
  return [
    pageHead({
      title: name(clientID),
      parent: ["MQTT sessions", href("mqtt")],
      actions: polled.data && deleteSessionButton(polled.data),
    }),
    loaded(polled, (session) => [card({}, sessionFacts(session)), subscriptionCard(session)]),
  ];
}
