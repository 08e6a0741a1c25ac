"""An SDK agent whose result is its input and the time at which its handler began."""

import time

from reach_sdk import Agent


async def echo(task):
    return [task.input, time.time()]


Agent(echo).run()
