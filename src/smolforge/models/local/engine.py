"""The child process: serve one GGUF file until standard input closes, as it does however the parent ends.

It reads its settings as a line of JSON, and answers with the server's address. It runs as a script.
"""

import json
import os
import sys
import threading
from typing import NoReturn

_PROMPT_CACHE_MIB = 2048


def _exit_with_parent() -> NoReturn:
    sys.stdin.buffer.read()
    os._exit(0)  # an orderly shutdown would wait for the reply in progress


def main() -> None:
    settings = json.loads(sys.stdin.buffer.readline())
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever llama.cpp prints belongs in the log
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["file"]
    params.n_ctx = settings["window"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [settings["key"]]
    params.ui = params.endpoint_slots = params.warmup = False
    params.n_parallel = settings["slots"]
    params.kv_unified = True  # the slots share the window, and the samples of one prompt share its tokens
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.n_batch = params.n_ubatch = settings["batch"]
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    print(server.listening_address, file=answer, flush=True)
    watcher.join()


if __name__ == "__main__":
    main()
