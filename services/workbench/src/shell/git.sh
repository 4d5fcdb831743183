#!/bin/sh
# Stands first on the PATH of commands, as `git`, where a repository's configuration is read-only.
#
# A git command that may change what a branch tracks runs with GIT_COMMON_DIR set to a folder that
# has a copy of the configuration, and links to all else. The harness is then asked to repeat the
# change in the real file. It trusts nothing that this script says.

own=${0%/bin/git}
git=$own/real/git

# `options` gets references to the arguments before the subcommand, for `eval`.
options='' count=0 is_value='' subcommand=''
for word; do
  count=$((count + 1))
  case $is_value$word in
    -C | -c | --git-dir | --work-tree | --namespace | --config-env) is_value=yes ;;
    "$word") case $word in -*) ;; *) subcommand=$word && break ;; esac ;;
    *) is_value='' ;;
  esac
  options="$options \"\${$count}\""
done

case "$subcommand: $*" in
  branch:* | checkout:* | switch:* | push:* | worktree:*' add '* | config:*' branch.'*) ;;
  fetch:*--set-upstream* | pull:*--set-upstream*) ;;
  *) exec "$git" "$@" ;;
esac

query='rev-parse --path-format=absolute --git-dir --git-common-dir --git-path hooks'
paths=$(eval "\"\$git\" $options $query" 2>/dev/null)
newline='
'
git_dir=${paths%%"$newline"*} paths=${paths#*"$newline"}
common=${paths%%"$newline"*} hooks=${paths#*"$newline"}
if [ ! -f "$common/config" ] || [ -w "$common/config" ] || ! copy=$(mktemp -d "$own/XXXXXX"); then
  exec "$git" "$@"
fi
trap 'rm -rf "$copy"' EXIT
trap 'exit 143' HUP INT TERM

[ "$subcommand" != worktree ] || mkdir -p "$common/worktrees"
mkdir "$copy/git" "$copy/hooks"
ln -s "$common"/* "$copy/git"
rm -f "$copy/git/config" "$copy/git/config.lock" "$copy/git/HEAD"
# A fetch may make this file, without which its commits would seem to lack their parents.
[ -L "$copy/git/shallow" ] || ln -s "$common/shallow" "$copy/git"
# Git takes the copy for another work tree, which must not seem to hold the branch that this one
# bisects or rebases.
case $subcommand in
  checkout | switch) [ "$git_dir" != "$common" ] || rm -f "$copy"/git/BISECT_* "$copy"/git/rebase-* ;;
esac
ln -s "$common" "$copy/real"
# Git takes this for the main work tree's HEAD, and would not follow a link.
read -r head <"$common/HEAD"
printf '%s\n' "$head" >"$copy/git/HEAD"
{
  # An included file is found from the one that names it.
  sed -E 's|^([[:space:]]*path[[:space:]]*=[[:space:]]*"?)([^/~" ])|\1../real/\2|' "$common/config"
  # Housekeeping would outlive the copy.
  printf '\n[gc]\nauto = 0\n[maintenance]\nauto = false\n[core]\nhooksPath = "%s"\n' "$copy/hooks"
} >"$copy/git/config"
# A hook may use other repositories, so it must not inherit the variable.
for hook in "$hooks"/*; do
  case $hook in *.sample) ;; *) [ ! -x "$hook" ] || ln -s "$own/hook" "$copy/hooks/${hook##*/}" ;; esac
done
settings() { "$git" config --file "$copy/git/config" --list --null; }
settings >"$copy/before"

GIT_COMMON_DIR=$copy/git PLANCK_GIT_HOOKS=$hooks "$git" "$@"
status=$?

# A fetch that completes the history removes only the link.
case $subcommand:$status in
  fetch:0 | pull:0) [ -L "$copy/git/shallow" ] || [ ! -s "$copy/before" ] || rm -f "$common/shallow" ;;
esac
# Keep whatever else git has added, such as the first files of Git LFS.
for entry in "$copy"/git/*; do
  [ -L "$entry" ] || [ -e "$common/${entry##*/}" ] || mv "$entry" "$common"
done
# A new work tree names its git folder by way of the copy.
for entry in "$common"/worktrees/*; do
  [ "$subcommand" = worktree ] || break
  if { read -r file <"$entry/gitdir" && grep -qF "$copy/" "$file"; } 2>/dev/null; then
    printf 'gitdir: %s\n' "$entry" >"$file"
  fi
done
read -r renamed <"$copy/git/HEAD"
[ "$renamed" = "$head" ] || "$git" --git-dir="$common" symbolic-ref HEAD "${renamed#ref: }"
settings >"$copy/after"
if ! cmp -s "$copy/before" "$copy/after"; then
  printf '%s/config' "$common" >"$copy/path"
  mkfifo "$copy/answer"
  exec 3<>"$copy/answer"
  printf '%s\n' "${copy##*/}" >"$own/requests"
  read -r refusal <&3
  if [ -n "$refusal" ]; then
    printf "error: Planck did not save this in git's configuration: %s\n" "$refusal" >&2
    status=1
  fi
fi
exit "$status"
