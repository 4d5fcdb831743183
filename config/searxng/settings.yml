# What differs from SearXNG's own settings. start.sh adds `outgoing` if SEARXNG_PROXY is set.
use_default_settings: true

general:
  enable_metrics: false

search:
  formats: [html, json]

server:
  # It would allow the sidecar four searches an hour.
  limiter: false
  public_instance: false
