# Adds leads to a CRM in batches, and calls the caller back about each one that timed out.
# Point the two base_urls at your own services, then:
#
#   batchd submit onboard '{"ticket": "T-1", "phone": "2025550100"}' --var list=spring

connections:
  - connection_id: crm
    base_url: http://127.0.0.1:9100
    auth: {type: bearer, token: {env: CRM_TOKEN}}
    rate_limits: [{calls: 10, per: 1s}]
  - connection_id: caller
    base_url: http://127.0.0.1:9200

actions:
  # Sends {"records": [{"phone": …}, …]} and expects {"results": [{"id": …} or {"error": …}, …]}.
  - action_id: crm__add_contacts
    batch_capable: true
    batch_settings: {max_records_per_call: 500}
    safe_to_repeat: true
    request: {path: "/lists/{{list}}/contacts", records_at: /records}
    response: {match: position, results_at: /results, error_at: /error}
  - action_id: caller__call_back
    safe_to_repeat: true
    request: {path: /callbacks}

tasks:
  - task_id: add_lead
    action_id: crm__add_contacts
    connection_id: crm
    delivery: batched
    batch_config: {batch_group_key: list, flush_interval: 1s, batch_timeout: 5m}
    parameters: {list: "{{var.list}}", phone: "{{input.phone}}"}
  # A callback is a task like any other, so it is stored and retried too.
  - task_id: call_back
    action_id: caller__call_back
    connection_id: caller
    parameters:
      ticket: "{{input.ticket}}"
      status: "{{tasks.add_lead.status}}"
      reason: "{{tasks.add_lead.error.message}}"

flows:
  - flow_id: onboard
    steps:
      # A result that meets no condition and is not delivered fails the execution.
      - task_id: add_lead
        exit_conditions:
          - {when: "result.status == 'delivered'", end: completed}
          - {when: "result.error.code == 'batch_timeout'", goto: call_back}
      # The caller has been told, but the lead was still not added.
      - task_id: call_back
        exit_conditions:
          - {when: "result.status == 'delivered'", end: failed}
