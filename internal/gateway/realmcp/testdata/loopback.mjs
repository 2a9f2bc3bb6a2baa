// @ts-check
// Loaded before server-everything, which would listen on every interface. This has it listen on a free loopback port
// instead, and prints its URL.
import { Server } from "node:http";

const listen = Server.prototype.listen;

/** @this {Server} */
Server.prototype.listen = function () {
  this.once("listening", () => {
    const { port } = /** @type {import("node:net").AddressInfo} */ (this.address());
    console.log(`Listening on http://127.0.0.1:${port}`);
  });
  return listen.call(this, { host: "127.0.0.1", port: 0 });
};
