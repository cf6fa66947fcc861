"""A runner that passes its input on to a command, logs how much that was, and can lose the link.

Usage: relay.py FOLDER COMMAND... Each line of FOLDER/faults spoils one connection: `cut BYTES` kills the
command after that many bytes, and `stall BYTES` falls silent. While FOLDER/off exists, nothing is reached.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

folder, command = Path(sys.argv[1]), sys.argv[2:]
log = (folder / "sent").open("a", buffering=1)
print(0, file=log)
if (folder / "off").exists():
    sys.exit("connect to host board: No route to host")
faults = (folder / "faults").read_text().splitlines() if (folder / "faults").exists() else []
(folder / "faults").write_text("\n".join(faults[1:]))
fault, limit = faults[0].split() if faults else ("", "inf")
link, sent = subprocess.Popen(command, stdin=subprocess.PIPE), 0
os.close(1)
while chunk := os.read(0, 1 << 16):
    sent += len(chunk)
    if sent > float(limit):
        time.sleep(600 if fault == "stall" else 0)
        link.kill()
        sys.exit("Connection reset by peer")
    print(len(chunk), file=log)
    link.stdin.write(chunk)
    link.stdin.flush()
link.stdin.close()
sys.exit(link.wait())
