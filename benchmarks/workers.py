"""Each framework in a process of its own, so that they can warm up together and be timed apart."""

import json
import math
import statistics
import subprocess
import sys
import time


class Worker:
    """Runs `SCRIPT --serve ARGUMENTS`, and calls the methods of what that passes to `serve`."""

    def __init__(self, script, *arguments, python=sys.executable, env=None):
        command, pipe = [python, script, "--serve", *arguments], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)
        self._name, self._asked = " ".join(arguments), 0

    def send(self, method, *arguments):
        """Start a call, without waiting for it."""
        print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
        self._asked += 1

    def wait(self):
        """The result of the last call."""
        result = None
        while self._asked:
            line = self._process.stdout.readline()
            if not line:
                raise RuntimeError(f"the worker for {self._name} has ended")
            if line.startswith("result "):
                result, self._asked = json.loads(line.removeprefix("result ")), self._asked - 1
        return result

    def call(self, method, *arguments):
        self.send(method, *arguments)
        return self.wait()

    def close(self):
        self._process.kill()
        self._process.wait()


def serve(target):
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print("result", json.dumps(getattr(target, method)(*arguments)), flush=True)


class Timed:
    """A step from steps.py, warmed up."""

    def __init__(self, step, read, trains, warm_steps=3):
        self.step, self._read, self._trains = step, read, trains
        start = time.perf_counter()
        self._first = self._last = read(step())
        self.first_seconds = time.perf_counter() - start
        self._seconds = self._run(warm_steps)
        self.warm_up_seconds = time.perf_counter() - start
        if warm_steps > 1:  # those steps tuned, and say nothing of the later ones
            self._seconds = self._run(2)

    def _run(self, count):
        start = time.perf_counter()
        for _ in range(count):
            result = self.step()
        self._last = self._read(result)
        return (time.perf_counter() - start) / count

    def milliseconds(self, seconds, rounds=1):
        """The median time of a step, over rounds of about this many seconds."""
        times = []
        for _ in range(rounds):
            self._seconds = self._run(math.ceil(seconds / self._seconds))
            times.append(self._seconds * 1e3)
        if not (self._last < self._first if self._trains else math.isfinite(self._last)):
            raise RuntimeError(f"the result went from {self._first} to {self._last}")
        return statistics.median(times)
