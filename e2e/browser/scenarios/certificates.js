import { test } from "node:test";
import { show } from "../chromium.js";
import { api, main, nodes, page, sees } from "../harness.js";

test("see which certificate to renew", async (t) => {
  // These nodes have no TLS, so the first one is given certificates on its way to the page.
  const members = await api("GET", "nodes");
  const first = members.find(({ name }) => name === nodes[0].name);
  const inDays = (days) => Date.now() + days * 86_400_000;
  first.certificates = [
    { use: "server", file: "/tls/tls.crt", subject: "CN=<b>mq", expires_at: inDays(3.5), expires_soon: true },
    { use: "client_ca", file: "/tls/ca.crt", subject: "CN=clients", expires_at: inDays(90), expires_soon: false },
  ];
  await page.route("**/api/nodes", (route) => route.fulfill({ json: members }));
  await page.route(`**/api/nodes/${first.name}`, (route) => route.fulfill({ json: first }));
  t.after(() => page.unrouteAll());

  await show(page, "");
  await main.getByRole("link", { name: /A certificate of .* expires in 3 .*Renew “CN=<b>mq”/ }).click();
  await sees(main, "Verifies clients");
  await sees(main, "/tls/ca.crt");
  await sees(main, first.cluster_secret_fingerprint);
});
