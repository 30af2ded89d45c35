/** @import { Defined, Plan, Refusal } from "../core/types" */
/** @import { Polled } from "../core/poll.js" */
import { html, useState } from "../third_party/preact.min.js";
import { asFailure, inVhost, read, refresh, request } from "../core/api.js";
import { download } from "../core/download.js";
import { count, plural, quote } from "../core/format.js";
import { usePoll } from "../core/poll.js";
import { button, field, select, submitting, textOf } from "../ui/controls.js";
import { badge, card, columns, icon, muted, notice, pageHead, sentence } from "../ui/parts.js";
import { useVhosts } from "../ui/pickers.js";
import { pager, table } from "../ui/table.js";
import { moment, name } from "../ui/text.js";

const pageSize = 50;

/** @typedef {{ file: File, vhost: string, plan: Plan, imported: boolean }} Import */

export function Definitions() {
  const vhosts = useVhosts();
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState("");
  const [upload, setUpload] = useState(/** @type {Import | undefined} */ (undefined));
  const [page, turn] = useState(1);
  /** @type {Polled<Refusal[]>} */
  const errors = usePoll("errors");

  /** @param {() => Promise<void>} work */
  async function attempt(work) {
    if (busy) return;
    setBusy(true);
    setFailure("");
    await work().catch((thrown) => setFailure(asFailure(thrown).message));
    setBusy(false);
  }

  /** @type {(file: File, vhost: string, imported: boolean) => Promise<void>} */
  async function send(file, vhost, imported) {
    setUpload(undefined);
    const path = `${inVhost("definitions", vhost)}?${imported ? "report" : "dry_run"}=true`;
    setUpload({ file, vhost, imported, plan: await read(await request("POST", path, { body: file })) });
    turn(1);
    refresh();
  }

  const dryRun = (/** @type {FormData} */ form) =>
    attempt(async () => {
      const chosen = /** @type {File} */ (form.get("file"));
      // A copy, so that what is imported is what was checked, even if the file changes on disk.
      await send(new File([await chosen.arrayBuffer()], chosen.name), textOf(form, "vhost"), false);
    });
  const save = (/** @type {FormData} */ form) =>
    attempt(async () => {
      const response = await request("GET", inVhost("definitions", textOf(form, "vhost")));
      download(`definitions-${new Date().toISOString().slice(0, 10)}.json`, await response.blob());
    });

  /** @param {string} label */
  const scope = (label) => field(label, select({ name: "vhost" }, [["", "The whole cluster"], ...vhosts]));
  return [
    pageHead({
      title: "Definitions",
      about:
        "Users, vhosts, permissions, policies, queues, exchanges, bindings and links, in RabbitMQ's JSON. No messages.",
    }),
    columns(
      card(
        { title: "Import" },
        html`
          <form class="stack" onSubmit=${submitting(dryRun)} onChange=${() => setUpload(undefined)}>
            ${field("File", html`<input type="file" name="file" required />`, "You see what would change before anything does. An import deletes nothing.")}
            ${scope("Into")}
            <div><button class="button" aria-busy=${busy}>${icon("upload")}Check file</button></div>
          </form>`,
      ),
      card(
        { title: "Export" },
        html`
          <form class="stack" onSubmit=${submitting(save)}>
            <p class="muted">An export may hold password hashes and the passwords of links, so keep it secret.</p>
            ${scope("From")}
            <div><button class="button">${icon("download")}Download</button></div>
          </form>`,
      ),
    ),
    failure && notice("bad", sentence(failure)),
    upload && [
      importNotice(upload, () => attempt(() => send(upload.file, upload.vhost, true))),
      details(upload.plan, page, turn),
    ],
    !upload && pastDifferences(errors.data?.filter(({ kind }) => kind === "definitions") ?? []),
  ];
}

/**
 * What earlier imports kept, those of a node's start among them. Each node that imports a file reports the same.
 * @param {Refusal[]} reported newest first
 */
function pastDifferences(reported) {
  const distinct = reported.filter((r, i) => reported.findIndex(({ reason }) => reason === r.reason) === i);
  if (!distinct.length) return null;
  return card(
    { title: "Differences found by recent imports", flush: true },
    table(
      [
        { label: "Difference", cell: (r) => sentence(r.reason) },
        { label: "Found", minor: "folded", cell: (r) => moment(r.last_at) },
      ],
      distinct,
      (r) => r.reason,
    ),
  );
}

/**
 * @param {Import} upload
 * @param {() => void} confirm
 */
function importNotice({ file, plan, imported }, confirm) {
  const [changes, conflicts] = [plan.changes ?? [], plan.conflicts ?? []];
  const overwritten = changes.filter(({ action }) => action === "update").length;
  const different = plan.differences?.length ?? 0;
  const counts = `${count(changes.length - overwritten)} new, ${count(overwritten)} overwritten, ${count(plan.unchanged)} unchanged, ${count(plan.ignored?.length ?? 0)} ignored.`;
  const paused = plan.paused?.length ?? 0;
  const summary = [
    counts,
    different && ` ${plural(different, "difference")} from the file will remain.`,
    paused &&
      ` ${plural(paused, "link")} will stay paused until started on the page Links. First stop them where they came from.`,
  ].filter(Boolean);
  const tone = different ? "warn" : "good";
  if (imported) return notice(tone, `Imported ${quote(file.name)}.`, summary);
  if (conflicts.length)
    return notice(
      "bad",
      `${quote(file.name)} has ${plural(conflicts.length, "conflict")}.`,
      "Nothing is imported until these are fixed.",
    );
  if (!changes.length) return notice(tone, `${quote(file.name)} would change nothing.`, summary);
  const importing = button({ label: `Import ${plural(changes.length, "change")}`, kind: "primary", onClick: confirm });
  return notice(
    overwritten ? "warn" : "info",
    `A dry run of ${quote(file.name)}: nothing has changed yet.`,
    summary,
    importing,
  );
}

/**
 * @param {Plan} plan
 * @param {number} page
 * @param {(page: number) => void} turn
 */
function details({ changes, conflicts, differences, paused, ignored }, page, turn) {
  /** @type {(items: Defined[] | null | undefined, tone: import("../ui/parts.js").Tone, label: string) => (Defined & { mark: import("../core/types").View })[]} */
  const marked = (items, tone, label) => items?.map((item) => ({ ...item, mark: badge(tone, label) })) ?? [];
  const rows = [
    ...marked(conflicts, "bad", "Conflict"),
    ...marked(differences, "warn", "Differs"),
    ...marked(paused, "warn", "Paused"),
    ...marked(
      changes?.filter(({ action }) => action === "update"),
      "warn",
      "Overwrite",
    ),
    ...marked(ignored, "plain", "Ignore"),
    ...marked(
      changes?.filter(({ action }) => action !== "update"),
      "good",
      "Create",
    ),
  ];
  if (!rows.length) return null;
  return card(
    { flush: true },
    table(
      [
        { label: "Action", cell: (row) => row.mark },
        {
          label: "Object",
          cell: (row) => [
            muted(`${row.kind} `),
            name(row.name),
            row.reason && html`<div class="muted">${sentence(row.reason)}</div>`,
            row.effect && html`<div>${sentence(row.effect)}</div>`,
          ],
        },
        { label: "Vhost", minor: "folded", cell: (row) => row.vhost && name(row.vhost) },
      ],
      rows.slice((page - 1) * pageSize, page * pageSize),
      (row) => [row.kind, row.vhost, row.name],
    ),
    pager({ page, size: pageSize, total: rows.length, turn }),
  );
}
