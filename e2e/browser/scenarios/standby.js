import assert from "node:assert/strict";
import { test } from "node:test";
import { show } from "../chromium.js";
import { api, dialog, main, nodes, page, planted, press, sees } from "../harness.js";

test("see why a standby does not follow, and promote it", async () => {
  const vhost = "<i id=planted>west";
  const path = encodeURIComponent(vhost);
  await show(page, "standbys");
  await sees(main, "No standbys");

  await api("PUT", `standbys/${path}`, { uri: nodes[0].url.replace("://", "://guest:guest@") });
  const row = main.getByRole("row", { name: vhost });
  await sees(row, "is a standby itself");
  await sees(row, "no complete copy");
  assert.doesNotMatch(await row.innerText(), /guest:guest/);
  assert.equal(await planted(), 0);

  await press(row, "Promote");
  await sees(dialog, "It has copied nothing from the first site yet.");
  await press(dialog, "Promote");
  await sees(dialog, "Promoted vhost");
  await press(dialog, "Close");
  await sees(main, "No standbys");
  await api("DELETE", `vhosts/${path}`);
});
