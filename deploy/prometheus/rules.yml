groups:
  - name: skypicket
    rules:
      - alert: SkypicketDown
        expr: up{job=~"skypicket|skypicket-site"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped by the job {{ $labels.job }}."
      - alert: SkypicketNotScraped
        expr: absent(up{job="skypicket"}) or absent(up{job="skypicket-site"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no target for the job {{ $labels.job }}."
      - alert: SkypicketUnhealthy
        expr: skypicket_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is unhealthy and may not deliver alarms. See /healthz for the cause."
      - alert: SkypicketNothingWatched
        expr: up{job="skypicket-site"} == 1 unless on (job) skypicket_camera_watching == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No camera is watching."
      - alert: SkypicketNodeSilent
        expr: count by (node) (skypicket_camera_state{state="silent"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The node {{ $labels.node }} sends no heartbeat."
      - alert: SkypicketCameraFaulty
        expr: skypicket_camera_faulty == 1 unless ignoring (state) skypicket_camera_state{state="silent"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The camera {{ $labels.camera }} has a fault."
      - alert: SkypicketCameraSlow
        expr: skypicket_camera_frames_per_second < 5 and skypicket_camera_watching == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The camera {{ $labels.camera }} is processed at under 5 frames per second."
      - alert: SkypicketNodeBacklog
        expr: skypicket_node_outbox_events > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The outbox of {{ $labels.node }} has over 100 pending events."
      - alert: SkypicketNodeDisk
        expr: skypicket_node_disk_faulty == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.node }} is full or failing."
      - alert: SkypicketNodeClock
        expr: abs(skypicket_node_clock_ahead_seconds) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.node }} is off by over 5 s."
      - alert: SkypicketMessagesTurnedAway
        expr: increase(skypicket_messages_dropped_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is dropping messages from its nodes."
      - alert: SkypicketOutputFailing
        expr: skypicket_output_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The output {{ $labels.output }} is failing."
      - alert: SkypicketDroneUnattended
        expr: skypicket_alarms_escalated{kind="drone", simulated="false"} > 0
        labels: {severity: critical}
        annotations:
          summary: "A drone alarm is unacknowledged and has escalated."
