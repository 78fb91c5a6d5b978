# In each test the pipeline `bad` must fire the alert, and the others must not.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a service that is stuck on an old version does not speak for the model
    interval: 1m
    input_series:
      - series: streamgrad_model_version{pipeline="bad", instance="a"}
        values: 10+10x30
      - series: streamgrad_model_version{pipeline="recovered", instance="a"}
        values: 10+10x30
      - series: streamgrad_convergence{pipeline="bad", instance="a", state="diverging"}
        values: 0 0 1x10
      - series: streamgrad_convergence{pipeline="recovered", instance="a", state="diverging"}
        values: 0x12
      - series: streamgrad_model_version{pipeline="recovered", instance="stuck"}
        values: 5x12
      - series: streamgrad_convergence{pipeline="recovered", instance="stuck", state="diverging"}
        values: 1x12
    alert_rule_test:
      - {eval_time: 3m, alertname: StreamgradDiverging, exp_alerts: []}
      - eval_time: 5m
        alertname: StreamgradDiverging
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: the cost is far above a constant's"
              runbook: docs/guides/runbook.md#streamgraddiverging

  - name: a hold fires until it is lifted
    interval: 1m
    input_series:
      - series: streamgrad_model_version{pipeline="bad", instance="a"}
        values: 10+10x30
      - series: streamgrad_model_held{pipeline="bad", instance="a", reason="labels_collapsed"}
        values: 1x5 0x5
      - series: streamgrad_model_held{pipeline="bad", instance="a", reason="cost_diverged"}
        values: 0x10
    alert_rule_test:
      - eval_time: 3m
        alertname: StreamgradModelHeld
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page, reason: labels_collapsed}
            exp_annotations:
              summary: "bad: servers stay on an earlier version (labels_collapsed)"
              runbook: docs/guides/runbook.md#streamgradmodelheld
      - {eval_time: 7m, alertname: StreamgradModelHeld, exp_alerts: []}

  - name: a jump in the cost fires at once
    interval: 1m
    input_series:
      - series: streamgrad_model_version{pipeline="bad", instance="a"}
        values: 10+10x30
      - series: streamgrad_cost_jumped{pipeline="bad", instance="a"}
        values: 0 1 1 0x5
    alert_rule_test:
      - eval_time: 2m
        alertname: StreamgradCostJumped
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: the served cost has jumped"
              runbook: docs/guides/runbook.md#streamgradcostjumped
      - {eval_time: 5m, alertname: StreamgradCostJumped, exp_alerts: []}

  - name: a young model gets time, and a diverging one has its own alert
    interval: 1m
    input_series:
      - series: streamgrad_model_version{pipeline="bad", instance="a"}
        values: 10+10x30
      - series: streamgrad_model_version{pipeline="good", instance="a"}
        values: 10+10x30
      - series: streamgrad_model_version{pipeline="young", instance="a"}
        values: 10+10x30
      - series: streamgrad_model_version{pipeline="wild", instance="a"}
        values: 10+10x30
      - series: streamgrad_events_total{pipeline="bad", instance="a", outcome="learned"}
        values: 60000x30
      - series: streamgrad_events_total{pipeline="good", instance="a", outcome="learned"}
        values: 60000x30
      - series: streamgrad_events_total{pipeline="young", instance="a", outcome="learned"}
        values: 3000x30
      - series: streamgrad_events_total{pipeline="wild", instance="a", outcome="learned"}
        values: 60000x30
      - series: streamgrad_normalized_entropy{pipeline="bad", instance="a"}
        values: 1.01x30
      - series: streamgrad_normalized_entropy{pipeline="good", instance="a"}
        values: 0.99x30
      - series: streamgrad_normalized_entropy{pipeline="young", instance="a"}
        values: 1.05x30
      - series: streamgrad_normalized_entropy{pipeline="wild", instance="a"}
        values: 3x30
      - series: streamgrad_convergence{pipeline="wild", instance="a", state="diverging"}
        values: 1x30
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamgradNoBetterThanBaseline, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamgradNoBetterThanBaseline
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: predicting the mean label would cost no more"
              runbook: docs/guides/runbook.md#streamgradnobetterthanbaseline

  - name: a bias must be large and last
    interval: 1m
    input_series:
      - series: streamgrad_model_version{pipeline="bad", instance="a"}
        values: 10+10x30
      - series: streamgrad_model_version{pipeline="shifted", instance="a"}
        values: 10+10x30
      - series: streamgrad_events_total{pipeline="bad", instance="a", outcome="learned"}
        values: 60000x30
      - series: streamgrad_events_total{pipeline="shifted", instance="a", outcome="learned"}
        values: 60000x30
      - series: streamgrad_calibration_error_ratio{pipeline="bad", instance="a"}
        values: 0.25x30
      - series: streamgrad_calibration_error_ratio{pipeline="shifted", instance="a"}
        values: 0.25x10 0.02x20
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamgradMiscalibrated
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: the mean prediction is off by 25%"
              runbook: docs/guides/runbook.md#streamgradmiscalibrated

  - name: one stuck partition is stale, and an idle or a busy pipeline is not
    interval: 1m
    input_series:
      - series: streamgrad_lag_events{pipeline="bad", instance="a", topic="t", partition="0"}
        values: 5x20
      - series: streamgrad_next_offset{pipeline="bad", instance="a", topic="t", partition="0"}
        values: 100x20
      - series: streamgrad_lag_events{pipeline="bad", instance="a", topic="t", partition="1"}
        values: 5x20
      - series: streamgrad_next_offset{pipeline="bad", instance="a", topic="t", partition="1"}
        values: 0+100x20
      - series: streamgrad_lag_events{pipeline="idle", instance="a", topic="t", partition="0"}
        values: 0x20
      - series: streamgrad_next_offset{pipeline="idle", instance="a", topic="t", partition="0"}
        values: 100x20
      - series: streamgrad_lag_events{pipeline="busy", instance="a", topic="t", partition="0"}
        values: 9000x20
      - series: streamgrad_next_offset{pipeline="busy", instance="a", topic="t", partition="0"}
        values: 0+100x20
      - series: streamgrad_lag_events{pipeline="woken", instance="a", topic="t", partition="0"}
        values: 0x9 50 0x10
      - series: streamgrad_next_offset{pipeline="woken", instance="a", topic="t", partition="0"}
        values: 100x10 150x10
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamgradStaleModel, exp_alerts: []}
      - eval_time: 10m
        alertname: StreamgradStaleModel
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: events wait unlearned in 1 partitions"
              runbook: docs/guides/runbook.md#streamgradstalemodel

  - name: a backlog that shrinks, or a lag of a second, is no alert
    interval: 1m
    input_series:
      - series: streamgrad_lag_events{pipeline="bad", instance="a", topic="t", partition="0"}
        values: 0+1000x30
      - series: streamgrad_lag_seconds{pipeline="bad", instance="a", topic="t", partition="0"}
        values: 0+30x30
      - series: streamgrad_lag_events{pipeline="catching_up", instance="a", topic="t", partition="0"}
        values: 90000-1000x30
      - series: streamgrad_lag_seconds{pipeline="catching_up", instance="a", topic="t", partition="0"}
        values: 600+60x30
      - series: streamgrad_lag_events{pipeline="busier", instance="a", topic="t", partition="0"}
        values: 100+10x30
      - series: streamgrad_lag_seconds{pipeline="busier", instance="a", topic="t", partition="0"}
        values: 1x30
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamgradLagGrowing, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamgradLagGrowing
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: the lag is 20k events, and growing"
              runbook: docs/guides/runbook.md#streamgradlaggrowing

  - name: rejects count as a share of recent events
    interval: 1m
    input_series:
      - series: streamgrad_events_total{pipeline="bad", instance="a", outcome="learned"}
        values: 0+750x20
      - series: streamgrad_events_total{pipeline="bad", instance="a", outcome="rejected"}
        values: 0+250x20
      - series: streamgrad_events_total{pipeline="few", instance="a", outcome="learned"}
        values: 0+1000x20
      - series: streamgrad_events_total{pipeline="few", instance="a", outcome="rejected"}
        values: 0+1x20
      - series: streamgrad_events_total{pipeline="idle", instance="a", outcome="learned"}
        values: 10x20
      - series: streamgrad_events_total{pipeline="idle", instance="a", outcome="rejected"}
        values: 900x20
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamgradRejects
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: 25% of events are rejected"
              runbook: docs/guides/runbook.md#streamgradrejects

  - name: a loss during an outage of hours fires for an hour
    interval: 1m
    input_series:
      - series: streamgrad_events_total{pipeline="bad", instance="a", outcome="lost"}
        values: 20x70 _x170
      - series: streamgrad_events_total{pipeline="bad", instance="restarted", outcome="lost"}
        values: _x240 520x90
      - series: streamgrad_events_total{pipeline="good", instance="a", outcome="lost"}
        values: 0x330
    alert_rule_test:
      - eval_time: 5m
        alertname: StreamgradDataLost
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: retention deleted 20 offsets unread"
              runbook: docs/guides/runbook.md#streamgraddatalost
      - {eval_time: 65m, alertname: StreamgradDataLost, exp_alerts: []}
      - eval_time: 245m
        alertname: StreamgradDataLost
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: retention deleted 500 offsets unread"
              runbook: docs/guides/runbook.md#streamgraddatalost
      - {eval_time: 305m, alertname: StreamgradDataLost, exp_alerts: []}

  - name: a spare that takes over is enough, and a pipeline that vanishes is not forgotten
    interval: 1m
    input_series:
      - series: streamgrad_ready{pipeline="bad", instance="a", role="reducer"}
        values: 1x5 stale
      - series: streamgrad_reducer_leader{pipeline="bad", instance="a"}
        values: 1x5 stale
      - series: streamgrad_ready{pipeline="spared", instance="b", role="reducer"}
        values: 1x120
      - series: streamgrad_reducer_leader{pipeline="spared", instance="a"}
        values: 1x5 stale
      - series: streamgrad_reducer_leader{pipeline="spared", instance="b"}
        values: 0x6 1x113
    alert_rule_test:
      - {eval_time: 7m, alertname: StreamgradNoReducer, exp_alerts: []}
      - eval_time: 9m
        alertname: StreamgradNoReducer
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: no reducer is merging"
              runbook: docs/guides/runbook.md#streamgradnoreducer
      - eval_time: 2h
        alertname: StreamgradNoReducer
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: no reducer is merging"
              runbook: docs/guides/runbook.md#streamgradnoreducer

  - name: a broker that restarts quickly is no alert
    interval: 1m
    input_series:
      - series: streamgrad_broker_up{pipeline="bad", instance="a"}
        values: 1 0x10
      - series: streamgrad_broker_up{pipeline="restarted", instance="a"}
        values: 1 1 1 1 0 0 1x5
    alert_rule_test:
      - eval_time: 5m
        alertname: StreamgradBrokerDown
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: a service cannot get offsets from Kafka"
              runbook: docs/guides/runbook.md#streamgradbrokerdown

  - name: the join is behind, or has stopped
    interval: 1m
    input_series:
      - series: streamgrad_join_overdue_seconds{pipeline="bad"}
        values: 0+60x20
      - series: streamgrad_join_overdue_seconds{pipeline="good"}
        values: 6x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradJoinStalled
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: the join is behind, or has stopped"
              runbook: docs/guides/runbook.md#streamgradjoinstalled

  - name: no join is running
    interval: 1m
    input_series:
      - series: streamgrad_ready{role="join", pipeline="bad"}
        values: 1 1 stale
      - series: streamgrad_ready{role="join", pipeline="good"}
        values: 1x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradNoJoin
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: no join is running"
              runbook: docs/guides/runbook.md#streamgradnojoin

  - name: the join leaves decisions out
    interval: 1m
    input_series:
      - series: streamgrad_join_decisions_total{result="unclear", pipeline="bad"}
        values: 0+1x20
      - series: streamgrad_join_decisions_total{result="unclear", pipeline="good"}
        values: 3x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradJoinLeavesOut
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: the join leaves decisions out"
              runbook: docs/guides/runbook.md#streamgradjoinleavesout

  - name: decisions or outcomes have timestamps that cannot be right
    interval: 1m
    input_series:
      - series: streamgrad_join_wrong_times_total{pipeline="bad"}
        values: 0+1x20
      - series: streamgrad_join_wrong_times_total{pipeline="good"}
        values: 3x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradWrongTimestamps
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: decisions or outcomes have timestamps that cannot be right"
              runbook: docs/guides/runbook.md#streamgradwrongtimestamps

  - name: the join nears its limit of outcomes
    interval: 1m
    input_series:
      - series: streamgrad_join_held_ratio{pipeline="bad"}
        values: 0.9x20
      - series: streamgrad_join_held_ratio{pipeline="good"}
        values: 0.5x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradJoinNearlyFull
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: the join nears its limit of outcomes"
              runbook: docs/guides/runbook.md#streamgradjoinnearlyfull

  - name: a server cannot log its decisions
    interval: 1m
    input_series:
      - series: streamgrad_log_failing{pipeline="bad"}
        values: 1x20
      - series: streamgrad_log_failing{pipeline="good"}
        values: 1 0x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradDecisionsNotLogged
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: a server cannot log its decisions"
              runbook: docs/guides/runbook.md#streamgraddecisionsnotlogged

  - name: a server cannot keep its model current
    interval: 1m
    input_series:
      - series: streamgrad_served_age_seconds{pipeline="bad"}
        values: 0+60x20
      - series: streamgrad_served_age_seconds{pipeline="good"}
        values: 1x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradServerStale
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: page}
            exp_annotations:
              summary: "bad: a server cannot keep its model current"
              runbook: docs/guides/runbook.md#streamgradserverstale

  - name: over 5% of requests are refused or fail
    interval: 1m
    input_series:
      - series: streamgrad_requests_total{status="422", pipeline="bad"}
        values: 0+5x20
      - series: streamgrad_requests_total{status="422", pipeline="good"}
        values: 5x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradServerErrors
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: over 5% of requests are refused or fail"
              runbook: docs/guides/runbook.md#streamgradservererrors

  - name: a field that nearly all events had has vanished
    interval: 1m
    input_series:
      - series: streamgrad_field_vanished{pipeline="bad"}
        values: 1x20
      - series: streamgrad_field_vanished{pipeline="good"}
        values: 1 stale
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradFieldVanished
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: a field that nearly all events had has vanished"
              runbook: docs/guides/runbook.md#streamgradfieldvanished

  - name: windows forget keys for lack of room
    interval: 1m
    input_series:
      - series: streamgrad_window_keys_crowded_out_total{pipeline="bad"}
        values: 0+500x20
      - series: streamgrad_window_keys_crowded_out_total{pipeline="good"}
        values: 7x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradWindowsCrowded
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: windows forget keys for lack of room"
              runbook: docs/guides/runbook.md#streamgradwindowscrowded

  - name: Kafka refuses to delete old commits
    interval: 1m
    input_series:
      - series: streamgrad_untrimmed_bytes{pipeline="bad"}
        values: 2000000000x20
      - series: streamgrad_untrimmed_bytes{pipeline="good"}
        values: 0x20
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamgradLogNotTrimmed
        exp_alerts:
          - exp_labels: {pipeline: bad, severity: ticket}
            exp_annotations:
              summary: "bad: Kafka refuses to delete old commits"
              runbook: docs/guides/runbook.md#streamgradlognottrimmed
