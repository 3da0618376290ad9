"""The files in data/, used as their comments say."""

import csv
import json
import sys

import jsonschema
import pytest
import yaml

from product import BATCHD, DATA, ENV, run
from vendor import Vendor

BAD_PHONES = ["555-0105", ""]


@pytest.fixture
def five9(serve, five9_profile):
    return serve(five9_profile)


@pytest.fixture
def schema():
    schema = json.loads(run(BATCHD, "schema").stdout)
    validator = jsonschema.validators.validator_for(schema)
    validator.check_schema(schema)
    return validator(schema)


@pytest.mark.parametrize("name", ["five9.yaml", "flow.yaml"])
def test_a_profile_fits_the_schema_until_it_is_misspelt(name, schema):
    run(BATCHD, "check", DATA / name)
    text = (DATA / name).read_text()
    schema.validate(yaml.safe_load(text))
    assert not schema.is_valid(yaml.safe_load(text.replace("flush_interval", "flush_intervall")))


def test_the_contacts_load_but_for_two_bad_rows(five9, tmp_path):
    out = tmp_path / "results.csv"
    five9.command("load", "add_contact", DATA / "contacts.csv", "--var", "target_list=spring", "--out", out, status=1)
    rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
    assert len(rows) == 12
    assert [row["phone"] for row in rows if row["status"] != "delivered"] == BAD_PHONES


def test_curl_gets_each_records_own_result(five9):
    many, one = run(DATA / "examples/curl.sh", env=ENV | {"BATCHD_URL": five9.url}).stdout.splitlines()
    results = [json.loads(one), *json.loads(many)]
    assert [result["status"] for result in results] == ["delivered", "delivered", "failed"]
    assert len({result["batch_id"] for result in results}) == 1


def test_the_worker_fills_batches_and_a_second_run_sends_nothing(five9, tmp_path):
    phones = [f"{area}55501{line:02}" for area in range(201, 213) for line in range(100)] + ["555-0100"]
    contacts = tmp_path / "many.csv"
    contacts.write_text("phone,first_name\n" + "".join(f"{phone},Ada\n" for phone in phones))
    command = [sys.executable, DATA / "examples/worker.py", contacts, "spring", "import-1"]
    first, second = (run(*command, status=1, env=ENV | {"BATCHD_URL": five9.url}).stdout for _ in range(2))
    told = [line.split("\t")[:2] for line in first.splitlines()]
    assert told == [[phone, "failed" if "-" in phone else "delivered"] for phone in phones]
    assert second == first
    assert [batch["records"] for batch in five9.get("batches")["batches"]] == [201, 500, 500]


def test_the_flow_calls_back_only_about_a_lead_that_timed_out(serve, vendor, cleanup):
    caller = Vendor()
    cleanup.callback(caller.stop)
    profile = (
        (DATA / "flow.yaml")
        .read_text()
        .replace("http://127.0.0.1:9100", vendor.url)
        .replace("http://127.0.0.1:9200", caller.url)
    )
    daemon = serve(profile)

    def onboard(ticket, phone):
        lead = json.dumps({"ticket": ticket, "phone": phone})
        return daemon.post("flows/onboard/executions", lead, wait="60s", **{"var.list": "spring"})["status"]

    assert [onboard("T-1", "2025550100"), onboard("T-2", "none")] == ["completed", "failed"]
    vendor.status = 503
    daemon.profile.write_text(profile.replace("batch_timeout: 5m", "batch_timeout: 2s"))
    daemon.post("publish")
    assert onboard("T-3", "2025550101") == "failed"
    assert [body["ticket"] for body in caller.bodies] == ["T-3"]
