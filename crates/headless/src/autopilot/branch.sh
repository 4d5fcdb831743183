# shellcheck shell=sh disable=SC2154
# Continues git.sh, with the operations between the integration branch and the user's own.

# The user's commit that the integration branch was last started from. A branch that the user made
# has none, and only gains what lands.
origin=refs/planck/origin/$AP_BRANCH

is_unused() { is_in "$integration" "$origin"; }

is_only_looked_at() {
    ! git symbolic-ref --quiet HEAD >/dev/null && [ "$(git rev-parse HEAD)" = "$(git rev-parse "$integration")" ]
}

# Whether the user's branch has all that has landed: merged, picked, rebased or squashed. A detached
# HEAD is only a look at it.
is_taken() {
    git symbolic-ref --quiet HEAD >/dev/null || return 1
    ! is_in "$integration" HEAD || return 0
    picks=$(git cherry HEAD "$integration" "$origin") || return 1
    case $picks in
        *+*) [ "$(git merge-tree --write-tree HEAD "$integration" 2>/dev/null)" = "$(git rev-parse 'HEAD^{tree}')" ] ;;
    esac
}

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
        move "$origin" HEAD
        move "$integration" HEAD ""
    elif ! exists HEAD || is_only_looked_at; then
        return 0
    elif exists "$origin" && { is_unused || is_taken; }; then
        move "$integration" HEAD "$(git rev-parse "$integration")"
    else
        if ! is_in HEAD "$integration" || { exists "$origin" && ! is_in "$origin" HEAD; }; then say apart yes; fi
        return 0
    fi
    move "$origin" "$integration"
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
    ! is_in "$goal" HEAD || return 0
    if exists "$origin" && ! is_in "$origin" HEAD; then
        from=$(git rev-parse --short "$origin")
        refuse "$AP_BRANCH starts from your commit $from, which $target does not have and a merge would bring in;" \
            "for the beads alone, run \`git cherry-pick $from..$AP_BRANCH\`"
    fi
    if ! is_in HEAD "$goal"; then
        merged=$(git merge-tree --write-tree HEAD "$goal" 2>/dev/null) ||
            refuse "$target has commits that do not merge cleanly; run \`git merge $AP_BRANCH\` yourself"
        goal=$(git commit-tree --no-gpg-sign -p HEAD -p "$goal" -m "Merge branch '$AP_BRANCH'" "$merged")
    fi
    refuse_if_unwritable "$goal"
    git merge --quiet --ff-only --no-overwrite-ignore "$goal"
}
