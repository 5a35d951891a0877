# What the scripts share. They run at the top of the bundle, with the variables that run.sh exports.
. ./settings.sh

wraps=$(sed -n 's/.* __wrap_\([A-Za-z0-9_]*\)(.*/,--wrap=\1/p' harness/tally.c | tr -d '\n')

# Reads what the bundle says about a kernel.
open_case() {
  kernel=$1 case=cases/$1 work=work/$1
  . "./$case/case.sh"
}

# fail TOOL STATUS DETAIL: the first failure of a tool is its result.
fail() {
  [ -f "$work/$1.failed" ] || printf '%s %s\n' "$2" "$3" >"$work/$1.failed"
}

has_failed() {
  [ -f "$work/$1.failed" ]
}

# The line of a log that most likely says what went wrong.
gist() {
  awk 'NF { last = $0 } tolower($0) ~ /error/ { exit } END { print substr(last, 1, 300) }' "$1"
}
