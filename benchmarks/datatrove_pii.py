"""Replaces addresses with datatrove. It runs in datatrove's own environment.

Usage: python datatrove_pii.py FILE, where FILE holds the lists `cases` and `texts` as JSON.
"""

import json
import sys
import time
from pathlib import Path

from datatrove.pipeline.formatters import PIIFormatter

given, replaced = json.loads(Path(sys.argv[1]).read_bytes()), PIIFormatter().format
started = time.process_time()
for text in given["texts"]:
    replaced(text)
seconds = time.process_time() - started
print(json.dumps({"seconds": seconds, "cases": list(map(replaced, given["cases"]))}))
