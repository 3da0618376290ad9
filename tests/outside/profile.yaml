# The profile of most checks. VENDOR stands for the address of vendor.py's server.

connections:
  - connection_id: crm
    base_url: VENDOR
    rate_limits: [{calls: 50, per: 1s}, {calls: 20000, per: 24h}]
  - connection_id: dialer
    base_url: VENDOR
    rate_limits: [{calls: 2, per: 10m}]

actions:
  - action_id: add_contacts
    batch_capable: true
    batch_settings: {max_records_per_call: 100}
    safe_to_repeat: false
    request: {path: "/lists/{{list}}/contacts", records_at: /records}
    response: {match: position, results_at: /results, error_at: /error}

tasks:
  # Only a full batch or a flush sends, so a check decides when records leave.
  - &add_lead
    task_id: add_lead
    action_id: add_contacts
    connection_id: crm
    delivery: batched
    batch_config: {batch_group_key: list, flush_interval: 30m, batch_timeout: 1h}
    parameters:
      list: "{{input.list | default('spring')}}"
      phone: "{{input.phone | default('2025550100')}}"
  - {<<: *add_lead, task_id: dial, connection_id: dialer}

flows:
  - flow_id: onboard
    steps: [{task_id: add_lead}]
