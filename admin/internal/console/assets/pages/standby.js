/** @import { Standby } from "../core/types" */
/** @import { Column } from "../ui/table.js" */
import { html } from "../third_party/preact.min.js";
import { at, read, request } from "../core/api.js";
import { capitalize, duration, quote } from "../core/format.js";
import { lacksTag } from "../core/rights.js";
import { button } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { stateBadge } from "../ui/doubt.js";
import { badge, empty, muted, notice, pageHead, sentence } from "../ui/parts.js";
import { useList } from "../ui/table.js";
import { code, countCell, name, twoLines } from "../ui/text.js";
import { linkTones } from "./links.js";

/** @param {Standby} standby */
function stateCell({ link }) {
  if (!link) return badge("info", "Starting");
  return html`
    <div>${stateBadge(linkTones[link.state], capitalize(link.state))}</div>
    ${link.reason && html`<div class="small reason">${sentence(link.reason)}</div>`}`;
}

/** @param {Standby} standby */
function lagCell({ lag_seconds, silent_seconds }) {
  const lastRead = silent_seconds == null ? "never read" : `read ${duration(1000 * silent_seconds)} ago`;
  return twoLines(lag_seconds == null ? muted("no complete copy") : duration(1000 * lag_seconds), lastRead);
}

/** @param {string} vhost */
function askToPromote(vhost) {
  ask({
    title: `Promote vhost ${quote(vhost)}?`,
    body: html`<p>
      It stops following, and serves clients from what it has. The first site is not told: make sure that no client uses
      it any more.
    </p>`,
    dryRun: {
      label: "Check again",
      live: true,
      async run() {
        /** @type {Standby} */
        const { summary, link } = await read(await request("GET", at`standbys/${vhost}`));
        const reachable = link?.state === "running" && "The first site still answers.";
        return { view: notice("warn", summary, reachable), confirm: "Promote" };
      },
    },
    confirm: "Promote",
    danger: true,
    async submit() {
      /** @type {Standby} */
      const { summary } = await read(await request("POST", at`standbys/${vhost}/promote`));
      return notice("good", `Promoted vhost ${quote(vhost)}.`, `${summary} Its shovels and upstreams are paused.`);
    },
  });
}

export function Standbys() {
  const forbidden = lacksTag("administrator");
  /** @type {Column<Standby>[]} */
  const columns = [
    { label: "Vhost", sort: "vhost", cell: (s) => name(s.vhost) },
    { label: "Follows", minor: "folded", cell: (s) => s.uris.map((uri) => html`<div>${code(uri)}</div>`) },
    { label: "State", minor: "folded", cell: stateCell },
    { label: "Behind by", sort: "lag_seconds", number: true, cell: lagCell },
    {
      label: "Known missing",
      sort: "missing_messages",
      number: true,
      minor: "folded",
      cell: (s) => (s.silent_seconds === null ? "unknown" : countCell(s.missing_messages)),
    },
    {
      label: "",
      cell: (s) => button({ label: "Promote", kind: "danger", forbidden, onClick: () => askToPromote(s.vhost) }),
    },
  ];
  const none = empty(
    "rotate-ccw",
    "No standbys",
    "warren ctl follow makes a vhost here keep a copy of one at another site, with the messages that are still unhandled.",
  );
  return [
    pageHead({
      title: "Standbys",
      about: "The vhosts that follow another site, and take no clients until they are promoted.",
    }),
    useList({ path: "standbys", noun: "standbys", identify: (s) => s.vhost, tools: [], none, columns }),
  ];
}
