"""The catalog's `_bulk` action against the OpenSearch at OPENSEARCH_URL."""

import os
import uuid

import pytest
import requests

from product import PATIENCE

PROFILE = """
connections:
  - {connection_id: search, base_url: "URL", request_timeout: 2m}
tasks:
  - task_id: index_person
    action_id: opensearch__documents__bulk_index
    connection_id: search
    delivery: batched
    batch_config: {batch_group_key: index}
    parameters: {index: INDEX, id: "{{input.id}}", document: "{{input}}"}
"""


@pytest.fixture
def index():
    """The address of a new index in which `age` must be a number."""
    url = f"{os.environ['OPENSEARCH_URL']}/people-{uuid.uuid4().hex}"
    requests.put(
        url, json={"mappings": {"properties": {"age": {"type": "integer"}}}}, timeout=PATIENCE
    ).raise_for_status()
    yield url
    requests.delete(url, timeout=PATIENCE)


def test_exactly_the_documents_that_break_the_mapping_fail_and_the_index_holds_the_rest(serve, index):
    url, name = index.rsplit("/", 1)
    daemon = serve(PROFILE.replace("URL", url).replace("INDEX", name))
    people = [{"id": f"p{n}", "name": f"Zoë\n{n}", "age": "old" if n % 97 == 0 else n % 90} for n in range(10_000)]

    for person, result in zip(people, daemon.settle(people, "index_person"), strict=True):
        if person["age"] == "old":
            assert (result["status"], result["error"]["code"]) == ("failed", "record_failed")
            assert f"'{person['id']}'" in result["error"]["message"]
        else:
            assert (result["status"], result["output"]["_id"]) == ("delivered", person["id"])

    requests.post(f"{index}/_refresh", timeout=PATIENCE).raise_for_status()
    hits = requests.get(f"{index}/_search", params={"size": 10_000}, timeout=PATIENCE).json()["hits"]["hits"]
    assert {hit["_id"]: hit["_source"] for hit in hits} == {
        person["id"]: person for person in people if person["age"] != "old"
    }
    assert daemon.get("status")["totals"]["calls"] == 10
