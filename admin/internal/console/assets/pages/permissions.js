/** @import { Permission, Right, TopicPermission } from "../core/types" */
/** @import { Column } from "../ui/table.js" */
import { h, html } from "../third_party/preact.min.js";
import { at, exchangeSegment, request } from "../core/api.js";
import { capitalize, quote } from "../core/format.js";
import { href } from "../core/location.js";
import { button, field, fieldRow, input, textOf } from "../ui/controls.js";
import { ask, save } from "../ui/dialog.js";
import { empty, muted, pageHead } from "../ui/parts.js";
import { NameInput, useVhosts, vhostField } from "../ui/pickers.js";
import { useList } from "../ui/table.js";
import { code, link, name as nameOf } from "../ui/text.js";

/** @typedef {Partial<Permission & TopicPermission>} Grant */

/**
 * @typedef {object} Kind
 * @property {string} noun
 * @property {string} list
 * @property {boolean} topic
 * @property {[Right, string][]} rights with what each covers
 * @property {string} revoking
 */

/** @type {Kind} */
const vhostKind = {
  noun: "permission",
  list: "permissions",
  topic: false,
  rights: [
    ["configure", "The queues and exchanges that the user may declare and delete."],
    ["write", "The exchanges that it may publish to, and what it may bind to."],
    ["read", "The queues that it may consume, browse and purge, and the exchanges that it may bind from."],
  ],
  revoking: "The user can no longer enter the vhost, and its consumers there lose their channels.",
};

/** @type {Kind} */
const topicKind = {
  noun: "topic permission",
  list: "topic-permissions",
  topic: true,
  rights: [
    ["write", "The keys with which the user may publish."],
    ["read", "The keys with which it may bind."],
  ],
  revoking: "The user may then use any key on that exchange.",
};

/** @param {{ kind: Kind, given: Grant }} props */
function GrantForm({ kind, given }) {
  const vhosts = useVhosts();
  const open = [
    !given.user && field("User", h(NameInput, { name: "user", list: "users", required: true })),
    !given.vhost && vhostField(vhosts),
    kind.topic && given.exchange === undefined && field("Exchange", input({ name: "exchange", required: true })),
  ].filter(Boolean);
  return html`
    ${open.length > 0 && fieldRow(open)}
    <p class="muted">Each is a regular expression: <code>.*</code> allows everything, and an empty one nothing.</p>
    ${kind.rights.map(([right, help]) => field(capitalize(right), input({ name: right, value: given[right] ?? ".*" }), help))}`;
}

/**
 * @param {Kind} kind
 * @param {Grant & { user: string, vhost: string }} grant
 */
const pathOf = (kind, { user, vhost, exchange }) =>
  at`${kind.list}/${vhost}/${user}` + (exchange === undefined ? "" : at`/${exchangeSegment(exchange)}`);

/**
 * @param {Kind} kind
 * @param {Grant} given what is settled already
 */
function askToGrant(kind, given) {
  ask({
    title: `Set a ${kind.noun}${given.user ? ` of ${quote(given.user)}` : ""}${given.vhost ? ` in ${quote(given.vhost)}` : ""}`,
    body: h(GrantForm, { kind, given }),
    confirm: "Save permission",
    async submit(form) {
      const { user = textOf(form, "user"), vhost = textOf(form, "vhost") } = given;
      const exchange = kind.topic ? (given.exchange ?? textOf(form, "exchange")) : undefined;
      const what = `${kind.noun} ${exchange === undefined ? "" : `on ${quote(exchange)} `}in ${quote(vhost)} of ${quote(user)}`;
      await save(
        { what, path: at`${kind.list}/${vhost}/${user}`, isNew: given.read === undefined },
        { exchange, ...Object.fromEntries(form) },
      );
      return `Saved the ${kind.noun}.`;
    },
  });
}

/**
 * @param {Kind} kind
 * @param {Grant & { user: string, vhost: string }} grant
 */
function askToRevoke(kind, { user, vhost, exchange }) {
  const path = pathOf(kind, { user, vhost, exchange });
  ask({
    title: `Remove the ${kind.noun} of ${quote(user)} in ${quote(vhost)}?`,
    body: html`<p>${kind.revoking}</p>`,
    confirm: "Remove permission",
    danger: true,
    submit: () => request("DELETE", path).then(() => `Removed the ${kind.noun}.`),
  });
}

/** @typedef {{ base: string, user?: string, vhost?: string }} Scope base is the path of the user or vhost, if there is one */

/** @param {Scope & { kind: Kind }} props */
function GrantList({ kind, base, user, vhost }) {
  /** @type {(Column<Grant & { user: string, vhost: string }> | false)[]} */
  const columns = [
    !user && { label: "User", sort: "user", cell: (g) => link(href("users", g.user), g.user) },
    !vhost && { label: "Vhost", sort: "vhost", cell: (g) => link(href("vhosts", g.vhost), g.vhost) },
    kind.topic && { label: "Exchange", sort: "exchange", minor: "folded", cell: (g) => nameOf(g.exchange ?? "") },
    ...kind.rights.map(([right]) => ({
      label: capitalize(right),
      minor: /** @type {const} */ ("folded"),
      cell: (/** @type {Grant} */ g) => (g[right] ? code(g[right]) : muted("nothing")),
    })),
    {
      label: "",
      cell: (g) => [
        button({ label: `Edit ${kind.noun}`, icon: "pencil", kind: "bare", onClick: () => askToGrant(kind, g) }),
        button({ label: `Remove ${kind.noun}`, icon: "trash", kind: "bare", onClick: () => askToRevoke(kind, g) }),
      ],
    },
  ];
  return useList({
    path: base + kind.list,
    title: kind.topic ? "Topic permissions" : "Permissions",
    noun: "users",
    identify: (g) => [g.user, g.vhost, g.exchange],
    searchable: !user,
    prefix: kind.topic ? "topic_" : "",
    tools: button({ label: `Set ${kind.noun}`, icon: "plus", onClick: () => askToGrant(kind, { user, vhost }) }),
    none: kind.topic
      ? html`<p class="padded muted">None. A topic permission limits the keys that a user may use on one exchange.</p>`
      : empty("key-round", "No permissions", "A user needs one to connect to a vhost."),
    columns,
  });
}

/** @param {Scope} scope */
export const Grants = (scope) => [vhostKind, topicKind].map((kind) => h(GrantList, { ...scope, kind }));

export const Permissions = () => [
  pageHead({ title: "Permissions", about: "Who may enter which vhost, and use which names there." }),
  h(Grants, { base: "" }),
];
