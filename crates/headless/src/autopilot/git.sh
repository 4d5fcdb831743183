# shellcheck shell=sh
# Autopilot's git operations, which run in the workbench. The harness appends the name of one.
# Its data is in the variables below, and its answers are lines of the form `planck:key=value`.
# Each operation may be killed at any point, and run again.
#
#   AP_BRANCH  the integration branch    AP_NAME     a work tree, under .worktrees
#   AP_OWN     the bead's branch         AP_HOLDER   who has the bead
#   AP_BASE, AP_COMMIT  a range          AP_MESSAGE  a commit message
set -eu
export LC_ALL=C
ignored=

say() { printf 'planck:%s=%s\n' "$1" "$2"; }
refuse() { printf '%s\n' "$*"; exit 1; }

# The user's hooks, signing and housekeeping are for the user's own commits.
git() {
    command git --literal-pathspecs -c core.hooksPath=/dev/null -c core.fsmonitor=false \
        -c core.quotePath=false -c core.safecrlf=false -c core.filesRefLockTimeout=2000 \
        -c commit.gpgSign=false -c merge.verifySignatures=false -c merge.autoStash=false \
        -c rerere.enabled=false -c gc.auto=0 -c maintenance.auto=false \
        -c worktree.useRelativePaths=false ${ignored:+-c} ${ignored:+"core.excludesFile=$ignored"} "$@"
}

# For commands with -z: git would otherwise put some names in quotes.
names() { git "$@" | tr '\0' '\n'; }
except() { touch "$admin/$1" && { grep -Fxvf "$admin/$1" || true; }; }

locate() {
    common=$(git rev-parse --git-common-dir)
    common=$(cd "$common" && pwd -P)
    prefix=$(git rev-parse --show-prefix)
    integration=refs/heads/$AP_BRANCH
    tree=$(pwd -P)/.worktrees/${AP_NAME:-}
    own=refs/heads/${AP_OWN:-}
    # The state of the integration branch that the bead last took in.
    footing=refs/planck/footing/${AP_OWN:-}
    admin=$common/worktrees/${AP_NAME:-}
    if [ -z "$(git config user.name)" ] || [ -z "$(git config user.email)" ]; then
        export GIT_AUTHOR_NAME=Planck GIT_AUTHOR_EMAIL=planck@localhost
        export GIT_COMMITTER_NAME=Planck GIT_COMMITTER_EMAIL=planck@localhost
    fi
}

exists() { git rev-parse --quiet --verify "$1^{commit}" >/dev/null; }
is_in() { git merge-base --is-ancestor "$1" "$2"; }

# A lock that outlasts git's wait was left by a git that was killed.
move() {
    git update-ref "$@" 2>/dev/null && return
    for ref; do case $ref in refs/*) rm -f "$common/$ref.lock" ;; esac; done
    git update-ref "$@"
}

refuse_if_checked_out() {
    at=$(git for-each-ref --format='%(worktreepath)' "$1")
    [ -z "$at" ] || refuse "the branch ${1#refs/heads/} is checked out in $at; switch away from it there"
}

# By name, so that a damaged work tree can never lead git to the user's own.
enter() {
    cd "$tree" || exit
    export GIT_DIR="$admin" GIT_WORK_TREE="$tree"
    ignored=$admin/planck-ready
    rm -f "$admin/index.lock" "$admin/HEAD.lock" "$admin/ORIG_HEAD.lock" "$admin/AUTO_MERGE.lock"
}

is_ready() { [ -f "$admin/planck-ready" ] && [ -d "$tree" ] && [ ! -L "$tree" ]; }
is_ours() { [ "$(cat "$admin/planck-holder" 2>/dev/null)" = "$AP_HOLDER" ]; }
require_tree() { locate; { is_ready && is_ours; } || refuse "the bead's work tree is gone"; }

# Never by `git worktree prune`, which would take the work trees that it cannot see here for gone.
remove_tree() {
    [ ! -L .worktrees ] || refuse ".worktrees is a link; make it a folder"
    rm -f "$admin/planck-ready"
    rm -rf "$tree" 2>/dev/null || { chmod -R u+w "$tree" && rm -rf "$tree"; }
    rm -rf "$admin"
}

add_tree() {
    mkdir -p .worktrees
    [ -e .worktrees/.gitignore ] || [ -L .worktrees/.gitignore ] || echo '*' >.worktrees/.gitignore
    git worktree add --quiet "$tree" "$@"
}

say_root() {
    mkdir -p "$tree/$prefix"
    say root "$(cd "$tree/$prefix" && pwd -P)"
}

# The commit at which the bead's own work begins.
fork() {
    if exists "$footing"; then git merge-base "$own" "$integration" "$footing"; else git merge-base "$own" "$integration"; fi
}

has_work() { exists "$own" && [ "$(fork)" != "$(git rev-parse "$own")" ]; }

# Commits all that is in the work tree, on the bead's branch whichever the worker has left it on.
save() {
    if [ "$(git symbolic-ref --quiet HEAD)" != "$own" ]; then
        move "$own" "$(git rev-parse HEAD)"
        git symbolic-ref HEAD "$own"
    fi
    rm -f "$common/$own.lock"
    git add --all
    # The worker may have staged what set-up supplied.
    if [ -s "$admin/planck-unwanted" ]; then
        names ls-tree -r -z --name-only "$integration" >"$admin/planck-tracked"
        names ls-files -z --cached --ignored --exclude-from="$admin/planck-unwanted" | except planck-tracked |
            tr '\n' '\0' | git update-index -z --force-remove --stdin
    fi
    if [ -f "$admin/MERGE_HEAD" ] || ! git diff-index --cached --quiet HEAD --; then
        git commit --quiet --no-verify --allow-empty --cleanup=whitespace --message "$AP_MESSAGE"
    fi
}

describe() {
    say base "$1"
    say commit "$(git rev-parse "$2")"
    say summary "$(git diff-tree -r --numstat "$1" "$2" |
        awk '{ plus += $1; minus += $2 } END { printf "%d file%s, +%d -%d", NR, NR == 1 ? "" : "s", plus, minus }')"
}

open_tree() {
    locate
    refuse_if_checked_out "$integration"
    if is_ready; then
        say reused yes
    else
        remove_tree
        if has_work; then
            say resumed yes
        else
            refuse_if_checked_out "$own"
            move "$own" "$integration"
            move "$footing" "$own"
        fi
        rm -f "$common/$own.lock"
        add_tree "$AP_OWN"
    fi
    printf %s "$AP_HOLDER" >"$admin/planck-holder"
    say_root
}

untracked() { names ls-files -z --others --directory; }
ignored_files() { names ls-files -z --others --ignored --exclude-standard --directory --no-empty-directory; }

# Nothing that the set-up command has done is ever committed.
seal_tree() {
    locate
    users=$(git config --path core.excludesFile || echo "${HOME:-}/.config/git/ignore")
    enter
    git reset --quiet
    git reset --quiet --hard
    untracked | except planck-earlier >"$admin/planck-supplied"
    ignored=$admin/planck-draft
    { cat "$users" 2>/dev/null || true; echo; } >"$ignored"
    names ls-files -z --others --exclude-standard | sed 's/[][*?\\ ]/\\&/g; s|^|/|' | tee "$admin/planck-unwanted" >>"$ignored"
    ignored_files >"$admin/planck-ignored"
    # Or `git worktree prune` would disown it, where the workspace has another path.
    echo "Autopilot works here" >"$admin/locked"
    mv "$ignored" "$admin/planck-ready"
}

# Takes back the last check and its set-up, all but the ignored files that the check has built.
reuse_for_check() {
    rm "$admin/planck-ready" && enter || return
    while IFS= read -r name; do
        git clean --quiet --force --force -d -x -- "$name" || return
    done <"$admin/planck-supplied"
    git checkout --quiet --force --detach "$AP_COMMIT" && git clean --quiet --force --force -d
}

# A work tree that has the commit, and none of the files that a worker has beside it.
open_check() {
    locate
    if ! { is_ready && (reuse_for_check) >/dev/null 2>&1; }; then
        remove_tree
        add_tree --detach "$AP_COMMIT"
    fi
    (enter; untracked >"$admin/planck-earlier")
    say_root
}

remove_check() {
    locate
    remove_tree
}

# What the worker has made that git ignores.
left_out() {
    require_tree
    enter
    found=$(ignored_files | except planck-ignored | head -n 20)
    [ -z "$found" ] || { say ignored yes; printf '%s\n' "$found"; }
}

left_out_once() {
    locate
    [ -e "$admin/planck-told" ] || { left_out; touch "$admin/planck-told"; }
}

# A line of equals signs may underline a heading, so it counts only in a file that had a conflict.
marked_files() {
    git diff-tree -r -p -U0 --text "$1" HEAD | CONFLICTS="$admin/planck-conflicts" awk '
        BEGIN { while ((getline name < ENVIRON["CONFLICTS"]) > 0) conflicted[name] = 1 }
        /^\+\+\+ "?b\// { file = $0; sub(/^\+\+\+ "?b\//, "", file); sub(/\t$/, "", file) }
        /^\+(<<<<<<<+|>>>>>>>+) / || (file in conflicted) && /^\+(=======\r?$|\|\|\|\|\|\|\| )/ {
            if (!seen[file]++) print file
        }'
}

# Repositories inside the work tree, and submodules that were written to. No commit holds their files.
nested() {
    git ls-files --others --exclude-standard | sed -n 's|/"\{0,1\}$||p'
    git ls-files --stage | sed -n 's/^160000 [^ ]* ..//p' | while IFS= read -r folder; do
        find "./$folder" -name .git -prune -o -type f -newer "$admin/planck-ready" -print 2>/dev/null | head -n 5
    done
}

in_conflict() { names diff-files -z --name-only --diff-filter=U | uniq; }

# The files in conflict that have no markers, as binary and deleted ones and links, each after its checksum.
unmarked() {
    in_conflict | while IFS= read -r file; do
        if [ -L "$file" ]; then
            printf '%s %s\n' "$(readlink "./$file" | git hash-object --stdin)" "$file"
        elif [ -f "$file" ] && ! grep -q '^<<<<<<<<* ' "./$file"; then
            printf '%s %s\n' "$(git hash-object -- "$file")" "$file"
        fi
    done
}

# Those that the worker has neither changed nor staged. To commit them would undo the other side.
undecided() {
    [ ! -s "$admin/planck-unmarked" ] || unmarked | grep -Fxf "$admin/planck-unmarked" | cut -d ' ' -f 2-
}

# The bead's branch, if the worker has checked out a commit that lacks some of it.
astray() { ! exists "$own" || is_in "$own" HEAD 2>/dev/null || echo "$AP_OWN"; }

stashed() { git stash list | grep -F "n $AP_OWN: " || true; }

# Makes the footing the integration branch as it is now. If commits have been dropped from that, the
# footing reverts them, or the bead would bring them back as its own.
renew_footing() {
    if exists "$footing" && ! is_in "$footing" "$tip"; then
        reverted=$(git commit-tree --no-gpg-sign -p "$tip" -p "$footing" -m "Follow $AP_BRANCH" "$tip^{tree}")
        move "$footing" "$reverted"
    else
        move "$footing" "$tip"
    fi
}

# Leaves the bead's work in its work tree, as one commit on top of the integration branch.
stage() {
    require_tree
    enter
    for obstacle in astray stashed nested undecided; do
        found=$($obstacle)
        [ -z "$found" ] || { say "$obstacle" yes; printf '%s\n' "$found"; return; }
    done
    save
    tip=$(git rev-parse --verify "$integration")
    base=$(fork)
    marked=$(marked_files "$base")
    [ -z "$marked" ] || { say marked yes; echo "$marked"; return; }
    renew_footing
    if ! said=$(git merge --quiet --ff --no-edit "$footing" 2>&1); then
        conflicts=$(in_conflict)
        [ -n "$conflicts" ] || refuse "$said"
        printf '%s\n' "$conflicts" | tee -a "$admin/planck-conflicts"
        unmarked >"$admin/planck-unmarked"
        say conflict yes
        return
    fi
    guarded=$(git diff-tree -r --name-only "$tip" HEAD -- "$prefix.planck")
    [ -z "$guarded" ] || { say guarded yes; echo "$guarded"; return; }
    if git diff-tree --quiet -r "$tip" HEAD; then
        move "$own" "$tip"
    else
        squashed=$(git commit-tree --no-gpg-sign -p "$tip" -m "$AP_MESSAGE" 'HEAD^{tree}')
        move "$own" "$squashed"
    fi
    move "$footing" "$tip"
    describe "$tip" HEAD
}

publish() {
    require_tree
    refuse_if_checked_out "$integration"
    now=$(git rev-parse --verify "$integration")
    [ "$now" != "$AP_COMMIT" ] || return 0
    [ "$now" = "$AP_BASE" ] || { say moved yes; return; }
    move "$integration" "$AP_COMMIT" "$AP_BASE"
}

# Removes the work tree. Work that has not landed stays on the bead's branch, or if no commit can
# hold it, in the work tree.
put_away() {
    locate
    [ ! -f "$admin/planck-holder" ] || is_ours || return 0
    if ! is_ready; then
        remove_tree
    elif [ -z "$(enter; astray; nested; undecided)" ]; then
        (enter; save)
        remove_tree
    fi
    if has_work; then
        describe "$(fork)" "$own"
    elif [ ! -d "$tree" ] && [ -z "$(git for-each-ref --format='%(worktreepath)' "$own")" ]; then
        move -d "$own"
        move -d "$footing"
    fi
}
