"""A plain loop over mistral-common: FILE. Writes a hash of the ids. Applies no rules."""

import hashlib
import json
import sys
from array import array
from importlib.resources import files

from mistral_common.protocol.instruct.messages import AssistantMessage, ToolMessage, UserMessage
from mistral_common.protocol.instruct.tool_calls import Tool
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

MODEL = files("mistral_common") / "data" / "mistral_instruct_tokenizer_240323.model.v3"

if __name__ == "__main__":
    tokenizer = MistralTokenizer.from_file(str(MODEL)).instruct_tokenizer
    digest = hashlib.sha256()
    with open(sys.argv[1], "rb") as lines:
        for record in map(json.loads, lines):
            messages, ids = record["messages"], tokenizer.start()
            system = messages.pop(0)["content"] if messages[0]["role"] == "system" else None
            tools = [Tool(**tool) for tool in record.get("tools", [])]
            last = max(n for n, message in enumerate(messages) if message["role"] == "user")
            for n, message in enumerate(messages):
                if message["role"] == "user":
                    user = UserMessage(**message)
                    ids += tokenizer.encode_user_message(user, tools, n == last, n == 0, system)[0]
                elif message["role"] == "tool":
                    ids += tokenizer.encode_tool_message(ToolMessage(**message), False)[0]
                else:
                    ids += tokenizer.encode_assistant_message(AssistantMessage(**message), False)
            digest.update(array("i", ids))
    with open(f"{sys.argv[1]}.sha256", "w") as result:
        result.write(digest.hexdigest())
