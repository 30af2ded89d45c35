/** @import { Connection, Details } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Column } from "../ui/table.js" */
import { h, html } from "../third_party/preact.min.js";
import { at, request } from "../core/api.js";
import { bytes, capitalize, count, duration, plural, quote } from "../core/format.js";
import { go, href } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { lacksTag, me } from "../core/rights.js";
import { button, field, input, textOf } from "../ui/controls.js";
import { ask, live } from "../ui/dialog.js";
import { emptyOnNodes, stateBadge } from "../ui/doubt.js";
import { card, columns, facts, figures, loaded, pageHead } from "../ui/parts.js";
import { useVhostFilter } from "../ui/pickers.js";
import { byName } from "../ui/rows.js";
import { useList } from "../ui/table.js";
import { fields, link, moment, name as nameOf, nodeLink, twoLines } from "../ui/text.js";
import { ChannelsOf, clientsPath, useAbsence, whoseClients } from "./channels.js";
import { ClosedConnection } from "./errors.js";

/** @param {Connection} connection */
const state = ({ state }) => stateBadge(state === "running" ? "good" : "warn", capitalize(state));

/** @param {Connection} connection */
const label = (connection) => connection.user_provided_name || connection.client_id || connection.name;

/** @param {Details} details */
const throughput = ({ rate }) => `${bytes(Math.round(rate))}/s`;

export function Connections() {
  const { vhost, column, filter } = useVhostFilter();
  /** @type {(Column<Connection> | false)[]} */
  const listed = [
    {
      label: "Client",
      sort: "user_provided_name",
      cell: (c) => twoLines(link(href("connections", c.name), label(c)), label(c) !== c.name && c.name),
    },
    { label: "Protocol", sort: "protocol", minor: true, cell: (c) => c.protocol },
    { label: "User", sort: "user", minor: "folded", cell: (c) => nameOf(c.user) },
    column,
    { label: "Node", sort: "node", minor: "folded", cell: (c) => nameOf(c.node) },
    { label: "State", sort: "state", cell: state },
    { label: "Channels", sort: "channels", number: true, minor: true, cell: (c) => count(c.channels) },
    {
      label: "From client",
      sort: "recv_oct_details.rate",
      number: true,
      minor: true,
      cell: (c) => throughput(c.recv_oct_details),
    },
    {
      label: "To client",
      sort: "send_oct_details.rate",
      number: true,
      minor: true,
      cell: (c) => throughput(c.send_oct_details),
    },
    { label: "Opened", sort: "connected_at", number: true, minor: true, cell: (c) => moment(c.connected_at) },
  ];
  const none = emptyOnNodes("cable", "No connections", "Clients of AMQP, MQTT and STOMP show here, from every node.");
  const list = useList({
    path: clientsPath("connections", vhost),
    noun: "connections",
    identify: byName,
    tools: filter,
    none,
    columns: listed,
  });
  return [pageHead({ title: "Connections", about: whoseClients() }), list];
}

/** @param {Connection} connection */
function askToClose(connection) {
  const path = at`connections/${connection.name}`;
  const channels = live(path, (now) => (now ? plural(now.channels, "channel") : "channels"), connection);
  ask({
    title: `Close connection ${quote(label(connection))}?`,
    body: [
      html`<p>This closes its ${channels} and destroys its exclusive queues. Messages that it has not acked are requeued. The client may well connect again.</p>`,
      field("Reason, which the client is told", input({ name: "reason", value: "Closed from the console" })),
    ],
    confirm: "Close connection",
    danger: true,
    async submit(form) {
      const reason = String.fromCharCode(...new TextEncoder().encode(textOf(form, "reason"))); // a header holds bytes
      await request("DELETE", path, { headers: { "X-Reason": reason } });
      go(href("connections"));
      return "Closed the connection.";
    },
  });
}

/** @param {{ name: string }} props */
export function ConnectionPage({ name }) {
  /** @type {Polled<Connection>} */
  const polled = usePoll(at`connections/${name}`);
  const absence = useAbsence(polled, h(ClosedConnection, { connection: name }));
  if (absence) return absence;
  return loaded(polled, (c) => [
    pageHead({
      parent: ["Connections", href("connections")],
      title: nameOf(label(c)),
      about: [state(c), label(c) !== c.name && nameOf(c.name)],
      actions: button({
        label: "Close connection",
        icon: "x",
        kind: "danger",
        forbidden: c.user === me().name ? undefined : lacksTag("administrator"),
        onClick: () => askToClose(c),
      }),
    }),
    figures([
      { label: "From client", value: throughput(c.recv_oct_details) },
      { label: "To client", value: throughput(c.send_oct_details) },
      { label: "Received", value: bytes(c.recv_oct) },
      { label: "Sent", value: bytes(c.send_oct) },
    ]),
    h(ChannelsOf, { connection: name }),
    columns(
      card(
        { title: "Details" },
        facts([
          ["Protocol", c.protocol],
          ["Client ID", c.client_id && nameOf(c.client_id)],
          ["User", [nameOf(c.user), `, by ${c.auth_mechanism}`]],
          ["Vhost", nameOf(c.vhost)],
          ["Node", nodeLink(c.node)],
          ["Opened", moment(c.connected_at)],
          ["TLS", c.ssl ? c.ssl_protocol : "No"],
          ["Certificate", c.peer_cert_subject && nameOf(c.peer_cert_subject)],
          ["Heartbeat", c.timeout ? duration(1000 * c.timeout) : "None"],
          ["Largest frame", c.frame_max > 0 && bytes(c.frame_max)],
        ]),
      ),
      card({ title: "What the client says of itself" }, fields(c.client_properties)),
    ),
  ]);
}
