# For compose.yaml.
scrape_configs:
  - job_name: sparseops
    scrape_interval: 5s
    static_configs:
      - targets: ["sparseops:9464"]
