global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: warren
    static_configs:
      - targets: ["warren-0:15692", "warren-1:15692", "warren-2:15692"]
