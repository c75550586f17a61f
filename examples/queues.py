"""Entente from Python, through ctypes: check a program, then monitor its queue.Queues.

    python3 queues.py PREFIX/lib/libentente.so
"""

import json
import queue
import sys
import threading
from ctypes import CDLL, POINTER, byref, c_bool, c_char_p, c_size_t, c_uint32, c_void_p, string_at

SEND, RECEIVE = 1, 2


class EntenteError(Exception):
    pass


library = CDLL(sys.argv[1])
library.entente_last_error.restype = c_char_p
library.entente_string_free.argtypes = [c_void_p]
library.entente_string_free.restype = None


def raise_on_failure(result, _function, _arguments):
    if result != 0:
        raise EntenteError(library.entente_last_error().decode())


TEXT = [c_char_p, c_size_t]
OUT = POINTER(c_void_p)
for name, parameters in {
    "protocol_new_json": [*TEXT, c_void_p, OUT],
    "protocol_role": [c_void_p, c_char_p, POINTER(c_uint32)],
    "check": [OUT, c_size_t, *TEXT, OUT],
    "residual_new": [c_void_p, *TEXT, OUT],
    "monitor_new": [c_void_p, OUT],
    "monitor_new_residual": [c_void_p, OUT],
    "monitor_step_json": [c_void_p, c_uint32, c_uint32, c_uint32, *TEXT, c_void_p],
    "monitor_may_end": [c_void_p, POINTER(c_bool)],
}.items():
    function = getattr(library, "entente_" + name)
    function.argtypes, function.errcheck = parameters, raise_on_failure


def call(function, *arguments, gives=c_void_p):
    """Calls a function whose last parameter is `out`."""
    out = gives()
    function(*arguments, byref(out))
    return out


def encoded(data):
    text = json.dumps(data).encode()
    return text, len(text)


def check(protocol, program):
    report = call(library.entente_check, byref(protocol), 1, *encoded(program))
    try:
        return json.loads(string_at(report))
    finally:
        library.entente_string_free(report)


class MonitoredQueue(queue.Queue):
    """Queue calls _put and _get with its lock held, so each step is atomic with its commit."""

    def __init__(self, protocol, monitor, sender, receiver):
        super().__init__(maxsize=1)
        self.monitor = monitor
        self.roles = [
            call(library.entente_protocol_role, protocol, role.encode(), gives=c_uint32)
            for role in (sender, receiver)
        ]

    def _put(self, item):
        library.entente_monitor_step_json(self.monitor, SEND, *self.roles, *encoded(item), None)
        super()._put(item)

    def _get(self):
        library.entente_monitor_step_json(self.monitor, RECEIVE, *self.roles, *encoded(None), None)
        return super()._get()


PROTOCOL = {
    "version": 1,
    "sorts": {"Order": {"like": {"item": "String", "count": "Long"}}},
    "protocol": {
        "op": "cat",
        "parts": [
            {"op": "async", "from": "buyer", "to": "seller", "sort": "Order"},
            {"op": "async", "from": "seller", "to": "buyer", "sort": "Long"},
        ],
    },
}


def operation(site, to, **branch):
    return {"op": "select", "site": site, "branches": [{**branch, "to": to}]}


# The two threads of `trade` as state machines. The order comes from outside, so it only may be one.
PROGRAM = {
    "version": 1,
    "main": 0,
    "sites": [{}, {}, {}, {}],
    "links": [{"from": "buyer", "to": "seller"}, {"from": "seller", "to": "buyer"}],
    "channels": [{"buffer": "fixed", "size": 1, "link": link} for link in (0, 1)],
    "payloads": [{}, {"maybe": ["Order"]}, {"is": ["Long"]}],
    "states": [
        {"op": "spawn", "child": 3, "to": 1},
        operation(site=0, op="put", channel=0, payload=1, to=2),
        operation(site=1, op="take", channel=1, to=5),
        operation(site=2, op="take", channel=0, to=4),
        operation(site=3, op="put", channel=1, payload=2, to=5),
        {"op": "end"},
    ],
}


def trade(orders, prices, order):
    seller = threading.Thread(target=lambda: prices.put(3 * orders.get()["count"]))
    seller.start()
    try:
        orders.put(order)
    except EntenteError as refusal:
        print(refusal)
        orders.put({"item": "tea", "count": 1})
    print("price:", prices.get())
    seller.join()


def run(protocol, monitor, modes, order):
    """Monitors the links whose mode is not "off"."""
    queues = [
        queue.Queue(1)
        if mode == "off"
        else MonitoredQueue(protocol, monitor, link["from"], link["to"])
        for link, mode in zip(PROGRAM["links"], modes)
    ]
    trade(*queues, order)
    print("complete:", call(library.entente_monitor_may_end, monitor, gives=c_bool).value)
    library.entente_monitor_free(monitor)


def main():
    sys.stdout.reconfigure(encoding="utf-8")
    protocol = call(library.entente_protocol_new_json, *encoded(PROTOCOL), None)

    print("# Every queue monitored")
    monitor = call(library.entente_monitor_new, protocol)
    run(protocol, monitor, ["check", "check"], {"item": "tea", "count": 2})

    print("# The checker")
    report = check(protocol, PROGRAM)
    modes = [entry["mode"] for entry in sorted(report["plan"], key=lambda entry: entry["link"])]
    print("findings:", report["findings"])
    print("doubts:", {site["site"]: site["doubt"] for site in report["sites"] if site["doubt"]})
    print("plan:", modes)

    print("# Only what the checker left, with a bad order")
    residual = call(library.entente_residual_new, protocol, *encoded(report["residuals"][0]))
    monitor = call(library.entente_monitor_new_residual, residual)
    run(protocol, monitor, modes, {"item": "tea", "count": "two"})

    library.entente_residual_free(residual)
    library.entente_protocol_free(protocol)


if __name__ == "__main__":
    main()
