// Controls whose choices come from the cluster.
/** @import { Page } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Input } from "./controls.js" */
/** @import { Column } from "./table.js" */
import { html, useMemo, useState } from "../third_party/preact.min.js";
import { inVhost, withQuery } from "../core/api.js";
import { quote, visibleName } from "../core/format.js";
import { param, setParams } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { is, me } from "../core/rights.js";
import { field, input, select } from "./controls.js";
import { name } from "./text.js";

/** A hook that lists the vhosts whose contents the user may see. */
export function useVhosts() {
  /** @type {Polled<{ name: string }[]>} */
  const all = usePoll(is("administrator") && "vhosts?columns=name", { every: 0 });
  const own = me().permissions.map((permission) => permission.vhost);
  const meanwhile = is("administrator") && param("vhost") ? [...new Set([...own, param("vhost")])] : own;
  return all.data?.map((vhost) => vhost.name) ?? meanwhile;
}

/** A hook for a list that spans vhosts. Where there is only one, it gives no filter and no column. */
export function useVhostFilter() {
  const [vhosts, vhost] = [useVhosts(), param("vhost")];
  const onInput = (/** @type {string} */ chosen) => setParams({ vhost: chosen, page: null });
  const several = vhosts.length > 1;
  /** @type {Column<{ vhost: string }> | false} */
  const column = several &&
    !vhost && { label: "Vhost", sort: "vhost", minor: "folded", cell: (item) => name(item.vhost) };
  const choices = [...new Set([...vhosts, vhost])].filter(Boolean);
  const filter =
    (several || vhost) && select({ label: "Vhost", value: vhost, onInput }, [["", "All vhosts"], ...choices]);
  return { vhost, several, column, filter };
}

/** A hook for a page that shows one vhost at a time. Where there is only one, it gives no filter. */
export function useOneVhost() {
  const vhosts = useVhosts();
  const vhost = preferredVhost(vhosts);
  const onInput = (/** @type {string} */ chosen) => setParams({ vhost: chosen, queue: null, page: null });
  const choices = [...new Set([...vhosts, vhost])];
  return { vhost, filter: choices.length > 1 && select({ label: "Vhost", value: vhost, onInput }, choices) };
}

/**
 * A form's field "vhost", which starts with the one that the page shows, even if the user may not use that.
 * @param {string[]} vhosts those that the user may use
 * @param {(vhost: string) => void} [onInput]
 */
export function vhostField(vhosts, onInput) {
  const value = preferredVhost(vhosts);
  const closed = value && !vhosts.includes(value) ? [value] : [];
  const help = closed.length > 0 && `You lack the permission for this in ${quote(value)}.`;
  return field("Vhost", select({ name: "vhost", value, required: true, onInput }, [...closed, ...vhosts]), help);
}

/** @param {string[]} vhosts */
export const preferredVhost = (vhosts) => param("vhost") || (vhosts[0] ?? "");

let lists = 0;

/**
 * A text box that suggests names from a list of the API, as they are typed.
 * @param {Input & { list: "queues" | "exchanges" | "users" | "vhosts", vhost?: string, placeholder?: string }} props
 */
export function NameInput({ list, vhost = "", ...options }) {
  const id = useMemo(() => `names-${lists++}`, []);
  const [text, setText] = useState("");
  const query = { page: 1, page_size: 20, name: text, columns: "name", disable_stats: true };
  /** @type {Polled<Page<{ name: string }>>} */
  const found = usePoll(withQuery(inVhost(list, vhost), query), { every: 0 });
  return html`
    ${input({ ...options, list: id, onInput: setText })}
    <datalist id=${id}>${found.data?.items.map((item) => item.name && html`<option value=${item.name} label=${visibleName(item.name)} />`)}</datalist>`;
}
