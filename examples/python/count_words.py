"""An exec pool's task: the payload is on stdin, and the result goes to stdout."""

import json
import re
import sys
from collections import Counter

words = re.findall(r"\w+", json.load(sys.stdin.buffer)["text"].lower())
if not words:
    # Any exit but 0 fails the attempt, and the end of stderr is kept as its error.
    sys.exit("the text has no words")
json.dump({"words": len(words), "commonest": Counter(words).most_common(1)[0][0]}, sys.stdout)
