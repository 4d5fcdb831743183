#!/bin/sh
# Installs, upgrades and runs Planck's Compose stack. docs/guides/stack.md is the manual.
# It is one file, to be piped into sh, and one block, so that none of a cut-off copy runs.
{
set -eu

usage() {
  cat <<'USAGE'
Usage: sh install_docker.sh [OPTION...]       install, or upgrade
       planck-stack COMMAND                   afterwards; it is in PLANCK_HOME

Options, for install, upgrade, start and restore. Each is remembered.
  --workspace DIR     the folder that agents work in (~/planck-workspace)
  --moved-to DIR      the same workspace at a new path: its sessions follow
  --port N            the port to publish (4000)
  --bind IP           the address to publish it on (127.0.0.1)
  --public-url URL    the address in the browser, behind a proxy or from a phone
  --postgres          keep conversations in PostgreSQL (--no-postgres: in SQLite)
  --repository URL    clone Planck from here, instead of building this checkout

Commands
  status              each service's health; exits with 1 unless all are healthy
  logs [-f] [SERVICE...]
  stop, start         start also applies options and edits to PLANCK_HOME/.env
  upgrade             build anew; a failure leaves the old stack as it was
  backup [FILE]       data and secrets, without the workspace
  restore FILE        also on a machine that has no Planck yet
  uninstall [--purge] keeps data and secrets; --purge keeps only the backups
  compose ARG...      Docker Compose, on this stack
  doctor, run, login-link, secret, credential, trust, proposals, board, review, forge,
  autopilot, undo, schedule, database, adopt, mcp   Planck's own, in the stack

PLANCK_HOME (~/planck-stack) holds the data, the secrets and the settings.
USAGE
}

say() { printf '%s\n' "$@" >&2; }
step() { say "==> $1"; }
has() { command -v "$1" >/dev/null 2>&1; }
matches() { printf '%s\n' "$1" | LC_ALL=C grep -Eq "$2"; }
shell_quoted() { printf "'%s'" "$(printf '%s' "$1" | LC_ALL=C sed "s/'/'\\\\''/g")"; }

# The cause, then the fix.
die() {
  say "error: $1"
  shift
  for line; do say "  $line"; done
  exit 1
}

# --- Paths

# Whether the first folder is the second or lies above it.
holds() { case "${2%/}/" in "${1%/}"/*) return 0 ;; *) return 1 ;; esac }
overlap() { holds "$1" "$2" || holds "$2" "$1"; }
owner() { stat -c %u:%g "$1" 2>/dev/null || stat -f %u:%g "$1"; }

# Absolute and free of links, whether or not it exists yet.
real_path() {
  case $1 in \~ | \~/*) set -- "$HOME${1#\~}" ;; /*) ;; *) set -- "$PWD/$1" ;; esac
  if [ -d "$1" ]; then
    (cd -P "$1" && pwd -P)
  else
    set -- "$(real_path "$(dirname "$1")")" "$(basename "$1")"
    case $2 in .) printf '%s\n' "$1" ;; ..) dirname "$1" ;; *) printf '%s\n' "${1%/}/$2" ;; esac
  fi
}

check_mountable() {
  case $1 in *:* | *[[:cntrl:]]*)
    die "Docker cannot mount $1: its path has a colon or a control character." \
      "Rename the folder, or choose another." ;;
  esac
}

# Tools such as Go leave folders that cannot be written to.
delete() {
  rm -rf "$@" 2>/dev/null && return
  chmod -R u+rwX "$@" 2>/dev/null || :
  rm -rf "$@"
}

# --- The env file. It is never sourced, and no value of it goes on a command line.

env_lines() { LC_ALL=C sed -e "1s/^$(printf '\357\273\277')//" -e "s/$(printf '\r')\$//" "$1"; }
assignment='^[[:space:]]*(export[[:space:]]+)?'

# Prints a variable of $env_file as Compose reads it, or the second argument if it is empty.
setting() {
  value=
  [ ! -f "$env_file" ] || value=$(env_lines "$env_file" |
    LC_ALL=C sed -En "s/$assignment$1[[:space:]]*=[[:space:]]*//p" | tail -n 1 |
    LC_ALL=C sed -E -e "/^'/{" -e "s/^'([^']*)'.*/\\1/" -e b -e '}' \
      -e '/^"/{' -e 's/^"(([^"\\]|\\.)*)".*/\1/' -e 's/\\(["\\$])/\1/g' -e b -e '}' \
      -e 's/[[:space:]]+#.*//' -e 's/[[:space:]]+$//')
  printf '%s\n' "${value:-${2-}}"
}

save() {
  [ "$(setting "$1")" != "$2" ] || return 0
  value=$2
  if matches "$2" '[^A-Za-z0-9_./:,@-]'; then
    value=\"$(printf '%s' "$2" | LC_ALL=C sed 's/["\\$]/\\&/g')\"
  fi
  LC_ALL=C sed -E "/$assignment$1[[:space:]]*=/d" "$env_file" >"$work/edited"
  printf '%s=%s\n' "$1" "$value" >>"$work/edited"
  mv "$work/edited" "$env_file"
}

# Changes go to a copy, until `switch_over` puts it in place.
stage_env() {
  env_file=$work/env
  if [ -f "$1" ]; then
    env_lines "$1" | LC_ALL=C awk 1 >"$env_file"
  else
    echo "# The stack's settings and secrets. Add your own, then run: planck-stack start" >"$env_file"
  fi
}

# They are whichever keys, tokens, passwords and secrets compose.yaml requires.
generate_secrets() {
  names=$(grep -oE '[A-Z_]+_(KEY|TOKEN|PASSWORD|SECRET):[?]' "$release/compose.yaml" | tr -d ':?')
  for name in $names; do
    [ -z "$(setting "$name")" ] || continue
    secret=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
    [ ${#secret} = 64 ] || die "cannot read random bytes from /dev/urandom."
    save "$name" "$secret"
  done
  if [ "$postgres" = --postgres ]; then
    save PLANCK_DATABASE_URL "postgres://planck:$(setting POSTGRES_PASSWORD)@postgres/planck"
  fi
}

load_settings() {
  workspace=$(setting PLANCK_WORKSPACE)
  port=$(setting PLANCK_PORT 4000)
  bind=$(setting PLANCK_BIND 127.0.0.1)
  project=$(setting COMPOSE_PROJECT_NAME "${COMPOSE_PROJECT_NAME:-$(default_project)}")
  user=$(setting PLANCK_UID):$(setting PLANCK_GID)
  tag=$(setting PLANCK_TAG none)
  release=$home/releases/$tag
  case $bind in
    127.0.0.1 | 0.0.0.0 | ::) url=localhost ;;
    *:*) url=[$bind] ;;
    *) url=$bind ;;
  esac
  url=$(setting PLANCK_PUBLIC_URL "http://$url:$port")
}

uses_postgres() { matches "$(setting COMPOSE_PROFILES)" postgres; }

default_project() {
  if [ "$home" = "$user_home/planck-stack" ]; then
    echo planck
  else
    printf 'planck-%s\n' "$(printf '%s' "$home" | cksum | cut -d ' ' -f 1)"
  fi
}

# --- Checks

check_docker() {
  has docker || die "Docker is not installed." "Install it: https://docs.docker.com/get-docker/"
  if ! answer=$(docker version 2>&1 >/dev/null); then
    case $answer in
      *[Pp]ermission\ denied*) die "you have no permission to use Docker." \
        "Run \`sudo usermod -aG docker \$USER\`, then log out and in again." ;;
      *) die "Docker is not running: $answer" \
        "Start Docker Desktop, or run \`sudo systemctl start docker\`." ;;
    esac
  fi
  if compose_version=$(docker compose version --short 2>/dev/null); then
    compose_program='docker compose'
  elif compose_version=$(docker-compose version --short 2>/dev/null); then
    compose_program=docker-compose
  fi
  echo "${compose_version#v}" | awk -F. '{ exit $1 * 1000 + $2 < 2024 }' ||
    die "Docker Compose 2.24 or later is needed, and this machine has ${compose_version:-none}." \
      "Install it: https://docs.docker.com/compose/install/"
}

check_engine() {
  case ${DOCKER_HOST:-$(docker context inspect --format '{{.Endpoints.docker.Host}}')} in
    ssh:*) die "Docker runs on another machine, which cannot mount this one's folders." \
      "Run the installer there, or unset DOCKER_HOST and run \`docker context use default\`." ;;
    npipe:*) die "this is a Windows shell." "Run the installer in WSL2." ;;
  esac
  engine=$(docker info --format '{{.MemTotal}} {{.OperatingSystem}} {{.SecurityOptions}}')
  case $engine in *name=userns*)
    die "Docker remaps users (userns-remap), so agents could not write to your workspace." \
      "Take that out of /etc/docker/daemon.json, or use rootless Docker." ;;
  esac
  memory=$((${engine%% *} / 1048576))
  needed=${PLANCK_MEMORY_NEEDED_MB:-$(setting PLANCK_MEMORY_NEEDED_MB 3600)}
  matches "$needed" '^[0-9]{1,9}$' || die "PLANCK_MEMORY_NEEDED_MB is $needed, which is no number."
  [ "$memory" -ge "$needed" ] ||
    die "Docker has $memory MB of memory, and the stack needs $needed MB." \
      "Give it more (Docker Desktop: Settings, Resources; WSL2: memory in .wslconfig)," \
      "or run Planck as one binary. PLANCK_MEMORY_NEEDED_MB=0 tries it anyway."
}

check_address() {
  if ! matches "$port" '^[1-9][0-9]{0,4}$' || [ "$port" -gt 65535 ]; then
    die "$port is not a port." "Give --port a number from 1 to 65535."
  fi
  byte='(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])'
  matches "$bind" "^(($byte\\.){3}$byte|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*)\$" ||
    die "$bind is not an IP address." "Give --bind one of this machine's, or 0.0.0.0 for all."
  matches "$url" '^https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$' ||
    die "$url cannot be the public address." \
      "Give --public-url a scheme and a host with no path, such as https://planck.example.org"
  case $bind in
    127.* | ::1) ;;
    0.0.0.0 | ::) [ -n "$(setting PLANCK_PUBLIC_URL)" ] ||
      die "Planck would turn away other devices, as it knows no name for this machine." \
        "Add the address that they will open, such as --public-url http://$(uname -n):$port" ;;
    *) if addresses=$({ ip addr || ifconfig; } 2>/dev/null); then
      printf '%s\n' "$addresses" | grep -qwF "$bind" ||
        die "$bind is not an address of this machine." "Give --bind one that \`ip addr\` shows."
    fi ;;
  esac
}

check_port() {
  case $(containers --format '{{.Ports}}') in *":$port->"*) return ;; esac
  # Both list the local address in their fourth column.
  { ss -ltn || netstat -an; } 2>/dev/null | awk -v port="$port" -v bind="$bind" '
    /LISTEN/ && sub("[.:]" port "$", "", $4) {
      gsub(/[][]/, "", $4)
      if ($4 == bind || $4 " " bind ~ /(^| )(\*|0\.0\.0\.0|::)( |$)/) exit 1
    }' || die "port $port is in use." "Stop what listens there, or choose another with --port."
}

check_workspace() {
  check_mountable "$workspace"
  choose="Give --workspace a project's folder."
  if holds "$workspace" "$user_home" || holds "$user_home/.planck" "$workspace"; then
    die "$workspace cannot be the workspace: agents would have your home folder or its keys." "$choose"
  fi
  ! overlap "$workspace" "$home" ||
    die "$workspace cannot be the workspace: it overlaps $home, where the secrets are." "$choose"
  for code in "$(setting PLANCK_SOURCE)" "$(setting PLANCK_REPOSITORY)"; do
    code=${code#file://}
    if [ -d "$code" ] && overlap "$workspace" "$code"; then
      die "$workspace cannot be the workspace: agents could rewrite the stack's source in $code." \
        "$choose To work on Planck itself, give them a second clone."
    fi
  done
  if matches "$workspace" '^/(bin|boot|dev|etc|lib|lib64|proc|run|sbin|stack|sys|usr)(/|$)' ||
    matches "$workspace" '^/(home|home/planck|opt|tmp|var|var/lib)$'; then
    die "$workspace cannot be the workspace: the containers use that path themselves." "$choose"
  fi
  [ -d "$workspace" ] || [ ! -e "$workspace" ] || die "$workspace is not a folder." "$choose"
}

# --- Options

parse_options() {
  while [ $# -gt 0 ]; do
    option=$1
    shift
    case $option in --*=*) set -- "${option#*=}" "$@" && option=${option%%=*} ;; esac
    case $option in
      --workspace | --moved-to | --port | --bind | --public-url | --repository)
        [ $# -gt 0 ] || die "$option needs a value."
        [ -n "$1" ] || [ "$option" = --public-url ] || die "$option needs a value."
        case $1 in
          --*) die "$option needs a value." ;;
          *[[:cntrl:]]*) die "the value of $option has a control character." ;;
        esac ;;
    esac
    case $option in
      --workspace) new_workspace=$(real_path "$1") && shift ;;
      --moved-to) new_workspace=$(real_path "$1") && moved=yes && shift ;;
      --port) new_port=$1 && shift ;;
      --bind) new_bind=$1 && shift ;;
      --public-url) new_url=$1 && has_new_url=yes && shift ;;
      --repository) repository=$1 && shift ;;
      --postgres | --no-postgres) postgres=$option ;;
      -*) die "there is no option $option." "--help lists them." ;;
      *) if [ "$action" = restore ] && [ -z "$archive" ]; then archive=$(real_path "$option"); else
        die "$option is not expected here." "The workspace goes after --workspace; --help has the rest."
      fi ;;
    esac
  done
}

apply_options() {
  load_settings
  old_workspace=$workspace
  save COMPOSE_PROJECT_NAME "$project"
  save PLANCK_HOME "$home"
  save PLANCK_WORKSPACE "$(real_path "${new_workspace:-${workspace:-$user_home/planck-workspace}}")"
  save PLANCK_PORT "${new_port:-$port}"
  save PLANCK_BIND "${new_bind:-$bind}"
  [ -z "$has_new_url" ] || save PLANCK_PUBLIC_URL "$new_url"
  case $postgres in
    --postgres) save COMPOSE_PROFILES postgres ;;
    --no-postgres) save COMPOSE_PROFILES '' && save PLANCK_DATABASE_URL '' ;;
  esac
  load_settings
  check_engine
  check_address
  check_workspace
  check_port
  settle_workspace
  choose_user
  load_settings
}

settle_workspace() {
  if [ ! -d "$workspace" ]; then
    [ -z "$moved" ] || die "there is no folder $workspace." "Move the workspace there first."
    [ -n "$new_workspace" ] || [ -z "$old_workspace" ] || die "the workspace $workspace is not there." \
      "Put it back, or give its new path with --moved-to, or another with --workspace."
    say "Making the workspace $workspace"
    (umask "$user_umask" && mkdir -p "$workspace" && { ! has git || git init --quiet "$workspace"; })
  fi
  if [ -z "$moved" ] && [ "${old_workspace:-$workspace}" != "$workspace" ]; then
    ! uses_postgres || [ "$postgres" = --postgres ] ||
      die "the PostgreSQL database belongs to $old_workspace." \
        "If you moved that folder, give --moved-to. For another project, add --no-postgres."
    say "The sessions of $old_workspace are kept for when you return to it." \
      "If you only moved that folder, press Ctrl-C and give --moved-to in place of --workspace."
  fi
}

# Whoever the containers must run as for the workspace's files to stay their owner's.
choose_user() {
  case "$engine/$(uname -sr)" in
    *name=rootless*) user=0:0 ;;
    *'Docker Desktop'*/Linux*[Mm]icrosoft*) user=$(id -u):$(id -g) ;;
    *'Docker Desktop'*/Linux*) user=0:0 ;;
    *) if [ "$(id -u)" = 0 ]; then user=$(owner "$workspace"); else user=$(id -u):$(id -g); fi ;;
  esac
  [ -w "$workspace" ] || die "you cannot write to $workspace." "Give --workspace a folder of yours."
  if [ "${user%:*}" = 0 ] && uses_postgres; then
    die "the containers run as root here, which PostgreSQL refuses." \
      "Give --no-postgres, or use rootful Docker with a workspace that root does not own."
  fi
  save PLANCK_UID "${user%:*}"
  save PLANCK_GID "${user#*:}"
}

# --- One installer at a time, and what it takes back if it ends early

claim_home() {
  check_mountable "$home"
  if [ -d "$home" ] && [ ! -e "$home/.planck-stack" ]; then
    for entry in "$home"/* "$home"/.[!.]*; do
      case ${entry#"$home"/} in
        '*' | '.[!.]*' | .env | .planck-stack | backups | compose.override.yaml | lost+found) ;;
        # Another installer may have claimed it since.
        *) [ -e "$home/.planck-stack" ] || [ -d "$entry/harness/.planck" ] ||
          die "$home holds files that are not Planck's, such as $entry." \
            "Set PLANCK_HOME to a new or empty folder." ;;
      esac
    done
  fi
  { mkdir -p "$home" && chmod 700 "$home" && : >"$home/.planck-stack"; } ||
    die "cannot write to $home." "Set PLANCK_HOME to a folder of yours."
  lock
  trap finish EXIT
  trap 'exit 130' HUP INT TERM
  delete "$work"
  mkdir "$work"
  load_settings
}

# The lock is a link to its holder's process id, which `exec` keeps.
lock() {
  ln -s $$ "$home/lock" 2>/dev/null && return
  holder=$(readlink "$home/lock") || :
  [ "$holder" != $$ ] || return 0
  # Of two that find it abandoned, only one can make the folder.
  if ! kill -0 "$holder" 2>/dev/null && mkdir "$home/lock.taking" 2>/dev/null; then
    [ "$(readlink "$home/lock")" != "$holder" ] || rm -f "$home/lock"
    rmdir "$home/lock.taking"
    ln -s $$ "$home/lock" 2>/dev/null && return
  fi
  die "another installer (process $holder) is at work on this stack." \
    "Wait for it. If there is none, delete $home/lock*"
}

finish() {
  status=$?
  set +e
  trap '' HUP INT PIPE TERM
  $undo
  delete "$work"
  rm -f "$home/lock" "$backup.$$.part"
  exit "$status"
}

resume() {
  [ -n "$was_running" ] || return 0
  step "Starting the stack again"
  # shellcheck disable=SC2086 # They are names of services.
  (up --no-deps $was_running)
}

roll_back() {
  if [ ! -f "$work/previous.env" ]; then
    say "What did start is left running. Run the same command to try again, or \`planck-stack stop\`."
    return
  fi
  step "Going back to the stack as it was"
  take_down
  mv "$work/previous.env" "$env_file"
  if [ -d "$home/data.previous" ]; then
    delete "$home/data.failed"
    replace_data "$home/data.previous" "$home/data.failed"
    say "The data of the failed attempt is in $home/data.failed"
  fi
  load_settings
  # They may name services that the earlier release lacks.
  rm -f "$home/guards.json"
  write_guards && [ -n "$was_running" ] && resume && say "The stack is running as before."
}

# --- Compose

containers() { docker ps --filter "label=com.docker.compose.project=$project" "$@"; }
running_services() { containers --format '{{.Label "com.docker.compose.service"}}'; }

# Runs Compose on the compose.yaml in the folder that comes first.
compose_in() (
  folder=$1
  shift
  [ ! -f "$home/compose.override.yaml" ] || set -- --file "$home/compose.override.yaml" "$@"
  if [ "$folder" = "$release" ] && [ -f "$home/guards.json" ]; then
    set -- --file "$home/guards.json" "$@"
  fi
  # Otherwise a variable of the shell, such as PLANCK_API_KEY, would win over the file's.
  for name in $(env_lines "$env_file" | LC_ALL=C sed -En "s/$assignment([A-Z][A-Z0-9_]*) *=.*/\\2/p"); do
    case $name in PATH | HOME | DOCKER_*) ;; *) unset "$name" ;; esac
  done
  COMPOSE_PROFILES=$(setting COMPOSE_PROFILES) PLANCK_HOME=$home PLANCK_WORKSPACE=$workspace \
    PLANCK_PUBLIC_URL=$url exec $compose_program --project-name "$project" \
    --env-file "$env_file" --file "$folder/compose.yaml" "$@"
)

compose() { compose_in "$release" "$@"; }

# Some images declare volumes, which `down` alone would leave behind at every upgrade.
take_down() { compose rm --stop --force --volumes >&2 && compose down --remove-orphans >&2; }

in_image() {
  docker run --rm --network none --cap-drop ALL --security-opt no-new-privileges --user "$user" "$@"
}

# The stack runs from a copy of its files, so that a checkout can change or go.
build_release() {
  docker buildx version >/dev/null 2>&1 || die "Docker Buildx is needed, to build the images." \
    "Install the package docker-buildx-plugin, or your distribution's docker-buildx."
  save PLANCK_TAG "$project-$(date -u +%Y%m%d-%H%M%S)-$$"
  load_settings
  mkdir -p "$release"
  cp -R "$checkout/compose.yaml" "$checkout/install_docker.sh" "$checkout/config" "$checkout/docker" "$release"
  chmod -R a+rX "$release"
  generate_secrets
  compose_in "$checkout" config --quiet || die "Compose refuses the settings, as it says above." \
    "Correct $home/.env or $home/compose.override.yaml"
  step "Building Planck. The first time it is compiled, which takes half an hour on a small machine"
  compose_in "$checkout" build >&2 || die "the build failed, at the step above. Nothing was changed." \
    "A compiler that was killed needs more memory. Running this again goes on from there."
}

pull_images() {
  images=$(compose config --images)
  for image in $images; do
    ! docker image inspect "$image" >/dev/null 2>&1 || continue
    case $image in *":$tag")
      die "the image $image is gone. Nothing was changed." "Build it anew: planck-stack upgrade" ;;
    esac
    docker pull "$image" >&2 ||
      die "cannot pull $image. Nothing was changed." "Check the network, and run this again."
  done
}

# Removes the files and images of all but the release named.
prune_releases() {
  for old in "$home"/releases/*; do
    if [ -d "$old" ] && [ "${old##*/}" != "$1" ]; then
      for image in $(docker images --format '{{.Repository}}:{{.Tag}}' "*:${old##*/}"); do
        docker rmi "$image" >/dev/null || :
      done
      delete "$old"
    fi
  done
}

make_folders() {
  for folder in harness/.planck/skills shared/project batteries workbench vault typesense dolt beads postgres; do
    mkdir -p "$home/data/$folder"
  done
  for slot in worker-1 worker-2 worker-3 worker-4 check-1 check-2 check-3 check-4; do
    mkdir -p "$home/data/sandboxes/pool/$slot/tree" "$home/data/sandboxes/pool/$slot/home"
  done
  if has git; then
    for key in user.name user.email; do
      value=$(git config --global --includes "$key") || continue
      git config --file "$home/data/harness/.gitconfig" "$key" "$value"
    done
    ignored=$(git config --global --includes --path core.excludesFile) ||
      ignored=${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore
    if [ -f "$ignored" ]; then cat "$ignored"; fi >"$home/data/shared/gitignore"
    git config --file "$home/data/harness/.gitconfig" core.excludesFile /stack/shared/gitignore
  fi
  if [ "$(id -u)" = 0 ]; then
    find "$home/data" ! -user "${user%:*}" -exec chown -h "$user" {} +
  fi
}

# Which of git's files must be read-only to agents depends on the repository, so Planck says.
write_guards() {
  set --
  for question in --show-toplevel --git-common-dir; do
    part=$(git -c 'safe.directory=*' -C "$workspace" rev-parse --path-format=absolute "$question" 2>/dev/null) ||
      continue
    # Shown a .git, Planck has the whole folder around it mounted, and cannot tell that it is a home.
    top=$part/ && top=${top%%/.git/*}
    if [ -d "$part" ] && ! holds "$workspace" "$part" && ! holds "$top" "$user_home" && ! overlap "$top" "$home"; then
      set -- "$@" --volume "$part:$part"
    fi
  done
  in_image --env HOME=/stack/home --env PLANCK_STACK=/stack --workdir "$workspace" \
    --volume "$home/data/harness:/stack/home" --volume "$home/data/shared:/stack/shared" \
    --volume "$workspace:$workspace" "$@" "planck:$tag" planck stack prepare \
    >"$work/guards.json" && mv "$work/guards.json" "$home/guards.json"
}

up() {
  compose up --detach --no-build --wait --wait-timeout 600 "$@" >&2 && return
  explain_failure
  die "the stack did not start, as said above."
}

# Services that waited for the failed one, or are at their first start, have nothing to say.
explain_failure() {
  containers --all --format '{{.Label "com.docker.compose.service"}} {{.ID}} {{.Status}}' |
    while read -r service id state; do
      restarts=$(docker inspect --format '{{.RestartCount}}' "$id")
      case $restarts/$state in *'(healthy)' | */Created | 0/*'starting)') continue ;; esac
      say "" "$service is not healthy: $state, after $restarts restarts. The end of its log:"
      docker logs --tail 20 "$id" 2>&1 | sed 's/^/  | /' >&2
    done
}

# --- Data

# In a container of its own, since a harness whose database refuses the workspace does not start.
adopt() {
  in_image --env HOME=/stack/home --env PLANCK_STACK=/stack --workdir "$workspace" \
    --volume "$home/data/harness:/stack/home" --volume "$workspace:$workspace" \
    "planck:$tag" planck adopt "$@"
}

# After a restore on another machine the folder is a copy, which Planck gives no state unless told to.
adopt_sessions() {
  adopt --if-needed "$old_workspace" >&2 ||
    die "cannot give $workspace the sessions of $old_workspace, as said above."
}

# Agents' home folder holds only caches, often large, so it is never copied or replaced.
kept_folders() {
  for folder in "$home"/data/*; do
    [ "${folder##*/}" = workbench ] || printf '%s\n' "data/${folder##*/}"
  done
}

# Puts the first folder in place of the data, which goes to the second.
replace_data() {
  [ ! -d "$home/data" ] || mv "$home/data" "$2"
  mv "$1" "$home/data"
  [ ! -d "$2/workbench" ] || mv "$2/workbench" "$home/data/"
}

# A new version migrates what it opens, after which the old one would refuse it.
copy_data() {
  mkdir "$work/copy"
  for folder in $(kept_folders); do
    cp -RPp "$home/$folder" "$work/copy/" || die "cannot copy the data, as said above." "Is the disk full?"
  done
  mv "$work/copy" "$home/data.previous"
}

write_backup() {
  echo 1 >"$home/backup-format"
  members=$(kept_folders)
  [ ! -f "$home/compose.override.yaml" ] || members="compose.override.yaml $members"
  # shellcheck disable=SC2086 # They are names of services' folders.
  if ! { (set -C && COPYFILE_DISABLE=1 tar -czf - -C "$home" backup-format .env $members >"$1.$$.part") &&
    mv "$1.$$.part" "$1"; }; then
    die "cannot write $1, as said above."
  fi
}

unpack_backup() {
  [ -n "$archive" ] || die "restore needs the backup's file."
  [ -f "$archive" ] || die "there is no file $archive."
  step "Checking $archive"
  if ! { gzip -t "$archive" && tar -tzf "$archive" >"$work/members"; } 2>/dev/null; then
    die "$archive is damaged, or is no backup. Nothing was changed."
  fi
  if LC_ALL=C grep -Eqv '^(backup-format$|\.env$|compose\.override\.yaml$|data/)' "$work/members" ||
    LC_ALL=C grep -Eq '(^|/)\.\.(/|$)' "$work/members" || ! grep -qx '\.env' "$work/members" ||
    ! grep -qx backup-format "$work/members" || ! grep -q '^data/harness/' "$work/members"; then
    die "$archive is not a backup of Planck's stack. Nothing was changed."
  fi
  mkdir "$work/backup"
  tar -xpzf "$archive" -C "$work/backup" || die "cannot unpack $archive. Nothing was changed."
  [ "$(cat "$work/backup/backup-format")" = 1 ] ||
    die "$archive is from a newer Planck. Nothing was changed." "Upgrade, then restore it."
}

restore_data() {
  if [ -d "$home/data" ]; then
    mkdir -p "$home/backups"
    backup=$home/backups/before-restore-$(date -u +%Y%m%d-%H%M%S).tar.gz
    write_backup "$backup"
    say "The data as it was is in $backup"
  fi
  undo=roll_back
  replace_data "$work/backup/data" "$home/data.previous"
}

# --- Commands

is_installed() { [ -f "$release/compose.yaml" ]; }

need_installation() {
  is_installed || die "Planck is not installed in $home." \
    "Run install_docker.sh, or set PLANCK_HOME to where it is."
}

write_launcher() {
  cat >"$work/launcher" <<LAUNCHER
#!/bin/sh
export PLANCK_HOME=$(shell_quoted "$home")
exec sh "\$PLANCK_HOME/releases/$tag/install_docker.sh" "\${@:-help}"
LAUNCHER
  chmod 700 "$work/launcher"
  mv "$work/launcher" "$home/planck-stack"
}

# Goes from the stack as it is to the staged settings, or on any failure back again.
switch_over() {
  pull_images
  env_file=$home/.env
  load_settings
  was_running=$(running_services)
  delete "$home/data.previous"
  if [ -d "$home/data" ] && { [ "$action" != start ] || ! cmp -s "$env_file" "$work/env"; }; then
    cp "$env_file" "$work/previous.env"
    if [ "$action" != start ] || [ -n "$moved" ]; then
      undo=resume
      [ -z "$was_running" ] || step "Stopping the stack"
      ! is_installed || take_down
      [ "$action" = restore ] || copy_data
    fi
  fi
  [ "$action" != restore ] || restore_data
  undo=roll_back
  mv "$work/env" "$env_file"
  load_settings
  [ -f "$work/previous.env" ] || write_launcher
  bring_up
  undo=:
  write_launcher
  delete "$home/data.previous"
  prune_releases "$tag"
  announce
}

bring_up() {
  step "Starting the services, and waiting until all are healthy"
  make_folders
  case $action/$moved/$new_workspace in */yes/* | restore//) [ -z "$old_workspace" ] || adopt_sessions ;; esac
  write_guards || die "cannot prepare $workspace, as said above."
  case $postgres in
    --no-postgres) compose --profile postgres rm --stop --force postgres >&2 ;;
    --postgres)
      compose stop harness >&2
      up postgres
      compose run --rm --no-deps -T harness planck database copy --if-needed >&2 ||
        die "cannot copy the conversations to PostgreSQL, as said above." ;;
  esac
  up --remove-orphans
}

announce() {
  launcher=$home/planck-stack
  ! matches "$launcher" '[^A-Za-z0-9_./-]' || launcher=$(shell_quoted "$launcher")
  say "" "Planck is running." "  Workspace  $workspace" "  Data       $home" \
    "  Commands   $launcher status, logs, stop, backup, help"
  case "$bind $url" in
    127.* | '::1 '* | *' https:'*) ;;
    *) say "  Over plain HTTP, others on your network can read the key. Put TLS or a VPN in front." ;;
  esac
  say "" "Open this link, and keep it to yourself:"
  compose exec -T harness planck login-link
}

# Sets $checkout, or hands over to the installer that belongs with the source.
find_source() {
  checkout=$(dirname "$(real_path "$0")")
  if [ -z "$repository" ] || [ "$checkout" = "$home/source" ]; then
    case $0 in *install_docker.sh) [ ! -f "$checkout/Cargo.toml" ] || return 0 ;; esac
  fi
  repository=${repository:-$(setting PLANCK_REPOSITORY)}
  checkout=$(setting PLANCK_SOURCE)
  if [ -n "$repository" ]; then
    has git || die "git is needed, to clone Planck." "Install it: https://git-scm.com/downloads"
    step "Cloning Planck"
    (umask 022 && git clone --quiet --depth 1 --no-local --config core.autocrlf=false -- "$repository" "$work/source") ||
      die "cannot clone the repository, as said above." "Check the address after --repository."
    [ -f "$work/source/install_docker.sh" ] || die "that repository is not Planck's: it has no installer."
    checkout=$home/source
    delete "$checkout"
    mv "$work/source" "$checkout"
  elif [ ! -f "$checkout/install_docker.sh" ]; then
    die "there is no checkout of Planck to build${checkout:+ in $checkout}." \
      "Run install_docker.sh from one, or name a repository: ... | sh -s -- --repository URL"
  fi
  umask "$user_umask"
  PLANCK_HOME=$home exec sh "$checkout/install_docker.sh" "$action" "$@"
}

remember_source() {
  if [ "$checkout" = "$home/source" ]; then
    [ ! -d "$repository" ] || repository=$(real_path "$repository")
    save PLANCK_REPOSITORY "${repository:-$saved_repository}"
    save PLANCK_SOURCE ''
  else
    save PLANCK_REPOSITORY ''
    save PLANCK_SOURCE "$checkout"
  fi
}

# Install, start and restore differ only in where the settings, the release and the data come from.
deploy() {
  parse_options "$@"
  check_docker
  [ "$action" != start ] || need_installation
  claim_home
  # An installer was killed halfway through `replace_data`.
  [ -d "$home/data" ] || [ ! -d "$home/data.previous" ] || mv "$home/data.previous" "$home/data"
  if [ -d "$home/data" ] && [ ! -f "$env_file" ]; then
    die "$home has data but no .env, whose secrets open it." "Put that file back, or move the data away."
  fi
  checkout=
  if [ "$action" = install ] || [ -n "$repository" ] || ! is_installed; then find_source "$@"; fi
  saved_repository=$(setting PLANCK_REPOSITORY)
  if [ "$action" = restore ]; then stage_backup; else stage_env "$env_file"; fi
  [ -z "$checkout" ] || remember_source
  apply_options
  if [ -n "$checkout" ]; then build_release; else generate_secrets; fi
  switch_over
}

# The backup's settings, but for those that say what is installed here.
stage_backup() {
  unpack_backup
  saved_source=$(setting PLANCK_SOURCE)
  stage_env "$work/backup/.env"
  save COMPOSE_PROJECT_NAME "$project"
  save PLANCK_TAG "$tag"
  save PLANCK_SOURCE "$saved_source"
  save PLANCK_REPOSITORY "$saved_repository"
  theirs=$work/backup/compose.override.yaml ours=$home/compose.override.yaml
  if [ ! -f "$theirs" ] || cmp -s "$theirs" "$ours"; then return; fi
  if is_installed || [ -f "$ours" ]; then
    ours=$ours.restored
    say "The backup's compose.override.yaml differs, and is not used. It is in $ours"
  fi
  cp "$theirs" "$ours"
}

back_up() {
  [ $# -le 1 ] || die "backup takes one file."
  case ${1-} in -*) die "backup takes a file, and no option." ;; esac
  claim_home
  backup=$(real_path "${1:-$home/backups}")
  [ $# = 1 ] || mkdir -p "$backup"
  [ ! -d "$backup" ] || backup=$backup/planck-$(date -u +%Y%m%d-%H%M%S).tar.gz
  if holds "$workspace" "$backup" || holds "$home/data" "$backup"; then
    die "$backup is where agents or services could read its secrets." "Name a file elsewhere."
  fi
  [ ! -e "$backup" ] || die "$backup exists." "Name another file."
  [ -w "$(dirname "$backup")" ] || die "cannot write in $(dirname "$backup")." "Name a file elsewhere."
  for folder in $(kept_folders); do
    [ ! -L "$home/$folder" ] || die "$home/$folder is a link, and a backup would lack what it leads to." \
      "Put the folder itself there. For another disk, move all of PLANCK_HOME."
  done
  was_running=$(running_services)
  undo=resume
  step "Stopping the stack, so that the copy is consistent"
  compose stop >&2
  write_backup "$backup"
  undo=:
  printf '%s\n' "$backup"
  resume
}

uninstall() {
  case $* in '' | --purge) ;; *) die "uninstall takes only --purge." ;; esac
  [ -e "$home/.planck-stack" ] || need_installation
  claim_home
  # By label, so that it works even if Compose refuses the files.
  label=label=com.docker.compose.project=$project
  for id in $(containers --all --quiet); do
    docker stop "$id" >/dev/null && docker rm --volumes "$id" >/dev/null &
  done
  wait
  for id in $(docker network ls --quiet --filter "$label"); do docker network rm "$id" >/dev/null; done
  for id in $(docker volume ls --quiet --filter "$label"); do
    case $id$* in *-socket | *--purge) docker volume rm "$id" >/dev/null ;; esac
  done
  prune_releases ''
  (cd "$home" && delete releases source guards.json planck-stack)
  if [ $# = 0 ]; then
    say "Planck is removed. Its data and secrets stay in $home, where a new install finds them."
    return
  fi
  (cd "$home" && delete data data.previous data.failed .env compose.override.yaml* backup-format)
  delete "$work" "$home/lock" "$home/.planck-stack"
  rmdir "$home/backups" "$home" 2>/dev/null || rmdir "$home" 2>/dev/null ||
    say "Backups, and files that you put there, stay in $home."
  say "Planck and its data are removed. The workspace is as you left it."
}

status() {
  services=$(compose config --services | sort)
  states=$(containers --all --format '{{.Label "com.docker.compose.service"}} {{.Status}}')
  result=0
  for service in $services; do
    state=$(printf '%s\n' "$states" | sed -n "s/^$service //p")
    printf '%-10s %s\n' "$service" "${state:-Not started}"
    case $state in Up*'(healthy)') ;; Up*\(*) result=1 ;; Up*) ;; *) result=1 ;; esac
  done
  printf '\n%-10s %s\n%-10s %s\n' Address "$url" Workspace "$workspace"
  return $result
}

run_planck() {
  running_services | grep -qx harness || die "Planck is not running." "Run: planck-stack start"
  if [ -t 0 ] && [ -t 1 ] && { [ "$1" != mcp ] || [ "${2-}" = login ]; }; then
    compose exec harness planck "$@"
  elif [ -t 0 ] && [ "$1" = run ] && ! matches "$*" ' -( |$)'; then
    # Docker would turn the terminal into a pipe, which `run` waits for.
    compose exec -T harness planck "$@" </dev/null
  else
    compose exec -T harness planck "$@"
  fi
}

main() {
  action=install undo=: was_running='' archive='' repository='' postgres='' moved='' backup=''
  new_workspace='' new_port='' new_bind='' new_url='' has_new_url=''
  case ${1-} in '' | -*) ;; *) action=$1 && shift ;; esac
  case $action in upgrade) action=install ;; help) usage && return ;; esac
  case $action/${1-} in install/-h | install/--help | start/--help | restore/--help) usage && return ;; esac
  [ -n "${HOME-}" ] || die "HOME is not set."
  unset CDPATH
  user_umask=$(umask)
  umask 077
  user_home=$(real_path "$HOME")
  home=$(real_path "${PLANCK_HOME:-$HOME/planck-stack}")
  work=$home/work
  env_file=$home/.env
  load_settings
  case $action in
    install | start | restore) deploy "$@" </dev/null ;;
    uninstall) check_docker && uninstall "$@" </dev/null ;;
    status | logs | stop | backup | compose | doctor | run | login-link | secret | credential | \
      trust | proposals | board | review | forge | autopilot | undo | schedule | database | adopt | mcp)
      check_docker </dev/null
      need_installation
      operate "$@" ;;
    *) die "there is no command $action." "--help lists them." ;;
  esac
}

operate() {
  case $action in
    status) status </dev/null ;;
    logs) compose logs --tail 200 "$@" </dev/null ;;
    stop) claim_home && compose stop "$@" </dev/null ;;
    backup) back_up "$@" </dev/null ;;
    compose) compose "$@" ;;
    adopt) adopt "$@" </dev/null ;;
    *) run_planck "$action" "$@" ;;
  esac
}

main "$@"
}
