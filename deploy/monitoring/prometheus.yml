# Prometheus settings for the cluster of `gantry cluster`. For another, change the targets.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard know this job by its name.
  - job_name: gantry
    # With access control on, any account will do:
    # basic_auth: {username: watcher, password_file: /etc/prometheus/gantry-secret}
    static_configs:
      - targets: ["127.0.0.1:8876", "127.0.0.1:10913", "127.0.0.1:10923", "127.0.0.1:10933"]
