"""The children of test/machines/python.test.ts. The argument says which to be."""

import asyncio
import sys
import time

import heartwood

child = heartwood.supervised()
child.on_shutdown(lambda: print("the hook ran"))
heard = []


@child.on_event("news.*")
def hear(event):
    heard.append([event.topic, event.data, event.source])


@child.command("heard")
async def tell():
    await asyncio.sleep(0)
    return heard


@child.command
def relay(target):
    child.publish("news.today", {"a": "é"})
    return child.request(target, "heard")


@child.command
def attempt(name):
    try:
        return child.tasks.run("work", name, b"\xff").hex()
    except heartwood.TaskFailed as error:
        return [error.reason, error.stack.splitlines()[-1]]


@child.command
def hang():
    time.sleep(600)


if sys.argv[1] == "async":
    asyncio.run(child.serve_async())
elif sys.argv[1] == "loop":
    while not child.stopping:
        child.sleep(600)
    print("the loop ended")
else:
    child.busy(600)
    time.sleep(600)
