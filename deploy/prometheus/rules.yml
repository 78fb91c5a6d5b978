# docs/guides/runbook.md has an entry for each alert. Test with: promtool test rules rules_test.yml
groups:
  - name: streamgrad
    rules:
      # Every service reports the model as far as it has read it; believe the one that is furthest.
      - record: instance:streamgrad_model_version:newest
        expr: topk by (pipeline) (1, streamgrad_model_version)
      - record: partition:streamgrad_lag_events:min
        expr: min by (pipeline, topic, partition) (streamgrad_lag_events)
      - record: pipeline:streamgrad_lag_events:sum
        expr: sum by (pipeline) (partition:streamgrad_lag_events:min)
      - record: pipeline:streamgrad_events:rate5m
        expr: max by (pipeline, outcome) (rate(streamgrad_events_total[5m]))

      - alert: StreamgradDiverging
        expr: |
          max by (pipeline) (
            streamgrad_convergence{state="diverging"}
            and on (pipeline, instance) instance:streamgrad_model_version:newest
          ) == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: the cost is far above a constant's"
          runbook: docs/guides/runbook.md#streamgraddiverging

      - alert: StreamgradModelHeld
        expr: |
          max by (pipeline, reason) (
            streamgrad_model_held
            and on (pipeline, instance) instance:streamgrad_model_version:newest
          ) == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: servers stay on an earlier version ({{ $labels.reason }})"
          runbook: docs/guides/runbook.md#streamgradmodelheld

      - alert: StreamgradCostJumped
        expr: |
          max by (pipeline) (
            streamgrad_cost_jumped
            and on (pipeline, instance) instance:streamgrad_model_version:newest
          ) == 1
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: the served cost has jumped"
          runbook: docs/guides/runbook.md#streamgradcostjumped

      - alert: StreamgradNoBetterThanBaseline
        expr: |
          max by (pipeline) (
            streamgrad_normalized_entropy
            and on (pipeline, instance) instance:streamgrad_model_version:newest
          ) >= 1
          and on (pipeline) streamgrad_events_total{outcome="learned"} >= 50000
          unless on (pipeline) streamgrad_convergence{state="diverging"} == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: predicting the mean label would cost no more"
          runbook: docs/guides/runbook.md#streamgradnobetterthanbaseline

      - alert: StreamgradMiscalibrated
        expr: |
          max by (pipeline) (
            streamgrad_calibration_error_ratio
            and on (pipeline, instance) instance:streamgrad_model_version:newest
          ) > 0.1
          and on (pipeline) streamgrad_events_total{outcome="learned"} >= 50000
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: the mean prediction is off by {{ $value | humanizePercentage }}"
          runbook: docs/guides/runbook.md#streamgradmiscalibrated

      # Events wait and none is taken in. An old model with nothing to learn is not stale.
      - alert: StreamgradStaleModel
        expr: |
          count by (pipeline) (
            partition:streamgrad_lag_events:min > 0
            unless on (pipeline, topic, partition) changes(streamgrad_next_offset[2m]) > 0
          )
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: events wait unlearned in {{ $value }} partitions"
          runbook: docs/guides/runbook.md#streamgradstalemodel

      - alert: StreamgradLagGrowing
        expr: |
          pipeline:streamgrad_lag_events:sum > pipeline:streamgrad_lag_events:sum offset 5m
          and on (pipeline) streamgrad_lag_seconds > 60
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: the lag is {{ $value | humanize }} events, and growing"
          runbook: docs/guides/runbook.md#streamgradlaggrowing

      - alert: StreamgradRejects
        expr: |
          sum by (pipeline) (pipeline:streamgrad_events:rate5m{outcome="rejected"})
          / sum by (pipeline) (pipeline:streamgrad_events:rate5m{outcome=~"learned|rejected"})
          > 0.01
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $value | humanizePercentage }} of events are rejected"
          runbook: docs/guides/runbook.md#streamgradrejects

      # Events are lost while services are down, which `increase` would not see across the gap.
      - alert: StreamgradDataLost
        expr: |
          max by (pipeline) (streamgrad_events_total{outcome="lost"})
          - (
            max by (pipeline) (last_over_time(streamgrad_events_total{outcome="lost"}[7d] offset 1h))
            or 0 * max by (pipeline) (streamgrad_events_total{outcome="lost"})
          )
          > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: retention deleted {{ $value | humanize }} offsets unread"
          runbook: docs/guides/runbook.md#streamgraddatalost

      # Looking a day back keeps this firing when every service of the pipeline is gone.
      - alert: StreamgradNoReducer
        expr: |
          group by (pipeline) (last_over_time(streamgrad_ready[1d]))
          unless on (pipeline) streamgrad_reducer_leader == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: no reducer is merging"
          runbook: docs/guides/runbook.md#streamgradnoreducer

      - alert: StreamgradBrokerDown
        expr: min by (pipeline) (streamgrad_broker_up) == 0
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: a service cannot get offsets from Kafka"
          runbook: docs/guides/runbook.md#streamgradbrokerdown

      - alert: StreamgradJoinStalled
        expr: |
          max by (pipeline) (streamgrad_join_overdue_seconds) > 60
          or min by (pipeline) (streamgrad_ready{role="join"}) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: the join is behind, or has stopped"
          runbook: docs/guides/runbook.md#streamgradjoinstalled

      - alert: StreamgradNoJoin
        expr: |
          group by (pipeline) (last_over_time(streamgrad_ready{role="join"}[1d]))
          unless on (pipeline) streamgrad_ready{role="join"}
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: no join is running"
          runbook: docs/guides/runbook.md#streamgradnojoin

      - alert: StreamgradJoinLeavesOut
        expr: |
          sum by (pipeline) (increase(streamgrad_join_decisions_total{result!~"joined|retried"}[10m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: the join leaves decisions out"
          runbook: docs/guides/runbook.md#streamgradjoinleavesout

      - alert: StreamgradWrongTimestamps
        expr: sum by (pipeline) (increase(streamgrad_join_wrong_times_total[10m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: decisions or outcomes have timestamps that cannot be right"
          runbook: docs/guides/runbook.md#streamgradwrongtimestamps

      - alert: StreamgradJoinNearlyFull
        expr: max by (pipeline) (streamgrad_join_held_ratio) > 0.8
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: the join nears its limit of outcomes"
          runbook: docs/guides/runbook.md#streamgradjoinnearlyfull

      - alert: StreamgradDecisionsNotLogged
        expr: max by (pipeline) (streamgrad_log_failing) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: a server cannot log its decisions"
          runbook: docs/guides/runbook.md#streamgraddecisionsnotlogged

      - alert: StreamgradServerStale
        expr: max by (pipeline) (streamgrad_served_age_seconds) > 60
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.pipeline }}: a server cannot keep its model current"
          runbook: docs/guides/runbook.md#streamgradserverstale

      - alert: StreamgradServerErrors
        expr: |
          sum by (pipeline) (rate(streamgrad_requests_total{status!="200"}[5m]))
          / sum by (pipeline) (rate(streamgrad_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: over 5% of requests are refused or fail"
          runbook: docs/guides/runbook.md#streamgradservererrors

      - alert: StreamgradFieldVanished
        expr: max by (pipeline) (streamgrad_field_vanished) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: a field that nearly all events had has vanished"
          runbook: docs/guides/runbook.md#streamgradfieldvanished

      - alert: StreamgradWindowsCrowded
        expr: |
          max by (pipeline) (increase(streamgrad_window_keys_crowded_out_total[10m])) > 100
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: windows forget keys for lack of room"
          runbook: docs/guides/runbook.md#streamgradwindowscrowded

      - alert: StreamgradLogNotTrimmed
        expr: max by (pipeline) (streamgrad_untrimmed_bytes) > 1e9
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.pipeline }}: Kafka refuses to delete old commits"
          runbook: docs/guides/runbook.md#streamgradlognottrimmed
