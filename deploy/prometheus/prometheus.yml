# An example. Replace the address, and see docs/integrator/outputs.md for the two files.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  # Needs no key. List each workstation that has a separate port.
  - job_name: skypicket
    scheme: https
    tls_config: {ca_file: site-ca.crt}
    static_configs:
      - targets: ["workstation.example:8080"]

  # Cameras, nodes, outputs and alarms. Every workstation returns the same values, so list one.
  - job_name: skypicket-site
    scheme: https
    tls_config: {ca_file: site-ca.crt}
    metrics_path: /api/v1/metrics
    authorization: {credentials_file: skypicket.key}
    static_configs:
      - targets: ["workstation.example:8080"]
