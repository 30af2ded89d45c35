import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import {
  api,
  bodies,
  confirm,
  declare,
  dialog,
  eventually,
  follow,
  heading,
  main,
  page,
  planted,
  press,
  publish,
  rows,
  sees,
} from "../harness.js";

const prepare = (queue, body, id, headers) =>
  publish(queue, body, { properties: { message_id: body, headers: { "x-prepare": id, ...headers } } });
const row = (id) => main.getByRole("row", { name: id });

test("find an overdue prepared message from the overview, commit it, and roll another back", async () => {
  const late = `<img src=x onerror="alert(1)">/?#%`;
  await Promise.all([declare("refunds", { "x-retain": "1h" }), declare("refunds.checks")]);
  await prepare("refunds", "kept", late, { "x-check-after": 1000, "x-check-queue": "<b id=planted>gone</b>" });
  await prepare("refunds", "undone", "refund-2", { "x-check-after": 3_600_000, "x-check-queue": "refunds.checks" });
  await eventually(async () => (await api("GET", "queues/%2F/amq.warren.decisions")).ids_overdue, 1);

  await show(page, "queues/%2F/refunds");
  await press(main, "Delete");
  await sees(dialog, "That includes 2 prepared messages");
  await press(dialog, "Cancel");
  await follow(main, "Prepared 2");
  await sees(main, `Prepared as ${late}`);
  await follow(main, "Commit or roll back");
  await sees(main, "In queue refunds");
  await sees(main, "2 undecided IDs");

  await show(page, "");
  await main.getByRole("link", { name: "1 prepared ID is overdue" }).click();
  await heading(page, "Prepared messages");
  assert.match(await row(late).innerText(), /refunds.*Overdue.*<b id=planted>gone<\/b>\s+Missing/s);
  assert.doesNotMatch(await row("refund-2").innerText(), /Overdue|Missing/);

  await press(row(late), "Commit");
  await sees(dialog, "The decision is final.");
  assert.equal(await planted(), 0);
  assert.deepEqual(await bodies("refunds"), []);
  await confirm("Commit");
  assert.deepEqual(await bodies("refunds"), ["kept"]);

  await eventually(async () => (await rows()).length, 1);
  await press(row("refund-2"), "Roll back");
  await confirm("Roll back");
  await sees(main, "Nothing waits for a decision");
  assert.deepEqual([await bodies("refunds"), await bodies("refunds", "prepared")], [["kept"], []]);
});

test("a decision that the application has contradicted meanwhile is refused with the reason", async () => {
  await prepare("refunds", "raced", "refund-3");
  await show(page, "queues/%2F/amq.warren.decisions");
  await sees(main, "Warren keeps the decisions");
  assert.equal(await main.getByRole("button", { name: /Purge|Delete|Publish/ }).count(), 0);
  await follow(main, "See prepared messages");
  await press(row("refund-3"), "Roll back");
  await api("POST", "prepared/%2F", { id: "refund-3", decision: "commit" });
  await press(dialog, "Roll back");
  await sees(dialog.getByRole("alert"), "committed");
  await press(dialog, "Close");
  assert.deepEqual(await bodies("refunds"), ["kept", "raced"]);
});

test("a trace tells of both decisions, and only the committed message can be rewound", async () => {
  await api("DELETE", "queues/%2F/refunds/contents");
  await show(page, "trace?message_id=undone");
  await sees(main, "Rolled back in refunds");
  assert.equal(await main.getByRole("button", { name: "Rewind" }).count(), 0);

  await show(page, "trace?message_id=kept");
  for (const text of ["Prepared in refunds", "Committed in refunds", "Purged from refunds"]) await sees(main, text);
  await press(main, "Rewind");
  await confirm("Rewind 1 message");
  await eventually(() => bodies("refunds"), ["kept"]);
});
