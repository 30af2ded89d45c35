/** @import { User } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
/** @import { Column } from "../ui/table.js" */
import { h, html } from "../third_party/preact.min.js";
import { asFailure, at, get } from "../core/api.js";
import { quote, visibleName } from "../core/format.js";
import { go, href } from "../core/location.js";
import { usePoll } from "../core/poll.js";
import { me } from "../core/rights.js";
import { button, checkbox, field, input, textOf } from "../ui/controls.js";
import { ask, askToDelete, save } from "../ui/dialog.js";
import { badge, empty, loaded, muted, pageHead } from "../ui/parts.js";
import { byName } from "../ui/rows.js";
import { useList } from "../ui/table.js";
import { link, name as nameOf } from "../ui/text.js";
import { limitsCard } from "./limits.js";
import { Grants } from "./permissions.js";

const tagHelp = {
  management: "Logs in here, and uses its own vhosts.",
  policymaker: "Also sets policies in them.",
  monitoring: "Also sees all nodes, vhosts and clients.",
  administrator: "Does all of that, and manages users, vhosts and definitions.",
  message_browser: "Logs in here, and sees the messages of all queues in its vhosts. That changes nothing in them.",
  impersonator: "Publishes with another user's ID.",
};

/** @param {User} user */
const tags = (user) =>
  user.tags.length
    ? html`<span class="chips">${user.tags.map((tag) => badge("plain", nameOf(tag)))}</span>`
    : muted("No tags: AMQP only");

/**
 * A user that has been deleted has no fields. Saving it then fails, and says so.
 * @param {string} path
 * @returns {Promise<Partial<User>>}
 */
const stored = (path) => get(path).catch((thrown) => (asFailure(thrown).status === 404 ? {} : Promise.reject(thrown)));

/** @param {User} [user] */
function askForUser(user) {
  /** @type {Record<string, string | undefined>} */
  const offered = { ...Object.fromEntries(user?.tags.map((tag) => [tag, undefined]) ?? []), ...tagHelp };
  ask({
    title: user ? `Edit user ${quote(user.name)}` : "New user",
    body: html`
      ${!user && field("Name", input({ name: "name", required: true }))}
      ${field(
        "Password",
        input({ name: "password", type: "password", autocomplete: "new-password" }),
        user ? "Leave it empty to keep the present one." : "Without one, the user can log in only with a certificate.",
      )}
      <fieldset>
        <legend>Tags</legend>
        ${Object.entries(offered).map(([tag, help]) => checkbox({ name: "tags", value: tag, label: visibleName(tag), help, checked: user?.tags.includes(tag) }))}
      </fieldset>`,
    confirm: "Save user",
    async submit(form) {
      const [name, password] = [user?.name ?? textOf(form, "name"), textOf(form, "password")];
      const path = at`users/${name}`;
      // The API erases a password that is not sent again.
      /** @type {Partial<User>} */
      const { password_hash, hashing_algorithm } = user && !password ? await stored(path) : {};
      const body = { tags: form.getAll("tags"), password, password_hash, hashing_algorithm };
      await save({ what: `user ${quote(name)}`, path, isNew: !user }, body);
      go(href("users", name));
      return `Saved user ${quote(name)}.`;
    },
  });
}

export function Users() {
  /** @type {Column<User>[]} */
  const columns = [
    { label: "User", sort: "name", cell: (user) => link(href("users", user.name), user.name) },
    { label: "Tags", sort: "tags", cell: tags },
    { label: "Password", minor: true, cell: (user) => (user.password_hash ? "Set" : muted("None")) },
  ];
  const list = useList({ path: "users", noun: "users", identify: byName, none: empty("users", "No users"), columns });
  const create = button({ label: "New user", icon: "plus", kind: "primary", onClick: () => askForUser() });
  return [pageHead({ title: "Users", actions: create }), list];
}

/** @param {{ name: string }} props */
export function UserPage({ name }) {
  const path = at`users/${name}`;
  /** @type {Polled<User>} */
  const polled = usePoll(path);
  const loses = [
    "This destroys the user with its permissions, and closes all its connections. ",
    name === me().name && html`<strong>It is the user that you are logged in as.</strong>`,
  ];
  return loaded(polled, (user) => [
    pageHead({
      parent: ["Users", href("users")],
      title: nameOf(name),
      about: tags(user),
      actions: [
        button({ label: "Edit", icon: "pencil", onClick: () => askForUser(user) }),
        button({
          label: "Delete",
          icon: "trash",
          kind: "danger",
          onClick: () => askToDelete({ kind: "user", name, path, loses, then: href("users") }),
        }),
      ],
    }),
    h(Grants, { base: `${path}/`, user: name }),
    limitsCard("user", name, user.limits ?? {}),
  ]);
}
