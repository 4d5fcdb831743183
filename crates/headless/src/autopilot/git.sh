# shellcheck shell=sh
# Autopilot's git operations, which run in the workbench. The harness appends the name of one.
# Its data is in the variables below, and its answers are lines of the form `planck:key=value`.
# Each operation may be killed at any point, and run again.
#
#   AP_BRANCH  the integration branch    AP_NAME     the bead's work tree, under .worktrees
#   AP_OWN     the bead's branch         AP_HOLDER   who has the bead
#   AP_BASE, AP_COMMIT  a range          AP_MESSAGE  a commit message
set -eu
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

locate() {
    common=$(git rev-parse --git-common-dir)
    common=$(cd "$common" && pwd -P)
    prefix=$(git rev-parse --show-prefix)
    integration=refs/heads/$AP_BRANCH
    # The user's commit that it was last started from.
    origin=refs/planck/origin/$AP_BRANCH
    tree=$(pwd -P)/.worktrees/${AP_NAME:-}
    own=refs/heads/${AP_OWN:-}
    admin=$common/worktrees/${AP_NAME:-}
    if [ -z "$(git config user.name)" ] || [ -z "$(git config user.email)" ]; then
        export GIT_AUTHOR_NAME=Planck GIT_AUTHOR_EMAIL=planck@localhost
        export GIT_COMMITTER_NAME=Planck GIT_COMMITTER_EMAIL=planck@localhost
    fi
}

exists() { git rev-parse --quiet --verify "$1^{commit}" >/dev/null; }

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
    cd "$tree"
    export GIT_DIR="$admin" GIT_WORK_TREE="$tree"
    ignored=$admin/planck-ready
    rm -f "$admin/index.lock" "$admin/HEAD.lock" "$admin/ORIG_HEAD.lock" "$admin/AUTO_MERGE.lock"
}

is_ready() { [ -f "$admin/planck-ready" ] && [ -d "$tree" ]; }
is_ours() { [ "$(cat "$admin/planck-holder" 2>/dev/null)" = "$AP_HOLDER" ]; }

# Never by `git worktree prune`, which would take the work trees that it cannot see here for gone.
remove_tree() {
    [ ! -L .worktrees ] || refuse ".worktrees is a link; make it a folder"
    rm -f "$admin/planck-ready"
    rm -rf "$tree" 2>/dev/null || { chmod -R u+w "$tree" && rm -rf "$tree"; }
    rm -rf "$admin"
}

# Commits all that is in the work tree, on the bead's branch whichever the worker has left it on.
save() {
    if [ "$(git symbolic-ref --quiet HEAD)" != "$own" ]; then
        move "$own" "$(git rev-parse HEAD)"
        git symbolic-ref HEAD "$own"
    fi
    rm -f "$common/$own.lock"
    git add --all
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

is_unused() { exists "$origin" && git merge-base --is-ancestor "$integration" "$origin"; }

# Whether beads can have work trees here.
survey() {
    (unset -f git && command -v git >/dev/null) || { say plain "git is not installed"; return; }
    locate
    git check-ref-format "$integration" || refuse "\`$AP_BRANCH\` cannot be the name of a branch"
    start=$integration
    exists "$start" || start=HEAD
    exists "$start" || { say plain "the repository has no commit yet"; return; }
    git cat-file -e "$start:$prefix" 2>/dev/null || git cat-file -e "HEAD:$prefix" 2>/dev/null ||
        { say plain "no file of this folder is committed"; return; }
    refuse_if_checked_out "$integration"
    if ! exists "$integration"; then
        move "$integration" HEAD ""
    elif exists HEAD && { git merge-base --is-ancestor "$integration" HEAD || is_unused; }; then
        move "$integration" HEAD "$(git rev-parse "$integration")"
    else
        return 0
    fi
    move "$origin" "$integration"
}

open_tree() {
    locate
    refuse_if_checked_out "$integration"
    if is_ready; then
        say reused yes
    else
        remove_tree
        mkdir -p .worktrees
        [ -e .worktrees/.gitignore ] || [ -L .worktrees/.gitignore ] || echo '*' >.worktrees/.gitignore
        if exists "$own" && ! git merge-base --is-ancestor "$own" "$integration"; then
            say resumed yes
        else
            refuse_if_checked_out "$own"
            move "$own" "$integration"
        fi
        rm -f "$common/$own.lock"
        git worktree add --quiet "$tree" "$AP_OWN"
    fi
    printf %s "$AP_HOLDER" >"$admin/planck-holder"
    mkdir -p "$tree/$prefix"
    say root "$(cd "$tree/$prefix" && pwd -P)"
}

# What the set-up command has supplied is never committed, ignored or not.
seal_tree() {
    locate
    users=$(git config --path core.excludesFile || echo "${HOME:-}/.config/git/ignore")
    {
        cat "$users" 2>/dev/null || true
        echo
        git -C "$tree" ls-files --others --exclude-standard | sed 's/[][*?\\ ]/\\&/g; s|^|/|'
    } >"$admin/planck-draft"
    mv "$admin/planck-draft" "$admin/planck-ready"
}

# A line of equals signs may underline a heading, so it counts only in a file that had a conflict.
marked_files() {
    git diff-tree -r -p -U0 "$1" HEAD | CONFLICTS="$admin/planck-conflicts" awk '
        BEGIN { while ((getline name < ENVIRON["CONFLICTS"]) > 0) conflicted[name] = 1 }
        /^\+\+\+ "?b\// { file = $0; sub(/^\+\+\+ "?b\//, "", file); sub(/\t$/, "", file) }
        /^\+(<<<<<<<|>>>>>>>) / || (file in conflicted) && /^\+(=======\r?$|\|\|\|\|\|\|\| )/ {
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

# The files in conflict that have no markers, as binary and deleted ones, each after its checksum.
unmarked() {
    git diff-files --name-only --diff-filter=U | uniq | while IFS= read -r file; do
        [ ! -f "$file" ] || grep -q '^<<<<<<< ' "./$file" || printf '%s %s\n' "$(git hash-object -- "$file")" "$file"
    done
}

# Those that the worker has neither changed nor staged. To commit them would undo the other side.
undecided() {
    [ ! -s "$admin/planck-unmarked" ] || unmarked | grep -Fxf "$admin/planck-unmarked" | cut -d ' ' -f 2-
}

# Leaves the bead's work in its work tree, as one commit on top of the integration branch.
stage() {
    locate
    { is_ready && is_ours; } || refuse "the bead's work tree is gone"
    enter
    found=$(nested)
    [ -z "$found" ] || { say nested yes; echo "$found"; return; }
    found=$(undecided)
    [ -z "$found" ] || { say undecided yes; echo "$found"; return; }
    save
    tip=$(git rev-parse --verify "$integration")
    base=$(git merge-base "$tip" HEAD)
    marked=$(marked_files "$base")
    [ -z "$marked" ] || { say marked yes; echo "$marked"; return; }
    if ! said=$(git merge --quiet --ff --no-edit "$integration" 2>&1); then
        conflicts=$(git diff-files --name-only --diff-filter=U | uniq)
        [ -n "$conflicts" ] || refuse "$said"
        echo "$conflicts" | tee -a "$admin/planck-conflicts"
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
    describe "$tip" HEAD
}

# What a check has left behind is no work.
tidy() {
    locate
    { is_ready && is_ours; } || refuse "the bead's work tree is gone"
    (enter; git reset --quiet --hard; git clean --quiet --force -d)
}

publish() {
    tidy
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
    if is_ready; then
        [ -z "$(enter; nested; undecided)" ] || return 0
        (enter; save)
    fi
    remove_tree
    exists "$own" || return 0
    if git merge-base --is-ancestor "$own" "$integration"; then
        [ -n "$(git for-each-ref --format='%(worktreepath)' "$own")" ] || move -d "$own"
    else
        describe "$(git merge-base "$own" "$integration")" "$own"
    fi
}

show_diff() {
    say diff follows
    git diff-tree -r -p -M --end-of-options "$AP_BASE" "$AP_COMMIT"
}

status() {
    locate
    exists "$integration" && exists HEAD || return 0
    say ahead "$(git rev-list --count "HEAD..$integration")"
    say target "$(git symbolic-ref --quiet --short HEAD)"
}

# Git gives up halfway at a file that it cannot write, and leaves the others changed.
refuse_if_unwritable() {
    top=$(git rev-parse --show-toplevel)
    stuck=$(git diff-tree -r --name-only HEAD "$1" | while IFS= read -r file; do
        case $file in "$prefix.planck" | "$prefix.planck"/* | \"*) echo "$file"; continue ;; esac
        folder=$(dirname "$top/$file")
        while [ ! -d "$folder" ]; do folder=$(dirname "$folder"); done
        [ -w "$folder" ] && { [ ! -f "$top/$file" ] || [ -w "$top/$file" ]; } || echo "$file"
    done)
    [ -z "$stuck" ] || refuse "it changes files that Planck may not write ($(echo "$stuck" | head -n 5 | paste -s -d ' ' -));" \
        "read the diff, then run \`git merge $AP_BRANCH\` yourself"
}

# Moves the user's branch, whole or not at all.
merge() {
    locate
    exists "$integration" || refuse "there is no branch $AP_BRANCH: autopilot has landed nothing"
    target=$(git symbolic-ref --quiet --short HEAD) || refuse "no branch is checked out"
    goal=$(git rev-parse "$integration")
    say target "$target"
    say ahead "$(git rev-list --count "HEAD..$goal")"
    ! git merge-base --is-ancestor "$goal" HEAD || return 0
    if exists "$origin" && ! git merge-base --is-ancestor "$origin" HEAD; then
        from=$(git rev-parse --short "$origin")
        refuse "$AP_BRANCH starts from your commit $from, which $target does not have and a merge would bring in;" \
            "for the beads alone, run \`git cherry-pick $from..$AP_BRANCH\`"
    fi
    if ! git merge-base --is-ancestor HEAD "$goal"; then
        merged=$(git merge-tree --write-tree HEAD "$goal" 2>/dev/null) ||
            refuse "$target has commits that do not merge cleanly; run \`git merge $AP_BRANCH\` yourself"
        goal=$(git commit-tree --no-gpg-sign -p HEAD -p "$goal" -m "Merge branch '$AP_BRANCH'" "$merged")
    fi
    refuse_if_unwritable "$goal"
    git merge --quiet --ff-only --no-overwrite-ignore "$goal"
}
