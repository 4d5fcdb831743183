#!/bin/sh
# Makes the board's database, or brings it to this release's schema, and serves it.
set -eu
umask 077

# bd works only inside a repository, and commits its own settings there.
git config --global user.name Planck
git config --global user.email planck@planck.invalid
git config --global safe.directory "$PWD"
git init --quiet

if [ ! -f version ]; then
  # bd refuses what an interrupted start has left. That is only settings: the beads are in Dolt.
  rm -rf "$BEADS_DIR"
  bd init --server --server-host "$BEADS_DOLT_SERVER_HOST" --server-port "$BEADS_DOLT_SERVER_PORT" \
    --prefix planck --skip-agents --skip-hooks --non-interactive
elif [ "$(cat version)" != "$BEADS_VERSION" ]; then
  bd migrate schema
fi
echo "$BEADS_VERSION" >version

echo "$BEADS_TOKEN" >/tmp/token
# For the health check, whose arguments anyone on the host can list.
echo "Authorization: Bearer $BEADS_TOKEN" >/tmp/authorization
exec bd serve --addr 0.0.0.0:8377 --allow-non-loopback --allowed-host beads --auth-token-file /tmp/token
