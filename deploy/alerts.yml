# Prometheus rules for the watcher itself. They assume a scrape job named dataforge.
groups:
  - name: dataforge
    rules:
      - alert: DataforgeDown
        expr: absent(up{job="dataforge"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No dataforge replica answers, so no model is being watched.
      # For the default interval. On a cron schedule use `max(dataforge_passes_overdue) == 1`, which follows it.
      - alert: DataforgeNoGoodPass
        expr: time() - max(dataforge_last_good_pass_timestamp_seconds) > 1800
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: dataforge has not finished a pass in 30 minutes. Run `dataforge health`.
      - alert: DataforgeJobsStuck
        expr: max(dataforge_oldest_job_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A notification or a webhook delivery has waited for 15 minutes.
      # Change events are optional: polling finds the same changes.
      - alert: DataforgeDependencyFailing
        expr: min by (dependency) (dataforge_dependency_up{dependency!="events"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "dataforge's last request to {{ $labels.dependency }} failed."
