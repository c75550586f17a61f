"""Runs cases.json against the C API. README.md describes the cases.

    python3 c_host.py PREFIX/lib/libentente.so
"""

import itertools
import json
import sys
from ctypes import (
    CDLL, CFUNCTYPE, POINTER, Structure, byref, c_bool, c_char_p, c_int, c_size_t, c_uint32,
    c_void_p, string_at,
)
from pathlib import Path

OK, REFUSED = 0, 1
KINDS = {"sync": 0, "send": 1, "receive": 2, "close": 3}
PREDICATES = {
    "even": lambda n: n % 2 == 0,
    "small": lambda n: n < 10,
    "above": lambda n, low: n > low,
    "between": lambda n, low, high: low < n < high,
}

EXPAND = CFUNCTYPE(None, c_void_p, c_char_p, c_char_p, c_void_p)
MATCHES = CFUNCTYPE(c_int, c_void_p, c_uint32, c_void_p, POINTER(c_void_p), c_size_t)
KEEP = CFUNCTYPE(c_void_p, c_void_p, c_void_p)
RELEASE = CFUNCTYPE(None, c_void_p, c_void_p)

library = CDLL(sys.argv[1])
library.entente_last_error.restype = c_char_p

# ctypes cannot raise through C, so it hands an error in a callback to this hook.
callback_errors = []
sys.unraisablehook = lambda unraisable: callback_errors.append(unraisable.exc_value)


class Callbacks(Structure):
    _fields_ = [
        ("userdata", c_void_p),
        ("expand", EXPAND),
        ("matches", MATCHES),
        ("keep", KEEP),
        ("release", RELEASE),
    ]


class Failure(Exception):
    pass


def require(what, expected, actual):
    if expected != actual:
        raise Failure(f"{what}: expected {expected!r}, got {actual!r}")


def call(name, *arguments, gives=c_void_p):
    """Calls a function whose last parameter is `out`."""
    out = gives()
    if getattr(library, "entente_" + name)(*arguments, byref(out)) != OK:
        raise Failure(library.entente_last_error().decode())
    return out


def call_for_text(name, *arguments):
    string = call(name, *arguments)
    text = string_at(string).decode()
    library.entente_string_free(string)
    return text


def encoded(data):
    text = json.dumps(data).encode()
    return text, c_size_t(len(text))


class Host:
    """One case's protocol, and the callbacks that answer for it."""

    def __init__(self, case):
        self.bodies = case.get("bodies", [])
        self.payloads = {}
        self.handles = itertools.count(1)
        self.asked = set()
        self.callbacks = Callbacks(
            None, EXPAND(self.expand), MATCHES(self.matches), KEEP(self.keep), RELEASE(self.release)
        )
        self.protocol = call("protocol_new_json", *encoded(case["json"]), byref(self.callbacks))

    def hold(self, payload):
        handle = next(self.handles)
        self.payloads[handle] = payload
        return handle

    def expand(self, _, name, args, body):
        for entry in self.bodies:
            if (entry["name"], entry["args"]) == (name.decode(), json.loads(args)):
                library.entente_body_set(c_void_p(body), *encoded(entry["body"]))

    def matches(self, _, sort, value, bound, count):
        label = call_for_text("protocol_sort_label", self.protocol, sort)
        self.asked.add(label)
        return PREDICATES[label](*(self.payloads[handle] for handle in [value, *bound[:count]]))

    def keep(self, _, value):
        return self.hold(self.payloads[value])

    def release(self, _, kept):
        del self.payloads[kept]

    def step(self, monitor, step):
        """Takes a step, and returns what happened under the step's own keys."""
        kind, *names = step["do"].split()
        roles = [call("protocol_role", self.protocol, n.encode(), gives=c_uint32) for n in names]
        payload = step.get("payload")
        handle = self.hold(payload)
        self.asked.clear()
        result = library.entente_monitor_step_json(
            monitor, KINDS[kind], *roles, *encoded(payload), c_void_p(handle)
        )
        del self.payloads[handle]
        if result not in (OK, REFUSED):
            raise Failure(library.entente_last_error().decode())
        seen = {**step, "allowed": result == OK}
        if "asks" in step:
            seen["asks"] = sorted(self.asked)
        if "may-end" in step:
            seen["may-end"] = call("monitor_may_end", monitor, gives=c_bool).value
        if "expected" in step:
            actions = json.loads(call_for_text("monitor_expected", monitor))["expected"]
            seen["expected"] = sorted({"{type} {sender} {receiver}".format(**a) for a in actions})
        return seen


def summary(report):
    return {
        "rejected": report["rejected"],
        "findings": [finding["kind"] for finding in report["findings"]],
        "doubts": [[site["site"], site["doubt"]] for site in report["sites"] if site["doubt"]],
        "plan": [link["mode"] for link in report["plan"]],
    }


def start_monitor(protocol, residual):
    if residual is None:
        return call("monitor_new", protocol)
    loaded = call("residual_new", protocol, *encoded(residual))
    monitor = call("monitor_new_residual", loaded)
    library.entente_residual_free(loaded)
    return monitor


def run(case):
    callback_errors.clear()
    host = Host(case)
    residual = None
    if "program" in case:
        program = encoded(case["program"])
        report = json.loads(call_for_text("check", byref(host.protocol), c_size_t(1), *program))
        require("the report", case["report"], summary(report))
        residual = report["residuals"][0]
    monitor = start_monitor(host.protocol, residual)
    for number, step in enumerate(case["steps"]):
        require(f"step {number}", step, host.step(monitor, step))
    library.entente_monitor_free(monitor)
    library.entente_protocol_free(host.protocol)
    require("payloads still kept", {}, host.payloads)
    require("errors in callbacks", [], callback_errors)


def main():
    sys.stdout.reconfigure(encoding="utf-8")
    cases = json.loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))
    failed = 0
    for case in cases:
        try:
            run(case)
        except Failure as failure:
            failed += 1
            print(f"FAILED: {case['name']}\n  {failure}")
    print(f"{len(cases) - failed} passed, {failed} failed")
    sys.exit(failed != 0)


if __name__ == "__main__":
    main()
