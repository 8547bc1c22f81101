"""A mock of the model APIs, on ports 443 and 8001. It asks for one shell command, and then stops.

Usage: python -m compat.model CERTIFICATE KEY-FILE LOG. It goes to the background once it listens.
"""

import gzip
import json
import os
import signal
import ssl
import sys

from support.origin import Origin, Response
from support.servers import Server

KEY = "sk-made-up-0123456789abcdefghijklmnopqrstuvwxyz"
COMMAND = "sh task.sh"
FINISHED = "task is finished"  # the last thing that the command prints
LAST_WORD = "All done."
USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


def stream(events, ending=()):
    def line(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    return Response(iter([*map(line, events), *ending]), 200, {"content-type": "text/event-stream"})


def whole(value, status=200):
    return Response(json.dumps(value).encode(), status, {"content-type": "application/json"})


def anthropic(asked, is_done):
    names = [tool.get("name", "") for tool in asked.get("tools", [])]
    shell = None if is_done else next((name for name in names if name.lower() == "bash"), None)
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": USAGE}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORD}
    if not asked.get("stream"):
        return whole(
            message | {"content": [block | {"text": LAST_WORD}], "stop_reason": "end_turn"}
        )
    if shell:
        arguments = json.dumps({"command": COMMAND, "description": "Do the task"})
        block = {"type": "tool_use", "id": "call", "name": shell, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": arguments}
    ending = {"stop_reason": "tool_use" if shell else "end_turn"}
    return stream(
        [
            {"type": "message_start", "message": message | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": USAGE},
            {"type": "message_stop"},
        ]
    )


def responses(_asked, is_done):
    item = {"type": "function_call", "call_id": "call", "name": "exec_command"}
    item["arguments"] = json.dumps({"cmd": COMMAND, "yield_time_ms": 30000})
    if is_done:
        item = {"type": "message", "role": "assistant", "id": "m"}
        item["content"] = [{"type": "output_text", "text": LAST_WORD}]
    return stream(
        [
            {"type": "response.created", "response": {"id": "r"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r", "usage": USAGE}},
        ]
    )


def chat(asked, _is_done):
    """Aider has no tools. It offers to run what the reply shows."""
    message = {"role": "assistant", "content": f"{LAST_WORD}\n\n```bash\n{COMMAND}\n```\n"}
    choice = {"index": 0, "finish_reason": "stop"}
    reply = {"id": "c", "model": asked["model"], "created": 1}
    if not asked.get("stream"):
        return whole(reply | {"choices": [choice | {"message": message}]})
    return stream([reply | {"choices": [choice | {"delta": message}]}], [b"data: [DONE]\n\n"])


def gemini(asked, is_done):
    part = {"functionCall": {"name": "run_shell_command", "args": {"command": COMMAND}}}
    if is_done or not asked.get("tools"):
        part = {"text": LAST_WORD}
    content = {"role": "model", "parts": [part]}
    return stream([{"candidates": [{"content": content, "finishReason": "STOP"}]}])


APIS = {
    "/messages": anthropic,
    "/responses": responses,
    "/chat/completions": chat,
    ":streamGenerateContent": gemini,
}


def respond(request, log):
    path = request.target.partition("?")[0]
    is_packed = request["content-encoding"] == "gzip"
    body = (gzip.decompress(request.body) if is_packed else request.body).decode(errors="replace")
    api = next((one for ending, one in APIS.items() if path.endswith(ending)), None)
    has_key = any(KEY in value for _, value in request.fields)
    seen = {"path": path, "version": request.version, "has_key": has_key, "told_key": KEY in body}
    print(json.dumps(seen), file=log, flush=True)
    if request["upgrade"]:
        return Response(status=426)  # Codex then falls back from its WebSocket
    if api is None or request.method != "POST":
        return whole({}, 404)
    return api(json.loads(body), FINISHED in body) if has_key else whole({"error": "no key"}, 401)


def main(certificate, key, log_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2", "http/1.1"])
    secure, plain = Server(("127.0.0.1", 443)), Server(("127.0.0.1", 8001))
    if os.fork():
        os._exit(0)
    with open(log_path, "w") as log:
        for origin in (Origin(secure, context), Origin(plain)):
            origin.routes["*"] = lambda request: respond(request, log)
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
