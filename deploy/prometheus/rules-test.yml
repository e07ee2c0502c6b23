# promtool test rules rules-test.yml
rule_files: [rules.yml]

tests:
  - name: A healthy site fires no alert, and each fault fires one
    interval: 1m
    input_series:
      - {series: 'up{job="skypicket"}', values: 1x40}
      - {series: 'up{job="skypicket-site"}', values: 1x40}
      - {series: 'skypicket_healthy{job="skypicket"}', values: 1x40}
      - {series: 'skypicket_camera_watching{job="skypicket-site", camera="Gate", node="a"}', values: 1x20 0x20}
      - {series: 'skypicket_camera_faulty{job="skypicket-site", camera="Gate", node="a"}', values: 0x20 1x20}
      - {series: 'skypicket_camera_frames_per_second{job="skypicket-site", camera="Gate", node="a"}', values: 25x20 0x20}
      - {series: 'skypicket_camera_state{job="skypicket-site", camera="Gate", node="a", state="silent"}', values: _x21 1x20}
      - {series: 'skypicket_camera_faulty{job="skypicket-site", camera="Yard", node="b"}', values: 0x20 1x20}
      - {series: 'skypicket_alarms_escalated{kind="drone", simulated="true"}', values: 1x40}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 19m, exp_samples: []}
      - expr: count by (alertname, camera, node) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples:
          - {labels: '{alertname="SkypicketNothingWatched"}', value: 1}
          - {labels: '{alertname="SkypicketNodeSilent", node="a"}', value: 1}
          - {labels: '{alertname="SkypicketCameraFaulty", camera="Yard", node="b"}', value: 1}

  - name: An unreachable workstation and a missing job each fire an alert
    interval: 1m
    input_series:
      - {series: 'up{job="skypicket"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="SkypicketDown", job="skypicket"}', value: 1}
          - {labels: '{alertname="SkypicketNotScraped", job="skypicket-site"}', value: 1}
