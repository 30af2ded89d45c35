// An OpenID provider for tests: oidc-provider, with a login page. Its one argument is a file of Settings, in JSON.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

/**
 * @typedef {object} Settings
 * @property {string} issuer
 * @property {string} certFile
 * @property {string} keyFile
 * @property {object[]} keys private JWKs, of which the first signs
 * @property {string} audience of a token for which no resource is named
 * @property {string[]} redirects of the client "console"
 * @property {Record<string, string>} users each with its scopes. A user's password is its name and "-secret"
 * @property {number} userTokenSeconds
 */

/** @type {Settings} */
const settings = JSON.parse(readFileSync(process.argv[2], "utf8"));
const resourcePrefix = "urn:audience:";
const resource = resourcePrefix + settings.audience;

const service = {
  client_id: "service",
  client_secret: "service-secret",
  grant_types: ["client_credentials"],
  response_types: [],
  redirect_uris: [],
};
const browser = {
  client_id: "console",
  token_endpoint_auth_method: "none",
  grant_types: ["authorization_code", "refresh_token"],
  redirect_uris: settings.redirects,
  post_logout_redirect_uris: settings.redirects.map((uri) => new URL("/", uri).href),
};

const provider = new Provider(settings.issuer, {
  clients: settings.redirects.length > 0 ? [service, browser] : [service],
  jwks: { keys: settings.keys },
  cookies: { keys: ["test"] },
  claims: { openid: ["sub"], profile: ["preferred_username"] },
  pkce: { required: () => true },
  clientBasedCORS: () => true,
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  findAccount: (_, name) => ({ accountId: name, claims: () => ({ sub: name, preferred_username: name }) }),
  ttl: {
    AccessToken: settings.userTokenSeconds,
    ClientCredentials: (ctx) => Number(ctx.get("x-token-seconds") || 3600),
    ...Object.fromEntries(["Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((kind) => [kind, 3600])),
  },
  // The library's own pages load a font from the internet.
  renderError: (ctx, out) => {
    ctx.body = out;
  },
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    rpInitiatedLogout: {
      logoutSource: (ctx, form) => {
        ctx.body = `<!doctype html>${form}<button form="op.logoutForm" name="logout" value="yes">Sign out</button>`;
      },
      postLogoutSuccessSource: (ctx) => {
        ctx.body = "Signed out";
      },
    },
    resourceIndicators: {
      defaultResource: () => resource,
      useGrantedResource: () => true,
      getResourceServerInfo: (ctx, indicator) => ({
        audience: indicator.slice(resourcePrefix.length),
        scope: ctx.oidc.client.clientId === service.client_id ? (ctx.oidc.params.scope ?? "") : "",
        accessTokenFormat: "jwt",
      }),
    },
  },
  formats: {
    customizers: {
      // A user's rights follow the user, whatever the client has asked for.
      jwt: (_, token, { payload }) => {
        if (token.accountId) {
          Object.assign(payload, { scope: settings.users[token.accountId], preferred_username: token.accountId });
        }
      },
    },
  },
});

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 */
async function logIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const form = new URLSearchParams(await text(request));
  const name = form.get("login") ?? "";
  if (!Object.hasOwn(settings.users, name) || form.get("password") !== `${name}-secret`) {
    response.setHeader("content-type", "text/html");
    response.end(`<!doctype html><title>Sign in</title><form method="post">
      <input name="login"><input name="password" type="password"><button>Sign in</button></form>`);
    return;
  }
  const grant = new provider.Grant({ accountId: name, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(resource, params.scope);
  await provider.interactionFinished(request, response, { login: { accountId: name }, consent: { grantId: await grant.save() } });
}

const serve = provider.callback();
const { hostname, port } = new URL(settings.issuer);
createServer({ cert: readFileSync(settings.certFile), key: readFileSync(settings.keyFile) }, (request, response) => {
  console.log(request.method, request.url.split("?")[0]);
  if (request.url.startsWith("/interaction/")) {
    logIn(request, response).catch((error) => response.writeHead(400).end(String(error)));
  } else {
    serve(request, response);
  }
}).listen(Number(port), hostname, () => console.log("listening"));
