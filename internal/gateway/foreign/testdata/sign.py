"""Signs the card on standard input with the PEM key in CARD_KEY, and prints it as the SDK serves it."""

import json
import os
import sys

from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.types import AgentCard
from a2a.utils.signing import create_agent_card_signer
from google.protobuf.json_format import Parse

sign = create_agent_card_signer(os.environ["CARD_KEY"], {"alg": "ES256", "kid": "k", "typ": "JOSE"})
print(json.dumps(agent_card_to_dict(sign(Parse(sys.stdin.read(), AgentCard())))))
