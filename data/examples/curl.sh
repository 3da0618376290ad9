#!/bin/sh
# Submits contacts to a daemon that serves five9.yaml, and prints their results.
set -eu

url=${BATCHD_URL:-http://127.0.0.1:7420}
token=${BATCHD_TOKEN:-$(batchd token)}
records="/v1/tasks/add_contact/records?var.target_list=spring"

api() {
    path=$1
    shift
    curl --silent --show-error --fail-with-body --header "Authorization: Bearer $token" "$url$path" "$@"
}

# The reply comes once the record is on disk. The key makes the request safe to send again.
id=$(api "$records" --header 'Idempotency-Key: signup-1' \
    --json '{"phone": "2025550100", "first_name": "Ada"}' | cut -d '"' -f 4)

# Two more join its batch. `flush` sends the batch now, and `wait` holds the reply for the results.
api "$records&flush=true&wait=30s" \
    --json '[{"phone": "2025550101", "first_name": "Ben"}, {"phone": "555-0102", "first_name": "Cy"}]'

# A result can be fetched later by its id.
api "/v1/records/$id?wait=30s"
