"""Submitting and following tasks: a tenant's own, or a running task's sub-tasks."""

import contextlib
import uuid
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from typing import Any, Unpack

from reach_sdk.blocking import Blocking, blocking, blocking_iterator
from reach_sdk.connection import Retries, batch_length, encode
from reach_sdk.errors import APIError, BatchRefused, ReachError, TaskFailed, Unreachable, WaitTimeout
from reach_sdk.records import Event, Task, TaskOptions
from reach_sdk.requester import Patience, Requester, id_of


class TaskOperations(Requester):
    async def submit(self, skills: str | Sequence[str], input: Any = None, **options: Unpack[TaskOptions]) -> Task:
        """Queue a task for an agent that has all of `skills`."""
        return await self._submit({"skills": skills, "input": input, **options}, 0)

    async def run(
        self,
        skills: str | Sequence[str],
        input: Any = None,
        *,
        timeout: float | None = None,
        **options: Unpack[TaskOptions],
    ) -> Any:
        """Submit a task, wait for it, and return its result. Raises TaskFailed or WaitTimeout."""
        patience = Patience(timeout)
        task = await self._submit({"skills": skills, "input": input, **options}, patience.next_poll())
        return (await self._ended(task, patience, check=True)).result

    async def submit_batch(self, tasks: Iterable[Mapping[str, Any]]) -> list[Task]:
        """Queue any number of tasks, each a dict of `submit`'s arguments. Raises BatchRefused if any is refused."""
        encoded = [encode(self._keyed(task)) for task in tasks]
        results: list[Task | ReachError] = []
        while (done := len(results)) < len(encoded):
            batch = encoded[done : done + batch_length(encoded[at] for at in range(done, len(encoded)))]
            try:
                reply = await self._request("POST", "/tasks/batch", b'{"tasks":[%s]}' % b",".join(batch))
            except ReachError as error:
                if not results:
                    raise
                results += [error] * (len(encoded) - done)
            else:
                results += [Task.of(each) if "id" in each else APIError.of(each["error"]) for each in reply["results"]]
        accepted = [result for result in results if isinstance(result, Task)]
        if len(accepted) < len(results):
            raise BatchRefused(results)
        return accepted

    async def get(self, task: Task | str) -> Task:
        """The task as it is now."""
        return Task.of(await self._request("GET", f"/tasks/{id_of(task)}"))

    async def wait(self, task: Task | str, *, timeout: float | None = None, check: bool = True) -> Task:
        """The task once it has ended. Raises WaitTimeout and, with `check`, TaskFailed."""
        patience = Patience(timeout)
        if not (isinstance(task, Task) and task.ended):
            task = Task.of(await self._poll(f"/tasks/{id_of(task)}", patience.next_poll()))
        return await self._ended(task, patience, check=check)

    async def cancel(self, task: Task | str) -> Task:
        """Cancel the task and its sub-tasks."""
        return Task.of(await self._request("POST", f"/tasks/{id_of(task)}/cancel"))

    async def events(self, task: Task | str, *, after: int = 0) -> AsyncGenerator[Event, None]:
        """Each event numbered above `after`, once and in order, up to the last. A broken stream is resumed."""
        retries = Retries(self._connection.retry_for)
        while True:
            stream = self._connection.stream(self._token, f"/tasks/{id_of(task)}/events", {"after": after})
            try:
                async with contextlib.aclosing(stream):
                    async for data in stream:
                        retries = Retries(self._connection.retry_for)
                        if data and (event := Event.of(data)).seq > after:
                            after = event.seq
                            yield event
                            if event.final:
                                return
                problem: ReachError = Unreachable("The event stream closed before the task ended.")
            except (Unreachable, APIError) as error:
                problem = error
                if isinstance(error, APIError) and error.status < 500:
                    raise
            if (now := await self.get(task)).ended and now.last_seq <= after:
                return
            await retries.pause(problem)

    async def _submit(self, task: Mapping[str, Any], wait: float) -> Task:
        body = self._keyed(task)
        return Task.of(await self._request("POST", "/tasks", body, query={"wait": wait or None}, waits=wait))

    async def _ended(self, task: Task, patience: Patience, *, check: bool) -> Task:
        while not task.ended:
            if not (seconds := patience.next_poll()):
                raise WaitTimeout(f"Task {task.id} is still {task.state}.", task.id)
            task = Task.of(await self._poll(f"/tasks/{task.id}", seconds))
        if check and task.state != "succeeded":
            raise TaskFailed(task)
        return task

    def _keyed(self, task: Mapping[str, Any]) -> dict[str, Any]:
        body = {name: value for name, value in task.items() if value is not None}
        if isinstance(body.get("skills"), str):
            body["skills"] = [body["skills"]]
        body["idempotency_key"] = body.get("idempotency_key") or self._key_for(body)
        return body

    def _key_for(self, body: dict[str, Any]) -> str:
        return uuid.uuid4().hex


class BlockingTaskOperations(Blocking[Any]):
    submit = blocking(TaskOperations.submit)
    run = blocking(TaskOperations.run)
    submit_batch = blocking(TaskOperations.submit_batch)
    get = blocking(TaskOperations.get)
    wait = blocking(TaskOperations.wait)
    cancel = blocking(TaskOperations.cancel)
    events = blocking_iterator(TaskOperations.events)
