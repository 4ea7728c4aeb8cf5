"""A pool's tasks: each public function is one."""

import re
from collections import Counter

import heartwood


def count(payload, context):
    words = re.findall(r"\w+", payload["text"].lower())
    if not words:
        raise heartwood.Permanent("the text has no words")
    print(f"attempt {context.attempt} found {len(words)} words")
    return {"words": len(words), "commonest": Counter(words).most_common(1)[0][0]}
