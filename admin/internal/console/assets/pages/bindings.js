/** @import { Binding, Exchange, Step, View } from "../core/types" */
/** @import { Column } from "../ui/table.js" */
import { h, html, useState } from "../third_party/preact.min.js";
import { at, inVhost, request } from "../core/api.js";
import { quote } from "../core/format.js";
import { lacks, lacksEverywhere, vhostsWith } from "../core/rights.js";
import { TableEditor, readTable } from "../ui/arguments.js";
import { button, field, fieldRow, input, select, textOf } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { empty, icon, muted, notice, pageHead } from "../ui/parts.js";
import { NameInput, preferredVhost, useVhostFilter, vhostField } from "../ui/pickers.js";
import { useList } from "../ui/table.js";
import { chips, code, linkTo } from "../ui/text.js";
import { autoDeletes } from "./forecasts.js";

/**
 * @param {"queue" | "exchange"} kind
 * @param {string} vhost
 * @param {string} name
 */
export const endpoint = (kind, vhost, name) =>
  html`<span class="endpoint" title=${kind}>${icon(kind === "queue" ? "inbox" : "split")}${linkTo(kind, vhost, name)}</span>`;

/**
 * What a binding asks of a message.
 * @param {Step} binding
 */
export const condition = ({ routing_key, arguments: table }) =>
  Object.keys(table).length ? [routing_key && code(routing_key), " ", chips(table)] : code(routing_key);

/** @param {Pick<Binding, "vhost" | "source" | "destination" | "destination_type">} binding */
const between = ({ vhost, source, destination, destination_type }) =>
  at`bindings/${vhost}/e/${source}/${destination_type[0]}/${destination}`;

/** @param {Binding} b */
const identify = (b) => [between(b), b.properties_key];

/** @param {Binding} b */
function unbindButton(b) {
  if (!b.source) return muted("Built in");
  const path = between(b) + at`/${b.properties_key}`;
  const unbind = () =>
    ask({
      title: `Unbind ${quote(b.destination)} from ${quote(b.source)}?`,
      body: html`<p>This removes the binding ${condition(b)}. Messages that match no other binding will be unroutable. Those already queued stay.${autoDeletes(path)}</p>`,
      confirm: "Unbind",
      danger: true,
      submit: () => request("DELETE", path).then(() => "Removed the binding."),
    });
  const forbidden =
    lacks("write", { vhost: b.vhost, name: b.destination }) ?? lacks("read", { vhost: b.vhost, name: b.source });
  return button({ label: "Unbind", icon: "trash", kind: "bare", forbidden, onClick: unbind });
}

/** @type {Record<"from" | "key" | "to" | "unbind", Column<Binding>>} */
const columns = {
  from: { label: "From", sort: "source", cell: (b) => endpoint("exchange", b.vhost, b.source) },
  key: { label: "Key", sort: "routing_key", cell: condition },
  to: { label: "To", sort: "destination", cell: (b) => endpoint(b.destination_type, b.vhost, b.destination) },
  unbind: { label: "", cell: unbindButton },
};

/** @typedef {Partial<Pick<Binding, "vhost" | "source" | "destination" | "destination_type">>} Given */

/** @param {{ given: Given }} props */
function BindingForm({ given }) {
  const vhosts = vhostsWith("write");
  const [vhost, setVhost] = useState(given.vhost ?? preferredVhost(vhosts));
  const [kind, setKind] = useState("queue");
  return html`
    ${!given.vhost && vhostField(vhosts, setVhost)}
    ${!given.source && field("From exchange", h(NameInput, { name: "source", list: "exchanges", vhost, required: true }))}
    ${
      !given.destination &&
      fieldRow(
        field(
          `To ${kind}`,
          h(NameInput, { name: "destination", list: kind === "queue" ? "queues" : "exchanges", vhost, required: true }),
        ),
        field("Kind", select({ name: "kind", value: kind, onInput: setKind }, ["queue", "exchange"])),
      )
    }
    ${field("Binding key", input({ name: "routing_key" }), "On a topic exchange, * stands for one word and # for any number.")}
    ${h(TableEditor, { name: "arguments", label: "Arguments, such as x-match and the headers for a headers exchange", noun: "argument" })}`;
}

/**
 * @param {Given} given the ends that the page has settled
 * @param {string | undefined} forbidden
 */
function bindButton(given, forbidden) {
  const bind = () =>
    ask({
      title: given.source
        ? `Bind from ${quote(given.source)}`
        : given.destination
          ? `Bind to ${quote(given.destination)}`
          : "New binding",
      body: h(BindingForm, { given }),
      confirm: "Bind",
      async submit(form) {
        const [vhost, source, destination] = ["vhost", "source", "destination"].map((name) => textOf(form, name));
        const destination_type = form.get("kind") === "exchange" ? "exchange" : "queue";
        const { headers } = await request("POST", between({ vhost, source, destination, destination_type, ...given }), {
          body: { routing_key: textOf(form, "routing_key"), arguments: readTable(form, "arguments") },
        });
        if (headers.has("Warren-Existed"))
          return notice("info", "This binding exists already.", "Nothing has changed.");
        return "Added the binding.";
      },
    });
  return button({
    label: "New binding",
    icon: "plus",
    kind: given.vhost ? undefined : "primary",
    forbidden,
    onClick: bind,
  });
}

export function Bindings() {
  const { vhost, column, filter } = useVhostFilter();
  const list = useList({
    path: `${inVhost("bindings", vhost)}?implicit=false`,
    noun: "bindings",
    identify,
    tools: filter,
    none: empty(
      "link",
      "No bindings yet",
      "A binding takes an exchange's messages to a queue, or to another exchange.",
    ),
    columns: [columns.from, { ...columns.key, minor: "folded" }, columns.to, column, columns.unbind],
  });
  const about = "Besides these, the default exchange reaches every queue by its name.";
  return [pageHead({ title: "Bindings", about, actions: bindButton({}, lacksEverywhere("write")) }), list];
}

/** @param {{ exchange: Exchange }} props */
export const BindingsFrom = ({ exchange }) =>
  useList({
    path: at`exchanges/${exchange.vhost}/${exchange.name}/bindings/source`,
    noun: "bindings",
    identify,
    title: "Routes to",
    tools: bindButton({ vhost: exchange.vhost, source: exchange.name }, lacks("read", exchange)),
    none: empty("link", "No bindings", "Until it has one, this exchange can route nothing."),
    columns: [columns.to, columns.key, columns.unbind],
  });

/**
 * @param {{ kind: "queue" | "exchange", vhost: string, name: string }} props
 * @returns {View}
 */
export const BindingsTo = ({ kind, vhost, name }) =>
  useList({
    path: kind === "queue" ? at`queues/${vhost}/${name}/bindings` : at`exchanges/${vhost}/${name}/bindings/destination`,
    noun: "sources",
    identify,
    title: "Receives from",
    prefix: "from_",
    tools: bindButton({ vhost, destination: name, destination_type: kind }, lacks("write", { vhost, name })),
    none: html`<p class="padded muted">No other exchange is bound to this one.</p>`,
    columns: [columns.from, columns.key, columns.unbind],
  });
