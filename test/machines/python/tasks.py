"""The tasks of test/machines/python.test.ts."""

import asyncio
import atexit
import ctypes
import multiprocessing
import os
import subprocess
import sys
import time
from os.path import exists
from pathlib import Path

import heartwood

# It belongs to the loop on which it is first waited for.
_lock = asyncio.Lock()


def _note(file, line):
    with open(file, "a") as notes:
        print(line, file=notes)


def echo(payload, context):
    return payload


def pid():
    return os.getpid()


async def describe(payload, context):
    async def turn():
        async with _lock:
            await asyncio.sleep(0.001)

    await asyncio.gather(turn(), turn())
    return [context.name, context.pool, context.group, context.attempt, context.saved, context.cancelled]


def noisy(payload, context):
    print("één", end="")
    print(' heartwood-message:{"kind": "ended"}')
    os.write(1, b"straight to the descriptor\n")
    subprocess.run(["echo", "from a subprocess"], check=True)
    print("no newline", end="", file=sys.stderr)
    return sys.stdin.read()


def _square(n):
    return n * n


def squares(numbers, context):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.map(_square, numbers)


def fail(key, context):
    return {}[key]


def refuse(payload, context):
    raise heartwood.Permanent("never")


def leave(payload, context):
    sys.exit(3)


def unstorable(size, context):
    return bytes(size) if size else {1, 2}


def crash(payload, context):
    ctypes.string_at(0)


async def resume(payload, context):
    if context.saved is None:
        context.save(1)
        os._exit(1)
    if context.saved == 1:
        await context.save(2)
        raise heartwood.RetryAfter(0.05)
    if context.saved == 2:
        await context.save_async(b"three")
        raise heartwood.RetryAfter
    return [context.saved.decode(), context.attempt]


def note_at_exit(file, context):
    atexit.register(_note, file, os.getpid())


def litter(payload, context):
    file = f"litter.{os.getpid()}"
    os.system(f"sleep 600 & echo $! >{file}")
    return [int(Path(file).read_text()), subprocess.Popen(["sleep", "600"], start_new_session=True).pid]


async def hold(gate, context):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    for step in range(1000):
        context.progress(step / 999 / 4, f"step {step}")
    try:
        _note(gate, child.pid)
        while not exists(f"{gate}.open"):
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        _note(f"{gate}.cancelled", context.cancelled)
        raise


def watchful(gate, context):
    _note(gate, os.getpid())
    _note(f"{gate}.cancelled", context.wait_cancelled())


async def block(gate, context):
    _note(gate, os.getpid())
    time.sleep(600)


_MESSAGES = [{"role": "user", "content": "hi"}]


def claude(url, context):
    import anthropic

    client = anthropic.Anthropic(base_url=url, api_key="none", max_retries=0)
    return client.messages.create(model="any", max_tokens=9, messages=_MESSAGES).content[0].text


async def gpt(url, context):
    import openai

    try:
        async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as client:
            reply = await client.chat.completions.create(model="any", messages=_MESSAGES)
    except openai.APIError as error:
        raise RuntimeError("the model did not answer") from error
    return reply.choices[0].message.content
