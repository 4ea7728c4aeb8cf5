"""A supervised child: it beats, answers commands, submits tasks and publishes events."""

import heartwood

child = heartwood.supervised()
counted = 0


@child.command
def count(text):
    global counted
    result = child.tasks.run("words", "count", {"text": text}, timeout=60)
    counted += 1
    child.beat(completed_tasks=counted)
    child.publish("words.counted", {"words": str(result["words"])})
    return result


@child.command
def stats():
    return {"counted": counted}


@child.on_shutdown
def say_goodbye():
    print(f"stopping after {counted} texts")


child.ready()
child.serve()
