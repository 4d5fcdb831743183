# The whole stack. install_docker.sh writes the variables, makes the folders and adds git's guards;
# docs/guides/stack.md describes them. Put changes of your own in $PLANCK_HOME/compose.override.yaml.
name: planck

x-service: &service
  user: ${PLANCK_UID:?run install_docker.sh}:${PLANCK_GID:?run install_docker.sh}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  read_only: true
  tmpfs: ["/tmp:exec,mode=1777"]
  restart: unless-stopped
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

x-planck: &planck
  image: planck:${PLANCK_TAG:-local}
  # It is built here. An image of that name in a registry is somebody else's.
  pull_policy: never
  working_dir: ${PLANCK_WORKSPACE:?run install_docker.sh}

# Older engines pass lookups out of an internal network, and leave a failed one unanswered.
x-no-way-out: &no-way-out
  dns: 127.0.0.1
  dns_opt: ["timeout:1", "attempts:1"]

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 3m

# Docker would make a missing folder as root, and the service would start without its data.
x-folder: &folder
  type: bind
  bind: { create_host_path: false }

x-mounts:
  - &workspace
    <<: *folder
    source: ${PLANCK_WORKSPACE}
    target: ${PLANCK_WORKSPACE}
  # A copy of the project's .planck/ with no secret in it.
  - &project-settings
    <<: *folder
    source: ${PLANCK_HOME:?run install_docker.sh}/data/shared/project
    target: ${PLANCK_WORKSPACE}/.planck
    read_only: true
  - &shared
    <<: *folder
    source: ${PLANCK_HOME}/data/shared
    target: /stack/shared
  - &batteries
    <<: *folder
    source: ${PLANCK_HOME}/data/batteries
    target: /stack/batteries
  - &sandboxes
    <<: *folder
    source: ${PLANCK_HOME}/data/sandboxes
    target: /stack/sandboxes
  - &skills
    <<: *folder
    source: ${PLANCK_HOME}/data/harness/.planck/skills
    target: /stack/home/.planck/skills
    read_only: true

# With an address on the bridge, the host's own servers could be reached from inside.
x-closed: &closed
  internal: true
  driver_opts: { com.docker.network.bridge.inhibit_ipv4: "true" }

x-socket: &socket
  driver_opts: { type: tmpfs, device: tmpfs, o: "size=1m,mode=1777" }

services:
  harness:
    <<: [*service, *planck]
    build:
      context: .
      dockerfile: docker/Dockerfile
      # One that is not set keeps the Dockerfile's value.
      args:
        - PLANCK_BASE_IMAGE
        - PLANCK_BINARY_IMAGE
        - PLANCK_GID
        - PLANCK_PACKAGES
        - PLANCK_RUST_IMAGE
        - PLANCK_UID
    command:
      - planck
      - serve
      - --ip=0.0.0.0
      - --port=4000
      - --public-url=${PLANCK_PUBLIC_URL:-http://localhost:${PLANCK_PORT:-4000}}
    init: true
    environment:
      HOME: /stack/home
      PLANCK_STACK: /stack
      PLANCK_SIDECAR_TOKEN: ${PLANCK_SIDECAR_TOKEN:?run install_docker.sh}
      AGENT_VAULT_URL: http://vault:14321
      AGENT_VAULT_EMAIL: planck@planck.invalid
      AGENT_VAULT_PASSWORD: ${AGENT_VAULT_PASSWORD:?run install_docker.sh}
      # It has no route to these four, and hands them to the sidecar.
      SEARXNG_URL: http://searxng:8080
      TIKA_URL: http://tika:9998
      TYPESENSE_URL: http://typesense:8108
      TYPESENSE_API_KEY: ${TYPESENSE_API_KEY:?run install_docker.sh}
      BEADS_URL: http://beads:8377
      BEADS_TOKEN: ${BEADS_TOKEN:?run install_docker.sh}
      # Passed on if they are set.
      GOPROXY:
      HF_ENDPOINT:
      NPM_CONFIG_REGISTRY:
      PIP_EXTRA_INDEX_URL:
      PIP_INDEX_URL:
      PIP_TRUSTED_HOST:
      PLANCK_DATABASE_URL:
      PLANCK_LOG:
      PLANCK_LOG_FORMAT:
      TZ:
      UV_DEFAULT_INDEX:
      UV_INDEX_URL:
    volumes:
      - *workspace
      - *shared
      - *batteries
      - *sandboxes
      - { <<: *folder, source: "${PLANCK_HOME}/data/harness", target: /stack/home }
      - sidecar-socket:/stack/sidecar
      - workbench-socket:/stack/workbench
      - worker-1-socket:/stack/pool/worker-1
      - worker-2-socket:/stack/pool/worker-2
      - worker-3-socket:/stack/pool/worker-3
      - worker-4-socket:/stack/pool/worker-4
      - check-1-socket:/stack/pool/check-1
      - check-2-socket:/stack/pool/check-2
      - check-3-socket:/stack/pool/check-3
      - check-4-socket:/stack/pool/check-4
    networks: [outside, postgres]
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports:
      - host_ip: ${PLANCK_BIND:-127.0.0.1}
        published: ${PLANCK_PORT:-4000}
        target: 4000
    depends_on:
      vault: { condition: service_healthy }
      sidecar: { condition: service_healthy }
      postgres: { condition: service_healthy, required: false }
    healthcheck:
      <<: *health
      test: [CMD, planck, stack, health, harness]
    stop_grace_period: 15s
    mem_limit: ${HARNESS_MEMORY:-1g}

  sidecar:
    <<: [*service, *planck, *no-way-out]
    command: [planck, stack, sidecar]
    init: true
    environment:
      HOME: /tmp
      PLANCK_STACK: /stack
      PLANCK_SIDECAR_TOKEN: ${PLANCK_SIDECAR_TOKEN}
      TZ:
    volumes:
      - { <<: *workspace, read_only: true }
      - *project-settings
      - *batteries
      - { <<: *sandboxes, read_only: true }
      - sidecar-socket:/stack/sidecar
    networks: [sidecar, batteries, tika]
    healthcheck:
      <<: *health
      test: [CMD, planck, stack, health, sidecar]
    mem_limit: ${SIDECAR_MEMORY:-2g}

  # Agents' commands run here and inherit this environment, so it must hold no secret.
  workbench:
    <<: [*service, *planck, *no-way-out]
    # With no init before it, it is process 1, which commands cannot stop.
    command: [planck, stack, workbench]
    environment:
      PLANCK_STACK: /stack
      TZ:
    volumes:
      - *workspace
      - *project-settings
      - { <<: *shared, read_only: true }
      - *skills
      - { <<: *folder, source: "${PLANCK_HOME}/data/workbench", target: /home/planck }
      - workbench-socket:/stack/workbench
    networks: [workbench]
    depends_on:
      # The harness listens only once it owns the vault and has closed sign-up.
      harness: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, planck, stack, health, workbench]
    mem_limit: ${WORKBENCH_MEMORY:-4g}
    pids_limit: 4096

  # Each of these is lent to one bead, or one run of a check, at a time. install_docker.sh adds its
  # socket, its home, git's objects, and a folder of its own at the project's path.
  worker-1: &sandbox
    <<: [*service, *planck, *no-way-out]
    # As process 1, it kills all that is left of one use before the next.
    command: [planck, stack, sandbox]
    environment:
      PLANCK_STACK: /stack
      TZ:
    volumes:
      - { <<: *shared, read_only: true }
      - *skills
    networks: [workers]
    depends_on:
      harness: { condition: service_healthy }
    healthcheck:
      <<: *health
      # It answers no connection while it is in use.
      test: [CMD, test, -S, /stack/workbench/socket]
    mem_limit: ${WORKBENCH_MEMORY:-4g}
    pids_limit: 4096
  worker-2: *sandbox
  worker-3: *sandbox
  worker-4: *sandbox
  check-1: &check
    <<: *sandbox
    networks: [checks]
  check-2: *check
  check-3: *check
  check-4: *check

  # No init here: as process 1 it recognises the PID file that a crash leaves as its own.
  vault:
    <<: *service
    image: ${AGENT_VAULT_IMAGE:-infisical/agent-vault:0.39.1}
    environment:
      AGENT_VAULT_ADDR: http://vault:14321
      AGENT_VAULT_MASTER_PASSWORD: ${AGENT_VAULT_MASTER_PASSWORD:?run install_docker.sh}
      AGENT_VAULT_ALLOW_PRIVATE_RANGES: "false"
      AGENT_VAULT_NETWORK_ALLOWLIST: ${AGENT_VAULT_NETWORK_ALLOWLIST:-}
      # At the usual 20 requests a second, a package manager would be refused midway.
      AGENT_VAULT_RATELIMIT_PROXY_BURST: "2000"
      AGENT_VAULT_RATELIMIT_PROXY_RATE: "200"
      AGENT_VAULT_TELEMETRY: "false"
    volumes:
      - { <<: *folder, source: "${PLANCK_HOME}/data/vault", target: /data }
    networks: [outside, sidecar, workbench, workers, checks]
    extra_hosts: ["host.docker.internal:host-gateway"]
    healthcheck:
      <<: *health
      # Docker gives every container the user's proxy, and BusyBox's wget ignores no_proxy.
      test: [CMD, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:14321/health"]
    mem_limit: ${VAULT_MEMORY:-512m}

  searxng:
    <<: *service
    image: ${SEARXNG_IMAGE:-searxng/searxng:2026.5.17-d7e8b7cd1}
    entrypoint: [/bin/sh, /config/start.sh]
    environment:
      # Its default, `::`, fails on a host without IPv6.
      GRANIAN_HOST: 0.0.0.0
      SEARXNG_PROXY: ${SEARXNG_PROXY:-}
      SEARXNG_SECRET: ${SEARXNG_SECRET:?run install_docker.sh}
    volumes:
      - { <<: *folder, source: ./config/searxng, target: /config, read_only: true }
    tmpfs:
      - /tmp:mode=1777
      - /etc/searxng:uid=${PLANCK_UID}
      - /var/cache/searxng:uid=${PLANCK_UID}
    networks: [batteries, search]
    extra_hosts: ["host.docker.internal:host-gateway"]
    healthcheck:
      <<: *health
      test:
        - CMD
        - /usr/local/searxng/.venv/bin/python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1:8080"); c.request("GET", "/healthz"); exit(c.getresponse().status != 200)
    mem_limit: ${SEARXNG_MEMORY:-512m}

  typesense:
    <<: [*service, *no-way-out]
    image: ${TYPESENSE_IMAGE:-typesense/typesense:29.0}
    environment:
      TYPESENSE_API_KEY: ${TYPESENSE_API_KEY}
      TYPESENSE_DATA_DIR: /data
      TYPESENSE_ENABLE_CORS: "false"
      # Its peering port takes no key, and the container's address can change between starts.
      TYPESENSE_PEERING_ADDRESS: 127.0.0.1
    volumes:
      - { <<: *folder, source: "${PLANCK_HOME}/data/typesense", target: /data }
    networks: [batteries]
    healthcheck:
      <<: *health
      # The image has neither curl nor wget.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/8108 && printf 'GET /health HTTP/1.0\r\n\r\n' >&3 && head -n 1 <&3 | grep -q ' 200 '
    mem_limit: ${TYPESENSE_MEMORY:-2g}

  tika:
    <<: [*service, *no-way-out]
    image: ${TIKA_IMAGE:-apache/tika:3.3.0.0-full}
    # It keeps nothing, so it stays the image's own user.
    user: 35002:35002
    init: true
    environment:
      # The default heap is a quarter of the limit. The rest is left for OCR.
      JAVA_TOOL_OPTIONS: -XX:MaxRAMPercentage=50
    networks: [tika]
    healthcheck:
      <<: *health
      test: [CMD, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:9998/tika"]
    mem_limit: ${TIKA_MEMORY:-2g}

  beads:
    <<: [*service, *no-way-out]
    image: planck-beads:${PLANCK_TAG:-local}
    pull_policy: never
    build:
      context: docker/beads
      args: [BEADS_BASE_IMAGE, BEADS_RELEASE_URL, BEADS_SHA256]
    init: true
    environment:
      BEADS_DOLT_SERVER_HOST: dolt
      BEADS_DOLT_SERVER_PORT: "3306"
      BEADS_DOLT_SERVER_USER: root
      BEADS_DOLT_PASSWORD: ${DOLT_PASSWORD:?run install_docker.sh}
      BEADS_TOKEN: ${BEADS_TOKEN}
    volumes:
      - { <<: *folder, source: "${PLANCK_HOME}/data/beads", target: /data }
    networks: [batteries, dolt]
    depends_on:
      dolt: { condition: service_healthy }
    healthcheck:
      <<: *health
      # /healthz would stay green without Dolt.
      test:
        - CMD-SHELL
        - curl -fsS --noproxy '*' -o /dev/null -H @/tmp/authorization 'http://127.0.0.1:8377/v0/beads/ready?limit=1'
    mem_limit: ${BEADS_MEMORY:-512m}

  # Beads 1.3 is tested with this version, and warns against 2.3.
  dolt:
    <<: [*service, *no-way-out]
    image: ${DOLT_IMAGE:-dolthub/dolt-sql-server:2.2.0}
    environment:
      HOME: /tmp
      DOLT_DISABLE_EVENT_FLUSH: "1"
      # Beads makes and migrates its own database, and is alone on this network.
      DOLT_ROOT_HOST: "%"
      DOLT_ROOT_PASSWORD: ${DOLT_PASSWORD}
    volumes:
      - { <<: *folder, source: "${PLANCK_HOME}/data/dolt", target: /var/lib/dolt }
    networks: [dolt]
    healthcheck:
      <<: *health
      # Not a query: before the server is up, `dolt sql` would take its locks.
      test: [CMD, bash, -c, "test -f .init_completed && exec 3<>/dev/tcp/127.0.0.1/3306"]
    mem_limit: ${DOLT_MEMORY:-1g}

  postgres:
    <<: [*service, *no-way-out]
    profiles: [postgres]
    image: ${POSTGRES_IMAGE:-postgres:17.9-bookworm}
    environment:
      POSTGRES_USER: planck
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run install_docker.sh}
    volumes:
      - { <<: *folder, source: "${PLANCK_HOME}/data/postgres", target: /var/lib/postgresql/data }
    tmpfs:
      - /tmp:mode=1777
      - /var/run/postgresql:uid=${PLANCK_UID}
    networks: [postgres]
    healthcheck:
      <<: *health
      # Over TCP, since the server that sets up a new cluster listens on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=planck]
    mem_limit: ${POSTGRES_MEMORY:-1g}

# These are the security boundary: a service reaches only those that it shares a network with.
networks:
  outside: # harness, vault, and the internet
  search: # searxng, and the internet
  workbench: *closed # workbench, vault
  workers: *closed # worker-N, vault
  checks: *closed # check-N, vault
  sidecar: *closed # sidecar, vault
  batteries: *closed # sidecar, searxng, typesense, beads
  tika: *closed # sidecar, tika
  dolt: *closed # beads, dolt
  postgres: *closed # harness, postgres

# The harness calls these services through Unix sockets, so that none has a route to it.
volumes:
  sidecar-socket: *socket
  workbench-socket: *socket
  worker-1-socket: *socket
  worker-2-socket: *socket
  worker-3-socket: *socket
  worker-4-socket: *socket
  check-1-socket: *socket
  check-2-socket: *socket
  check-3-socket: *socket
  check-4-socket: *socket
