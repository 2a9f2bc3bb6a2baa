// Signs the card on standard input with the PEM key in CARD_KEY, and prints it.
import { createPrivateKey } from "node:crypto";
import { json } from "node:stream/consumers";
import { AgentCard, generateAgentCardSignature } from "@a2a-js/sdk";

const sign = generateAgentCardSignature(createPrivateKey(process.env.CARD_KEY), { alg: "ES256", kid: "k", typ: "JOSE" });
console.log(JSON.stringify(AgentCard.toJSON(await sign(AgentCard.fromJSON(await json(process.stdin))))));
