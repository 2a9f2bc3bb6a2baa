// An OpenID provider on a free loopback port. It takes its settings as JSON in its one argument, prints its URL, and
// ends when its standard input closes. Its sign-in page asks for a user's name and no password.
import { generateKeyPairSync, randomUUID, verify } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

import Provider, { errors } from 'oidc-provider';

const { users, clients, scope } = JSON.parse(process.argv[2]);

const server = createServer().listen(0, '127.0.0.1');
await once(server, 'listening');
const issuer = `http://127.0.0.1:${server.address().port}`;

const hour = 3600;
const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
const provider = new Provider(issuer, {
  clients: clients.map((client) => ({
    client_id: client.id,
    client_secret: client.secret,
    token_endpoint_auth_method: client.secret ? 'client_secret_basic' : 'none',
    // A native client's loopback redirect may have any port, and a replica's is not known until it starts.
    application_type: 'native',
    redirect_uris: [client.redirectURL],
    ...(client.grants && { grant_types: client.grants, response_types: [], redirect_uris: [] }),
  })),
  jwks: { keys: [privateKey.export({ format: 'jwk' })] },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  ttl: { AccessToken: hour, ClientCredentials: hour, IdToken: hour, Interaction: hour, Session: hour, Grant: hour },
  findAccount: (_, id) => users[id] && { accountId: id, claims: () => ({ sub: id }) },
  extraTokenClaims: (_, token) => users[token.accountId],
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    resourceIndicators: {
      enabled: true,
      defaultResource: (_, client) => clients.find(({ id }) => id === client.clientId).audience,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ audience, scope, accessTokenFormat: 'jwt' }),
    },
  },
});

// The library has no token exchange of its own. It authenticates the client, checks its grants and signs the token.
const accessTokenType = 'urn:ietf:params:oauth:token-type:access_token';
provider.registerGrantType('urn:ietf:params:oauth:grant-type:token-exchange', async (ctx) => {
  const { client, params } = ctx.oidc;
  const [header, payload, signature = ''] = params.subject_token.split('.');
  const signed = verify('sha256', Buffer.from(`${header}.${payload}`), publicKey, Buffer.from(signature, 'base64url'));
  if (!signed || params.subject_token_type !== accessTokenType) {
    throw new errors.InvalidRequest('the subject token is not an access token of this provider');
  }
  const token = new provider.AccessToken({ accountId: JSON.parse(Buffer.from(payload, 'base64url')).sub, client, scope: params.scope });
  token.resourceServer = new provider.ResourceServer(params.resource, { audience: params.resource, scope, accessTokenFormat: 'jwt' });
  ctx.body = { access_token: await token.save(), issued_token_type: accessTokenType, token_type: 'Bearer', expires_in: token.expiration };
}, ['subject_token', 'subject_token_type', 'requested_token_type', 'resource', 'scope']);

async function signIn(req, res) {
  const { params } = await provider.interactionDetails(req, res);
  if (req.method !== 'POST') {
    res.setHeader('Content-Type', 'text/html; charset=utf-8');
    res.end('<!doctype html><title>Sign in</title><form method="post"><label>User <input name="login"></label> <button>Sign in</button></form>');
    return;
  }
  const accountId = new URLSearchParams(await text(req)).get('login');
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, params.scope);
  await provider.interactionFinished(req, res, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const serve = provider.callback();
server.on('request', (req, res) => {
  if (req.url.startsWith('/interaction/')) {
    signIn(req, res).catch((error) => res.writeHead(400).end(String(error)));
  } else {
    serve(req, res);
  }
});
provider.on('server_error', (_, error) => console.error(error));

process.stdin.on('end', () => process.exit()).resume();
console.log(`listening ${issuer}`);
