// The dialogs that add and edit what defines links: shovels, and federation's upstreams.
/** @import { LinkParameter, Table, Value, View } from "../core/types" */
import { h, html } from "../third_party/preact.min.js";
import { asFailure, at, get } from "../core/api.js";
import { quote } from "../core/format.js";
import { toText } from "../core/json.js";
import { TableEditor, readTable } from "../ui/arguments.js";
import { field, fieldRow, input, textOf } from "../ui/controls.js";
import { ask, save } from "../ui/dialog.js";
import { useVhosts, vhostField } from "../ui/pickers.js";
import { toast } from "../ui/toast.js";

/**
 * @typedef {object} Form
 * @property {string} component
 * @property {string} noun
 * @property {string[]} keys that have fields of their own
 * @property {string} others examples of the rest
 * @property {(box: (key: string, placeholder?: string) => View) => View} fields
 */

const uriHelp = "Put spaces between several. A stored password is not shown, and is kept.";
const exampleURI = "amqp://user:password@host/vhost";

/** @type {Form} */
export const shovelForm = {
  component: "shovel",
  noun: "shovel",
  keys: ["src", "dest"].flatMap((side) => ["uri", "queue", "exchange", "exchange-key"].map((key) => `${side}-${key}`)),
  others: "ack-mode, src-prefetch-count, reconnect-delay or src-delete-after",
  fields: (box) =>
    [
      ["src", "Source"],
      ["dest", "Destination"],
    ].map(([side, label]) => [
      field(`${label} URI`, box(`${side}-uri`, exampleURI), `Empty for this vhost. ${uriHelp}`),
      fieldRow(
        field(`${label} queue`, box(`${side}-queue`)),
        field(`Or ${label.toLowerCase()} exchange`, box(`${side}-exchange`)),
        field(`${label} key`, box(`${side}-exchange-key`)),
      ),
    ]),
};

/** @type {Form} */
export const upstreamForm = {
  component: "federation-upstream",
  noun: "upstream",
  keys: ["uri", "exchange", "queue"],
  others: "max-hops, prefetch-count, expires or message-ttl",
  fields: (box) => [
    field("URI", box("uri", exampleURI), uriHelp),
    fieldRow(
      field("Upstream exchange", box("exchange"), "Empty for the federated exchange's own name."),
      field("Upstream queue", box("queue"), "Empty for the federated queue's own name."),
    ),
  ],
};

/**
 * @param {string} component
 * @param {{ vhost: string, name: string }} parameter
 */
export const parameterPath = (component, { vhost, name }) => at`parameters/${component}/${vhost}/${name}`;

/** @param {Value | undefined} value */
export const fieldText = (value) => (value == null ? "" : [value].flat().map(toText).join(" "));

/** @param {{ form: Form, value?: Table }} props */
function LinkForm({ form, value }) {
  const vhosts = useVhosts();
  const others = Object.fromEntries(Object.entries(value ?? {}).filter(([key]) => !form.keys.includes(key)));
  return html`
    ${!value && fieldRow(field("Name", input({ name: "name", required: true })), vhostField(vhosts))}
    ${form.fields((key, placeholder) => input({ name: key, value: fieldText(value?.[key]), placeholder, required: key === "uri" }))}
    ${h(TableEditor, { name: "others", label: `Other settings, such as ${form.others}`, noun: "setting", initial: others })}`;
}

/**
 * An empty field leaves its key out, unless the key was empty before: that names the default exchange, or an empty key.
 * @param {Form} form
 * @param {FormData} data
 * @param {string} vhost
 * @param {Table} before
 */
function readValue(form, data, vhost, before) {
  const value = readTable(data, "others");
  for (const key of form.keys) {
    const text = textOf(data, key);
    const uris = text.split(/\s+/).filter(Boolean);
    if (key.endsWith("uri")) value[key] = uris.length > 1 ? uris : (uris[0] ?? `amqp:///${encodeURIComponent(vhost)}`);
    else if (text || before[key] === "") value[key] = text;
  }
  return value;
}

/**
 * @param {Form} form
 * @param {LinkParameter} [parameter]
 */
export function askForLink(form, parameter) {
  const { component, noun } = form;
  ask({
    title: parameter ? `Edit ${noun} ${quote(parameter.name)}` : `New ${noun}`,
    body: h(LinkForm, { form, value: parameter?.value }),
    confirm: `Save ${noun}`,
    async submit(data) {
      const { vhost, name } = parameter ?? { vhost: textOf(data, "vhost"), name: textOf(data, "name") };
      const path = parameterPath(component, { vhost, name });
      const value = readValue(form, data, vhost, parameter?.value ?? {});
      await save({ what: `${noun} ${quote(name)}`, path, isNew: !parameter }, { value });
      return `Saved ${noun} ${quote(name)}.`;
    },
  });
}

/**
 * @param {Form} form
 * @param {{ vhost: string, name: string }} named
 */
export async function askToEditLink(form, named) {
  try {
    askForLink(form, await get(parameterPath(form.component, named)));
  } catch (thrown) {
    toast(asFailure(thrown).message, "info");
  }
}
