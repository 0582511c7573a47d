"""Runs each argument as a cell in a real Jupyter kernel, and prints what each one showed."""

import json
import sys

from jupyter_client.manager import start_new_kernel

manager, client = start_new_kernel(startup_timeout=100)
shown = []


def keep(message):
    content = message["content"]
    if message["msg_type"] == "error":
        shown[-1] += content["evalue"]
    elif message["msg_type"] == "stream":
        shown[-1] += content["text"]


try:
    for cell in sys.argv[1:]:
        shown.append("")
        client.execute_interactive(cell, output_hook=keep, stop_on_error=False, timeout=100)
finally:
    client.stop_channels()
    manager.shutdown_kernel(now=True)
print(json.dumps(shown))
