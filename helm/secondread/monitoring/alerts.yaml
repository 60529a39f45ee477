# The chart puts its own release into job="secondread". Each alert has an entry, under its own
# name, in docs/operations.md. Every gateway reports the whole queue and store: take their `max`.
groups:
  - name: secondread
    rules:
      - alert: SecondreadServiceDown
        # A service with no pods has no `up` at all, so compare with those seen in the last day.
        expr: |
          group by (job, service) (max_over_time(up{job="secondread"}[1d]))
          unless group by (job, service) (up{job="secondread"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.service }} is running.
          runbook: docs/operations.md#secondreadservicedown

      - alert: SecondreadCallsFailing
        expr: |
          sum by (job, service) (rate(secondread_calls_total{job="secondread", code=~"INTERNAL|UNAVAILABLE"}[10m]))
          / sum by (job, service) (rate(secondread_calls_total{job="secondread"}[10m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: More than 5% of calls to {{ $labels.service }} fail through no fault of the caller.
          runbook: docs/operations.md#secondreadcallsfailing

      - alert: SecondreadJobsFailing
        expr: |
          (sum by (job) (increase(secondread_jobs_total{job="secondread", state="FAILED"}[1h])) >= 3)
          / sum by (job) (increase(secondread_jobs_total{job="secondread"}[1h])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 10% of the last hour's jobs failed.
          runbook: docs/operations.md#secondreadjobsfailing

      - alert: SecondreadQueueStuck
        expr: |
          max by (job, lane) (secondread_oldest_job_age_seconds{job="secondread", lane="analysis"}) > 3600
          or max by (job, lane) (secondread_oldest_job_age_seconds{job="secondread", lane="research"}) > 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job in the {{ $labels.lane }} lane has been unfinished for too long.
          runbook: docs/operations.md#secondreadqueuestuck

      - alert: SecondreadJobsRefused
        expr: |
          sum by (job) (rate(secondread_calls_total{job="secondread", method="SubmitJob", code="RESOURCE_EXHAUSTED"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The gateway is turning jobs away.
          runbook: docs/operations.md#secondreadjobsrefused

      - alert: SecondreadStoreUnreachable
        expr: min by (job) (secondread_store_up{job="secondread"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The object store does not answer.
          runbook: docs/operations.md#secondreadstoreunreachable

      - record: job:secondread_stored_bytes:sum
        expr: sum by (job) (max by (job, kind) (secondread_stored_bytes{job="secondread"}))

      - alert: SecondreadStoreGrowingFast
        expr: |
          delta(job:secondread_stored_bytes:sum{job="secondread"}[1d]) > 20e9
          unless delta(job:secondread_stored_bytes:sum{job="secondread"}[1d])
            < 3 * delta(job:secondread_stored_bytes:sum{job="secondread"}[7d] offset 1d) / 7
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The store grew by more than 20 GB in a day, and at three times its usual rate.
          runbook: docs/operations.md#secondreadstoregrowingfast

      - alert: SecondreadCertificateExpiring
        expr: |
          min by (job, certificate) (secondread_certificate_expiry_timestamp_seconds{job="secondread"})
          - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate ends within 14 days.
          runbook: docs/operations.md#secondreadcertificateexpiring

      - record: job:secondread_cannot_assess:ratio6h
        expr: |
          sum by (job) (increase(secondread_results_total{job="secondread", status="CANNOT_ASSESS"}[6h]))
          / (sum by (job) (increase(secondread_results_total{job="secondread"}[6h])) >= 20)

      - alert: SecondreadCannotAssessRising
        expr: |
          job:secondread_cannot_assess:ratio6h{job="secondread"} > 0.1
          unless job:secondread_cannot_assess:ratio6h{job="secondread"} < 2
            * sum by (job) (increase(secondread_results_total{job="secondread", status="CANNOT_ASSESS"}[7d] offset 1d))
            / sum by (job) (increase(secondread_results_total{job="secondread"}[7d] offset 1d))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Twice the usual share of slides cannot be assessed. A scanner or stain may have changed.
          runbook: docs/operations.md#secondreadcannotassessrising

      - alert: SecondreadScoresDrifting
        expr: |
          abs(max by (job, model, scanner) (secondread_score_drift{job="secondread"})) > 0.2
          and max by (job, model, scanner) (secondread_drift_slides{job="secondread"}) >= 30
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model }} scores this week's slides from "{{ $labels.scanner }}" unlike those of its calibration.
          runbook: docs/operations.md#secondreadscoresdrifting

      - alert: SecondreadLooksDrifting
        expr: |
          (max by (job, model, scanner) (secondread_look_drift{job="secondread"}) > 0.8
            or max by (job, model, scanner) (secondread_uncalibrated_ratio{job="secondread"}) > 0.2)
          and max by (job, model, scanner) (secondread_drift_slides{job="secondread"}) >= 30
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: This week's slides from "{{ $labels.scanner }}" look unlike those that model {{ $labels.model }} was calibrated on.
          runbook: docs/operations.md#secondreadlooksdrifting

      - alert: SecondreadDiscordantCases
        expr: max by (job, direction) (secondread_discordant_cases{job="secondread", reviewed="false"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} signed-out cases differ from the second read ({{ $labels.direction }}), and nobody has reviewed them."
          runbook: docs/operations.md#secondreaddiscordantcases

      - alert: SecondreadResultsUnsent
        expr: max by (job) (secondread_oldest_unsent_result_age_seconds{job="secondread"}) > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A result has waited more than 15 minutes for the LIS to accept it.
          runbook: docs/operations.md#secondreadresultsunsent

      - alert: SecondreadSlidesUnmatched
        expr: max by (job) (secondread_oldest_unmatched_slide_age_seconds{job="secondread"}) > 4 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A scanned slide has waited more than 4 hours with no case.
          runbook: docs/operations.md#secondreadslidesunmatched

      - alert: SecondreadMessagesRefused
        expr: |
          (sum by (job) (increase(secondread_hl7_messages_total{job="secondread", outcome!="accepted"}[1h])) >= 3)
          / sum by (job) (increase(secondread_hl7_messages_total{job="secondread"}[1h])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 10% of the last hour's HL7 messages were refused.
          runbook: docs/operations.md#secondreadmessagesrefused

      - alert: SecondreadConnectorFailing
        expr: min by (job, task) (secondread_connector_task_up{job="secondread"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The connector's task {{ $labels.task }} has failed for 15 minutes.
          runbook: docs/operations.md#secondreadconnectorfailing
