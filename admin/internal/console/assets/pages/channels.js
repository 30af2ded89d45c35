/** @import { Channel, Consumer } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Column } from "../ui/table.js" */
import { useRef } from "../third_party/preact.min.js";
import { at, inVhost } from "../core/api.js";
import { count, rate } from "../core/format.js";
import { href } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { is, me } from "../core/rights.js";
import { doNotAnswer, emptyOnNodes, stateBadge } from "../ui/doubt.js";
import { badge, card, empty, facts, figures, loaded, muted, pageHead } from "../ui/parts.js";
import { useVhostFilter } from "../ui/pickers.js";
import { byName } from "../ui/rows.js";
import { table, useList } from "../ui/table.js";
import { chips, countCell, link, linkTo, name as nameOf, nodeLink, rateCell, twoLines } from "../ui/text.js";

/**
 * @param {"connections" | "channels"} list
 * @param {string} vhost
 */
export const clientsPath = (list, vhost) => (vhost ? at`vhosts/${vhost}/${list}` : list);

export const whoseClients = () => !is("monitoring") && "You see your own. The tag monitoring shows everybody's.";

/** @param {number} n */
const prefetch = (n) => (n ? count(n) : muted("no limit"));

/** @param {Channel} channel */
const mode = ({ confirm, transactional }) =>
  confirm ? "Confirms" : transactional ? "Transactions" : muted("No confirms");

/** @param {Channel} channel */
const label = ({ name, number, connection_details: { user_provided_name: client } }) =>
  client ? `${client} (${number})` : name;

/** @type {Column<Channel>[]} */
const [channelName, ...channelFigures] = [
  {
    label: "Channel",
    sort: "name",
    cell: (c) => twoLines(link(href("channels", c.name), label(c)), label(c) !== c.name && c.name),
  },
  { label: "Mode", minor: true, cell: mode },
  { label: "Consumers", sort: "consumer_count", number: true, cell: (c) => countCell(c.consumer_count) },
  { label: "Prefetch", sort: "prefetch_count", number: true, minor: true, cell: (c) => prefetch(c.prefetch_count) },
  {
    label: "Unacked",
    sort: "messages_unacknowledged",
    number: true,
    cell: (c) => countCell(c.messages_unacknowledged),
  },
  {
    label: "Published",
    sort: "message_stats.publish_details.rate",
    number: true,
    minor: true,
    cell: (c) => rateCell(c.message_stats.publish_details),
  },
  {
    label: "Delivered",
    sort: "message_stats.deliver_get_details.rate",
    number: true,
    minor: true,
    cell: (c) => rateCell(c.message_stats.deliver_get_details),
  },
];

const noChannels = emptyOnNodes(
  "rows-3",
  "No channels",
  "A client opens channels on its connection, to publish and consume.",
);

export function Channels() {
  const { vhost, column, filter } = useVhostFilter();
  const list = useList({
    path: clientsPath("channels", vhost),
    noun: "channels",
    identify: byName,
    tools: filter,
    none: noChannels,
    columns: [
      channelName,
      { label: "User", sort: "user", minor: true, cell: (c) => nameOf(c.user) },
      column,
      ...channelFigures,
    ],
  });
  return [pageHead({ title: "Channels", about: whoseClients() }), list];
}

/** @param {{ connection: string }} props */
export const ChannelsOf = ({ connection }) =>
  useList({
    path: at`connections/${connection}/channels`,
    title: "Channels",
    noun: "channels",
    identify: byName,
    none: noChannels,
    columns: [channelName, ...channelFigures],
  });

/**
 * A hook that shows why a connection or a channel is not found, or gives null. While any node is silent the API
 * cannot tell whether it has closed, but the page may have seen which node had it.
 * @param {Polled<{ node: string }>} polled
 * @param {import("../core/types").View} closed
 */
export function useAbsence({ data, error }, closed) {
  const node = useRef("");
  if (data) node.current = data.node;
  if (error?.status === 404) return closed;
  if (error?.status !== 503 || !error.missing.length) return null;
  if (!node.current) return empty("circle-off", "Its node may be one that does not answer", doNotAnswer(error.missing));
  if (!error.missing.includes(node.current)) return closed;
  return empty("circle-off", "Its node does not answer", [nodeLink(node.current), " may still have it open."]);
}

/** @param {{ name: string }} props */
export function ChannelPage({ name }) {
  /** @type {Polled<Channel>} */
  const polled = usePoll(at`channels/${name}`);
  const absence = useAbsence(polled, empty("rows-3", "This channel has closed", nameOf(name)));
  if (absence) return absence;
  return loaded(polled, (c) => [
    pageHead({ parent: ["Channels", href("channels")], title: nameOf(label(c)) }),
    figures([
      { label: "Published", value: rate(c.message_stats.publish_details?.rate) },
      { label: "Delivered", value: rate(c.message_stats.deliver_get_details?.rate) },
      { label: "Acked", value: rate(c.message_stats.ack_details?.rate) },
      { label: "Unacked", value: count(c.messages_unacknowledged) },
      { label: "Unconfirmed", value: count(c.messages_unconfirmed) },
    ]),
    consumerTable(c.consumer_details ?? []),
    card(
      { title: "Details" },
      facts([
        ["Connection", link(href("connections", c.connection_details.name), c.connection_details.name)],
        ["User", nameOf(c.user)],
        ["Vhost", nameOf(c.vhost)],
        ["Node", nodeLink(c.node)],
        ["Mode", mode(c)],
        ["Prefetch of a consumer", prefetch(c.prefetch_count)],
        ["Prefetch of the channel", prefetch(c.global_prefetch_count)],
      ]),
    ),
  ]);
}

/** @param {Consumer} consumer */
function consumerClient({ channel_details: { name, user, user_provided_name } }) {
  const text = user_provided_name || name;
  return is("monitoring") || user === me().name ? link(href("channels", name), text) : nameOf(text);
}

/** @type {Column<Consumer>[]} */
const consumerColumns = [
  { label: "Consumer tag", sort: "consumer_tag", cell: (k) => [nameOf(k.consumer_tag), " ", chips(k.arguments)] },
  { label: "Queue", sort: "queue.name", cell: (k) => linkTo("queue", k.queue.vhost, k.queue.name) },
  { label: "Client", sort: "channel_details.name", minor: "folded", cell: consumerClient },
  {
    label: "State",
    sort: "state_label",
    minor: "folded",
    cell: (k) => (k.active ? stateBadge("good", k.exclusive ? "Exclusive" : "Active") : badge("plain", "Standing by")),
  },
  { label: "Acks", sort: "ack_required", minor: true, cell: (k) => (k.ack_required ? "Manual" : "Automatic") },
  {
    label: "Unacked",
    sort: "messages_unacknowledged",
    number: true,
    minor: "folded",
    cell: (k) => countCell(k.messages_unacknowledged),
  },
  { label: "Prefetch", sort: "prefetch_count", number: true, cell: (k) => prefetch(k.prefetch_count) },
];

/** @param {Consumer} consumer */
const identifyConsumer = ({ channel_details, consumer_tag, queue }) => [channel_details.name, consumer_tag, queue.name];

const noConsumers = emptyOnNodes(
  "headphones",
  "No consumers",
  "Messages wait in their queue until a client consumes from it.",
);

/** @param {Consumer[]} consumers */
export const consumerTable = (consumers) =>
  card(
    { title: "Consumers", flush: true },
    consumers.length ? table(consumerColumns, consumers, identifyConsumer) : noConsumers,
  );

export function Consumers() {
  const { vhost, column, filter } = useVhostFilter();
  const list = useList({
    path: inVhost("consumers", vhost),
    noun: "consumers",
    identify: identifyConsumer,
    tools: filter,
    none: noConsumers,
    columns: consumerColumns.toSpliced(
      2,
      0,
      ...(column
        ? [{ ...column, sort: "queue.vhost", cell: (/** @type {Consumer} */ k) => column.cell(k.queue) }]
        : []),
    ),
  });
  return [pageHead({ title: "Consumers" }), list];
}
