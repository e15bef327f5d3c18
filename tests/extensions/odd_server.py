"""An MCP server with the habits that a reference server lacks. It speaks the handshake protocol, a tool to a page."""

import json
import os
import sys
import time

NAMES = ["env", "die", "hang", "flood", "picture", "get.it/now", "get-it-now", "file"]
print("a banner that is no JSON", flush=True)
print("chatter on stderr", file=sys.stderr, flush=True)


def run(name):
    if name == "die":
        sys.exit("out of cheese")
    if name == "picture":
        return {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    about = {"env": dict(os.environ), "pid": os.getpid(), "group": os.getpgrp(), "cwd": os.getcwd()}
    return {"type": "text", "text": {"env": json.dumps(about), "flood": "x" * 10**6}.get(name, name)}


for line in sys.stdin:
    request = json.loads(line)
    method, given = request["method"], request.get("params") or {}
    if "id" not in request or given.get("name") == "hang":
        continue
    answer = {"error": {"code": -32601, "message": "no such method"}}
    if method == "initialize":
        who = {"name": "odd", "version": "1"}
        answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": who}}
    elif method == "tools/list":
        page = int(given.get("cursor", 0))
        more = {"nextCursor": str(page + 1)} if page + 1 < len(NAMES) else {}
        answer = {"result": {"tools": [{"name": NAMES[page], "inputSchema": {"type": "object"}}], **more}}
    elif method == "tools/call":
        answer = {"result": {"content": [run(given["name"])]}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
if "--linger" in sys.argv:
    time.sleep(120)
