/** @import { Binding, Exchange, Page, Unroutable } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Column } from "../ui/table.js" */
import { h, html, useState } from "../third_party/preact.min.js";
import { at, exchangeSegment, inVhost, request, withQuery } from "../core/api.js";
import { count, exchangeLabel, plural, quote } from "../core/format.js";
import { go, href, hrefOf } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { lacks, lacksEverywhere, vhostsWith } from "../core/rights.js";
import { TableEditor, readTable } from "../ui/arguments.js";
import { rateChart, withHistory } from "../ui/chart.js";
import { button, checkbox, field, fieldRow, input, linkButton, select, textOf } from "../ui/controls.js";
import { ask, askToDelete, live } from "../ui/dialog.js";
import { badge, card, columns, empty, facts, loaded, muted, pageHead } from "../ui/parts.js";
import { useVhostFilter, vhostField } from "../ui/pickers.js";
import { byName } from "../ui/rows.js";
import { useList } from "../ui/table.js";
import { chips, code, linkTo, name as nameOf, rateCell } from "../ui/text.js";
import { BindingsFrom, BindingsTo } from "./bindings.js";
import { autoDeletes } from "./forecasts.js";
import { askToPublish } from "./publish.js";
import { unroutableCard } from "./unroutable.js";

/** @type {Record<string, string>} */
const types = {
  topic: "Routes by a pattern of the key's words: * stands for one, # for any number.",
  direct: "Routes by the whole key.",
  fanout: "Routes to every binding, whatever the key.",
  headers: "Routes by the message's headers.",
  "x-consistent-hash": "Spreads keys over its bindings, each of which has a weight for its key.",
  "x-delayed-message": "Routes as its argument x-delayed-type says, and delays by the header x-delay.",
  "x-message-deduplication":
    "Routes to every binding, and drops repeats of a header x-deduplication-header. It needs x-cache-size.",
  "x-local-random": "Routes to one queue by chance, on the publisher's node if it can. Binding keys must be empty.",
  "x-random": "Routes to one of its bindings by chance, whatever the key.",
  "x-modulus-hash": "Spreads keys evenly over its bindings. Most keys move when a binding comes or goes.",
};

/** @param {Exchange} x */
const traits = (x) => [x.type, x.internal && "internal", x.auto_delete && "auto-delete"].filter(Boolean).join(" · ");

/** @param {Exchange} x */
const unrouted = ({ message_stats: stats }) => (stats.drop_unroutable ?? 0) + (stats.return_unroutable ?? 0);

export function Exchanges() {
  const { vhost, column, filter } = useVhostFilter();
  /** @type {(Column<Exchange> | false)[]} */
  const listed = [
    { label: "Exchange", sort: "name", cell: (x) => linkTo("exchange", x.vhost, x.name) },
    column,
    { label: "Type", sort: "type", cell: traits },
    {
      label: "In",
      sort: "message_stats.publish_in_details.rate",
      number: true,
      minor: true,
      cell: (x) => rateCell(x.message_stats.publish_in_details),
    },
    {
      label: "Out",
      sort: "message_stats.publish_out_details.rate",
      number: true,
      minor: true,
      cell: (x) => rateCell(x.message_stats.publish_out_details),
    },
    {
      label: "Unroutable",
      sort: "message_stats.drop_unroutable",
      number: true,
      cell: (x) => (unrouted(x) ? badge("warn", count(unrouted(x))) : muted(0)),
    },
  ];
  const none = empty("split", "No exchanges", "You have no permission in any vhost.");
  const list = useList({
    path: inVhost("exchanges", vhost),
    noun: "exchanges",
    identify: byName,
    tools: filter,
    none,
    columns: listed,
  });
  const create = button({
    label: "New exchange",
    icon: "plus",
    kind: "primary",
    forbidden: lacksEverywhere("configure"),
    onClick: askForExchange,
  });
  return [pageHead({ title: "Exchanges", actions: create }), list];
}

function ExchangeForm() {
  const [type, setType] = useState("topic");
  return html`
    ${field("Name", input({ name: "name", required: true }))}
    ${fieldRow(vhostField(vhostsWith("configure")), field("Type", select({ name: "type", value: type, onInput: setType }, Object.keys(types))))}
    <small>${types[type]}</small>
    ${checkbox({ name: "auto_delete", label: "Auto-delete", help: "Deleted when its last binding goes." })}
    ${checkbox({ name: "internal", label: "Internal", help: "Only other exchanges may send to it." })}
    ${h(TableEditor, { name: "arguments", label: "Arguments", noun: "argument", offer: "exchange", fits: (known) => known.applies_to?.includes(type) ?? true })}`;
}

function askForExchange() {
  ask({
    title: "New exchange",
    body: h(ExchangeForm, null),
    confirm: "Create exchange",
    async submit(form) {
      const [vhost, name] = [textOf(form, "vhost"), textOf(form, "name")];
      const { status } = await request("PUT", at`exchanges/${vhost}/${name}`, {
        body: {
          type: textOf(form, "type"),
          durable: true,
          auto_delete: form.has("auto_delete"),
          internal: form.has("internal"),
          arguments: readTable(form, "arguments"),
        },
      });
      go(hrefOf("exchange", vhost, name));
      return status === 201 ? `Created exchange ${quote(name)}.` : `Exchange ${quote(name)} exists already.`;
    },
  });
}

/** @param {{ vhost: string, name: string }} props */
export function ExchangePage({ vhost, name: segment }) {
  const path = at`exchanges/${vhost}/${segment}`;
  /** @type {Polled<Exchange>} */
  const polled = usePoll(withHistory(path));
  /** @type {Polled<Unroutable>} */
  const { data: unroutable } = usePoll(`${path}/unroutable`);

  return loaded(polled, (x) => [
    pageHead({
      parent: ["Exchanges", href("exchanges")],
      title: nameOf(exchangeLabel(x.name)),
      about: html`<span>${traits(x)} · in vhost ${nameOf(vhost)}</span>`,
      actions: actions(x, path),
    }),
    columns(
      rateChart("exchange", x.message_stats),
      card(
        { title: "Details" },
        facts([
          ["Routing", x.name ? types[x.type] : "Routes to the queue that the key names."],
          ["Published to it", count(x.message_stats.publish_in)],
          ["Copies out", count(x.message_stats.publish_out)],
          ["Unroutable", count(unrouted(x))],
          ["Arguments", Object.keys(x.arguments).length > 0 && chips(x.arguments)],
          ["Policy", x.policy && code(x.policy)],
        ]),
      ),
    ),
    unroutable && unroutable.count > 0 && unroutableCard(unroutable, "Recent keys that matched nothing"),
    x.name && [h(BindingsFrom, { exchange: x }), h(BindingsTo, { kind: "exchange", vhost, name: x.name })],
  ]);
}

/** @param {string} path */
function losses(path) {
  const bindings = live(
    `${path}/bindings/source?page=1&page_size=1`,
    (/** @type {Page<Binding> | undefined} */ page) => (page ? plural(page.total_count, "binding") : "bindings"),
  );
  return html`This destroys the exchange, <strong>its ${bindings}</strong> and those that lead to it. Queues keep their messages. A client that still publishes to it loses its channel.${autoDeletes(path)}`;
}

/**
 * @param {Exchange} x
 * @param {string} path
 */
function actions(x, path) {
  const { vhost, name } = x;
  const view = { vhost, exchange: exchangeSegment(name) };
  const remove = () => askToDelete({ kind: "exchange", name, path, loses: losses(path), then: href("exchanges") });
  return [
    linkButton(withQuery(href("map"), view), "Map", "waypoints"),
    linkButton(withQuery(href("explain"), view), "Explain a route", "route"),
    button({
      label: "Publish",
      icon: "send",
      forbidden: x.internal ? "Only other exchanges may send to an internal one." : lacks("write", x),
      onClick: () => askToPublish(x),
    }),
    name &&
      !name.startsWith("amq.") &&
      button({ label: "Delete", icon: "trash", kind: "danger", forbidden: lacks("configure", x), onClick: remove }),
  ];
}
