# Adds contacts to Five9 dialing lists. As it stands it calls `batchd simulate`, whose password is
# "rehearsal". For a real domain, set base_url to https://api.five9.com.

connections:
  - connection_id: conn_e5f6g7h8
    base_url: http://127.0.0.1:9000
    auth: {type: basic, username: loader, password: {env: FIVE9_PASSWORD}}

tasks:
  - task_id: add_contact
    task_name: Add to dialing list
    platform_id: five9
    service_id: five9__configuration_service
    action_id: five9__configuration_service__add_to_list
    connection_id: conn_e5f6g7h8
    delivery: batched
    batch_config: {batch_group_key: list_name, max_batch_size: 500, flush_interval: 30s}
    parameters:
      list_name: "{{var.target_list}}"
      number1: "{{input.phone}}"
      first_name: "{{input.first_name}}"
