#!/bin/sh
# SearXNG takes its outgoing proxy from its settings alone, so they are written at each start.
set -eu

{
  cat /config/settings.yml
  if [ -n "$SEARXNG_PROXY" ]; then
    printf '\noutgoing:\n  proxies: |-\n    %s\n' "$SEARXNG_PROXY"
  fi
} >/etc/searxng/settings.yml

exec /usr/local/searxng/entrypoint.sh
