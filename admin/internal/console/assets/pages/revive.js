/** @import { Named, QueueRevival, Revivals } from "../core/types" */
import { html } from "../third_party/preact.min.js";
import { at, inVhost, read, request } from "../core/api.js";
import { count, plural, quote } from "../core/format.js";
import { lacksTag } from "../core/rights.js";
import { button, checkbox } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { notice, sentence } from "../ui/parts.js";
import { name as nameOf } from "../ui/text.js";

const namedQueues = 8;

/** @param {Named} queue */
export const reviveButton = ({ vhost, name }) =>
  revivalButton("Revive", `Revive queue ${quote(name)}?`, at`queues/${vhost}/${name}/revive`);

/** @param {string} vhost empty for all */
export const reviveAllButton = (vhost) =>
  revivalButton("Revive stopped queues", "Revive the stopped queues?", inVhost("revive/queues", vhost));

/** @type {(label: string, title: string, path: string) => import("../core/types").View} */
const revivalButton = (label, title, path) =>
  button({ label, kind: "danger", forbidden: lacksTag("administrator"), onClick: () => askToRevive(title, path) });

/** @param {QueueRevival[]} queues */
function describe(queues) {
  const others = queues.length - namedQueues;
  return [
    queues
      .slice(0, namedQueues)
      .map(
        (q) =>
          html`<p><strong>${nameOf(q.name)}</strong> in ${nameOf(q.vhost)}: ${sentence(q.refusal ?? q.forecast ?? "")}</p>`,
      ),
    others > 0 && html`<p>And ${count(others)} more. <code>warren ctl revive_stopped_queues</code> lists them all.</p>`,
  ];
}

/** @param {QueueRevival[]} queues */
const refusals = (queues) =>
  queues.length > 0 &&
  notice("info", `${plural(queues.length, "queue is", "queues are")} left alone.`, describe(queues));

/**
 * @param {string} title
 * @param {string} path
 */
function askToRevive(title, path) {
  /** @type {(form: FormData, confirm: boolean) => Promise<Revivals>} */
  const post = async (form, confirm) =>
    read(
      await request("POST", path, {
        body: { confirm, even_if_down: form.has("even_if_down"), allow_empty: form.has("allow_empty") },
      }),
    );

  /** @param {FormData} form */
  async function forecast(form) {
    const { risks, queues } = await post(form, false);
    const [possible, refused] = [queues.filter((q) => !q.refusal), queues.filter((q) => q.refusal)];
    if (!possible.length) return { view: refusals(refused) || notice("good", "No queue is stopped.") };
    const what = plural(possible.length, "queue");
    return {
      view: [
        notice("warn", `${what} would be revived.`, [describe(possible), html`<p>${sentence(risks)}</p>`]),
        refusals(refused),
      ],
      confirm: `Revive ${what}`,
    };
  }

  ask({
    title,
    body: [
      html`<p>This is for a queue whose majority is gone for good. If its nodes can be started, do that: it loses nothing.</p>`,
      checkbox({
        name: "even_if_down",
        label: "Give up nodes that are down",
        help: "Their copies are deleted if they return. So are copies that cannot be read.",
      }),
      checkbox({
        name: "allow_empty",
        label: "Start empty if no copy is left",
        help: "The queue keeps its arguments and bindings.",
      }),
    ],
    dryRun: { label: "Check", live: true, run: forecast },
    confirm: "Revive",
    danger: true,
    async submit(form) {
      const { queues } = await post(form, true);
      const refused = queues.filter((q) => !q.revived);
      const done = `Revived ${plural(queues.length - refused.length, "queue")}.`;
      return refused.length ? [notice("good", done), refusals(refused)] : done;
    },
  });
}
