"""A supervised child: it beats, answers commands, submits tasks and publishes events."""

from heartwood_child import Child, submit_task, task_result

child = Child()
counted = 0


@child.command
def count(text):
    global counted
    # This call blocks the loop that beats, so ask for more time first.
    child.beat(busy_seconds=90)
    result = task_result(submit_task("words", "count", {"text": text}), wait_seconds=60)
    counted += 1
    child.publish("words.counted", words=str(result["words"]))
    return result


@child.command
def stats():
    return {"counted": counted}


child.serve(lambda: {"completed_tasks": counted})
