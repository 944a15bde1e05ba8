groups:
  - name: trimtab
    rules:
      - alert: TrimtabLearnerDown
        expr: absent(trimtab_pods)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The learner is not scraped. Agents keep their last orders."}
      - alert: TrimtabBrokerLost
        expr: trimtab_broker_connected == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The learner has no broker. Agents keep their last orders."}
      - alert: TrimtabAgentSilent
        expr: trimtab_agent_reporting == 0 and on () trimtab_broker_connected == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The agent on {{ $labels.node }} does not report."}
      - alert: TrimtabNodeRunsOutOfMemory
        expr: trimtab_node_out_of_memory_in_seconds < 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "At this rate {{ $labels.node }} runs out of memory within an hour."}
      - alert: TrimtabUndervoltage
        expr: max_over_time(trimtab_node_undervoltage[10m]) == 1
        labels: {severity: warning}
        annotations: {summary: "The supply voltage of {{ $labels.node }} is too low."}
      - alert: TrimtabBoardThrottled
        expr: trimtab_node_throttled == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node }} is slowing its CPU. Cool it, or set a ceiling."}
      - alert: TrimtabQuotaUnmet
        expr: trimtab_policy_quota_unmet == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The quota of policy {{ $labels.name }} cannot be met safely."}
      - alert: TrimtabPolicyConflict
        expr: trimtab_policy_phase{phase=~"Conflicting|Disabled"}
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Policy {{ $labels.name }} is {{ $labels.phase }}."}
