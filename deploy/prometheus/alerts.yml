# While a partition moves, two workers may report it: gauges take the `max` of them, counters the `sum`.
groups:
  - name: awoe-workers
    rules:
      - alert: AwoeWorkerDown
        # Service discovery drops a stopped container, which leaves no `up` series at all.
        expr: up{job="awoe"} == 0 or absent(up{job="awoe"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A worker does not answer, or there is none. Its last log line names the cause.

      - alert: AwoePartitionUnserved
        expr: >
          max by (group, topic, partition) (last_over_time(awoe_consumer_lag[1h]))
          unless on (group, topic, partition) awoe_consumer_lag
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker of {{ $labels.group }} has taken over {{ $labels.topic }}/{{ $labels.partition }}.

      - alert: AwoeWorkerStalled
        # A loop that hangs no longer updates its lag, so its age is watched too.
        # Under --model-per topic, the partitions after the first report nothing but their lag.
        expr: >
          (
            max by (group, topic, partition) (awoe_consumer_lag) > 0
            unless sum by (group, topic, partition) (rate(awoe_batch_seconds_count[2m])) > 0
            unless on (group, topic, partition) (
              (awoe_consumer_lag unless awoe_batch_seconds_count)
              and on (group, topic) rate(awoe_batch_seconds_count[2m]) > 0
            )
          )
          or min by (group, topic, partition) (awoe_loop_age_seconds) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Group {{ $labels.group }} makes no progress on {{ $labels.topic }}/{{ $labels.partition }}.

      - alert: AwoeLagGrowing
        expr: >
          sum by (group, topic) (max by (group, topic, partition) (awoe_consumer_lag))
          > 10000 + sum by (group, topic) (max by (group, topic, partition) (awoe_consumer_lag offset 5m))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} keeps falling behind on {{ $labels.topic }}.
          runbook: >-
            A worker that is busy and still falls behind says so in its log. If it serves several models, start more workers.
            One model for a topic, which is the default, can use only one core, so further workers add no speed. To share
            the topic among them, stop the group, run `awoe inspect --save FILE` and
            `awoe reset --from FILE --model-per partition`, and start a worker for each core. Each partition's model then
            learns from its own records alone. See docs/operations.md#scaling-and-sizing.

      - alert: AwoeDeadLetters
        # The second half sees those that a worker refused before it was first scraped.
        expr: >
          sum by (group, topic) (
            increase(awoe_dead_letters_total[5m]) > 0
            or (awoe_dead_letters_total > 0 unless last_over_time(awoe_dead_letters_total[5m] offset 5m))
          )
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} refused records of {{ $labels.topic }}. Their awoe.error header says why.

      - alert: AwoeSnapshotStale
        expr: >
          min by (group, topic, partition) (awoe_snapshot_age_seconds) > 900
          and sum by (group, topic, partition) (rate(awoe_records_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} learns from {{ $labels.topic }}/{{ $labels.partition }} but does not save it.

  # In a fast stream an incident may come and go between two evaluations, which `[20s]` sees, or between two scrapes,
  # which the counter sees.
  - name: awoe-models
    rules:
      - alert: AwoeInputAlarm
        expr: >
          max by (group, topic, field, problem) (
            awoe_field_alarms_firing or max_over_time(awoe_field_alarms_firing[20s])
          )
          or on (group, topic) max by (group, topic) (awoe_alarms_firing{kind="input"} > 0 or max_over_time(awoe_alarms_firing{kind="input"}[20s]) > 0)
          or on (group, topic) (
            sum by (group, topic) (increase(awoe_alarms_total{kind="input"}[2m])) > 0
            unless on (group, topic) max_over_time(awoe_alarms_firing{kind="input"}[5m]) > 0
          )
        labels: {severity: critical}
        annotations:
          summary: >-
            A field of {{ $labels.topic }} looks broken to {{ $labels.group }}{{ if $labels.field }}:
            {{ $labels.field }} ({{ $labels.problem }}){{ end }}.
          runbook: >-
            The drift topic and the worker's log name the field, what happened and the offset.
            Ask the feed's owner what changed there. If it is a fault, distrust the predictions from that offset on,
            have it mended, and `awoe pause` the group meanwhile. If it is meant, do nothing: it becomes the new normal.

      - alert: AwoePredictionAlarm
        expr: >
          max by (group, topic) (awoe_alarms_firing{kind="prediction"} > 0 or max_over_time(awoe_alarms_firing{kind="prediction"}[20s]) > 0)
          or on (group, topic) (
            sum by (group, topic) (increase(awoe_alarms_total{kind="prediction"}[2m])) > 0
            unless on (group, topic) max_over_time(awoe_alarms_firing{kind="prediction"}[5m]) > 0
          )
        labels: {severity: critical}
        annotations:
          summary: >-
            The mix of predictions of {{ $labels.group }} on {{ $labels.topic }} left its usual range.
          runbook: >-
            If an input alarm fired too, start with its field. If not, look for a new source of traffic or a real event,
            and warn whoever acts on the predictions: their workload has changed.

      - alert: AwoeQualityAlarm
        expr: >
          max by (group, topic) (awoe_alarms_firing{kind="quality"} > 0 or max_over_time(awoe_alarms_firing{kind="quality"}[20s]) > 0)
          or on (group, topic) (
            sum by (group, topic) (increase(awoe_alarms_total{kind="quality"}[2m])) > 0
            unless on (group, topic) max_over_time(awoe_alarms_firing{kind="quality"}[5m]) > 0
          )
        labels: {severity: critical}
        annotations:
          summary: >-
            On {{ $labels.topic }}, {{ $labels.group }} has lost much of its lead over the class rate or the mean.
          runbook: >-
            The predictions in question are as old as the labels' delay, so look for input alarms that far back.
            Check that labels still mean the same and match the right ids. If they are wrong, `awoe pause` the group,
            choose a checkpoint with `awoe restore --list`, restore it, and `awoe resume` once the labels are mended.
            If the world changed, let the model learn, and watch awoe_log_loss or awoe_mae.

      - alert: AwoeLabelsAlarm
        expr: >
          max by (group, topic, problem) (awoe_label_alarms_firing or max_over_time(awoe_label_alarms_firing[20s]))
          or on (group, topic) max by (group, topic) (awoe_alarms_firing{kind="labels"} > 0 or max_over_time(awoe_alarms_firing{kind="labels"}[20s]) > 0)
          or on (group, topic) (
            sum by (group, topic) (increase(awoe_alarms_total{kind="labels"}[2m])) > 0
            unless on (group, topic) max_over_time(awoe_alarms_firing{kind="labels"}[5m]) > 0
          )
        labels: {severity: critical}
        annotations:
          summary: >-
            The labels of {{ $labels.topic }} are not teaching {{ $labels.group }}{{ if $labels.problem }}
            ({{ $labels.problem }}){{ end }}.
          runbook: >-
            The drift topic and the worker's log have the details. For `unmatched`, compare the two ids that they give.
            For `forgotten`, raise the limit that they name. For `refused`, read the dead letters.
            See docs/alarms.md#labels-alarms.

      - alert: AwoeLearningPaused
        expr: max by (group) (awoe_learning_paused) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} is paused, so the labels that come are never learnt.
          runbook: Run `awoe resume` if the labels are sound again.

      - alert: AwoeAccuracyBelowBaseline
        expr: >
          max by (group, topic, partition) (avg_over_time(awoe_accuracy[5m]) and awoe_accuracy)
          < max by (group, topic, partition) (avg_over_time(awoe_no_change_accuracy[5m]) and awoe_accuracy)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: On {{ $labels.topic }}/{{ $labels.partition }}, repeating the last label beats {{ $labels.group }}.

      - alert: AwoeDrift
        expr: >
          sum by (group, topic) (
            increase(awoe_drift_alarms_total[5m]) > 0
            or (awoe_drift_alarms_total > 0 unless last_over_time(awoe_drift_alarms_total[5m] offset 5m))
          )
        labels: {severity: info}
        annotations:
          summary: The error of {{ $labels.group }} on {{ $labels.topic }} rose. The drift topic has the details.
