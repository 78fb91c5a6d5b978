global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: streamgrad
    # Compose gives a service's name one address for each replica.
    dns_sd_configs:
      - names: [worker, reducer, server, join, scorer]
        type: A
        port: 9464
        refresh_interval: 15s
