#!/usr/bin/env python3
"""Submit every row of a CSV file, and only then collect the results.

A worker that waits for each record keeps one record in the queue, so 100 such workers never fill
a batch of 500. Against a daemon that serves five9.yaml:

    BATCHD_TOKEN=$(batchd token) python3 worker.py contacts.csv spring import-1

The last argument names the run. Running it again under that name sends nothing twice.
"""

import csv
import json
import os
import sys
import time
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

URL = os.environ.get("BATCHD_URL", "http://127.0.0.1:7420")
ROWS_PER_REQUEST = 1000
TRIES = 30


def call(path: str, query: dict[str, str], body: object = None, key: str | None = None) -> Any:
    """Make one request, and repeat it while the daemon is full or restarting."""
    request = Request(f"{URL}/v1/{path}?{urlencode(query)}")
    request.add_header("Authorization", f"Bearer {os.environ['BATCHD_TOKEN']}")
    if key is not None:
        request.add_header("Idempotency-Key", key)
        request.add_header("Content-Type", "application/json")
        request.data = json.dumps(body).encode()
    for _ in range(TRIES):
        try:
            with urlopen(request, timeout=60) as reply:
                return json.load(reply)
        except HTTPError as refusal:
            if refusal.code not in (429, 503):
                sys.exit(refusal.read().decode())
            time.sleep(int(refusal.headers.get("Retry-After", "2")))
        except OSError:
            time.sleep(2)
    sys.exit(f"batchd at {URL} is full or not answering; run this again later")


def main(path: str, target_list: str, run: str) -> int:
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))

    # The cursor is taken first, so that no result can finish before it.
    cursor = call("results", {"after": "latest"})["next"]
    results: dict[str, Any] = {}
    for start in range(0, len(rows), ROWS_PER_REQUEST):
        end = start + ROWS_PER_REQUEST
        query = {"var.target_list": target_list, "flush": json.dumps(end >= len(rows))}
        reply = call("tasks/add_contact/records", query, rows[start:end], key=f"{run}-{start}")
        results.update((result["id"], result) for result in reply)

    # The feed holds every caller's results, and one socket reads them all.
    while any(result["status"] == "pending" for result in results.values()):
        page = call("results", {"after": cursor, "wait": "30s"})
        results.update((result["id"], result) for result in page["results"] if result["id"] in results)
        cursor = page["next"]

    for row, result in zip(rows, results.values(), strict=True):
        print(row["phone"], result["status"], (result["error"] or {}).get("message", ""), sep="\t")
    return int(any(result["status"] != "delivered" for result in results.values()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 4 else __doc__)
